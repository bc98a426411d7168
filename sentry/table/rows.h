// How a row of the table is written.
#pragma once

#include <sys/syscall.h>

#include <algorithm>

#include "sentry/calls/calls.h"
#include "sentry/table/argument_lists.h"
#include "sentry/table/bind.h"
#include "sentry/table/table.h"

namespace picket::sentry::rows {

namespace forms = direct_forms;
using Text = std::string_view;
using Forms = std::span<const Allowed>;

struct Named {
  int number;
  Text name;
};

// clang-format off
#define CALL(name) Named{SYS_##name, #name}
// clang-format on

constexpr SyscallRow Direct(Named call, Text signature, Text note = {}) {
  return {call.number, call.name, Route::kDirect, {nullptr, signature}, note};
}

constexpr SyscallRow DirectIf(Named call, Text signature, Forms allowed, int otherwise,
                              Text note = {}) {
  return {call.number, call.name, Route::kDirect,  {nullptr, signature},
          note,        allowed,   Errno{otherwise}};
}

constexpr SyscallRow DirectOr(Named call, Forms allowed, Handler otherwise, Text note = {}) {
  return {call.number, call.name, Route::kDirect, otherwise, note, allowed};
}

constexpr SyscallRow Emulate(Named call, Handler handler, Text note = {}) {
  return {call.number, call.name, Route::kEmulate, handler, note};
}

constexpr SyscallRow EmulateStopped(Named call, Handler handler, Text note = {}) {
  SyscallRow row = Emulate(call, handler, note);
  row.wants_stop = true;
  return row;
}

constexpr SyscallRow EmulateOrPass(Named call, Handler handler, Text note = {}) {
  SyscallRow row = EmulateStopped(call, handler, note);
  row.passes_on = true;
  return row;
}

constexpr SyscallRow EmulateUnless(Named call, const platform::ArgumentTest& lane_form,
                                   Handler handler, Text note) {
  SyscallRow row = Emulate(call, handler, note);
  row.lane_form = &lane_form;
  return row;
}

constexpr SyscallRow Refuse(Named call, int error, Text reason) {
  return {call.number, call.name, Route::kRefuse, {nullptr, "xxx"}, reason, {}, Errno{error}};
}

template <size_t kCount>
constexpr std::array<SyscallRow, kCount> ByNumber(std::array<SyscallRow, kCount> rows) {
  std::ranges::sort(rows, {}, &SyscallRow::number);
  return rows;
}

constexpr bool NumbersAreUnique(std::span<const SyscallRow> sorted) {
  return std::ranges::adjacent_find(sorted, {}, &SyscallRow::number) == sorted.end();
}

}  // namespace picket::sentry::rows
