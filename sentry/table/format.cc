#include "sentry/table/format.h"

#include <fcntl.h>
#include <sys/syscall.h>

#include <climits>
#include <cstring>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/strings.h"
#include "platform/abi.h"
#include "sentry/table/table.h"

namespace picket::sentry {
namespace {

using platform::GuestMemory;

constexpr size_t kShownBytes = 32;
constexpr size_t kShownStrings = 32;

struct Flag {
  uint32_t bits;
  const char* name;
};

// clang-format off
#define FLAG(name) Flag{name, #name}
// clang-format on

// One that includes another's bits comes before it.
constexpr std::array kOpenFlags = {
    FLAG(O_CREAT),    FLAG(O_EXCL),    FLAG(O_NOCTTY), FLAG(O_TRUNC),   FLAG(O_APPEND),
    FLAG(O_NONBLOCK), FLAG(O_SYNC),    FLAG(O_DSYNC),  FLAG(O_DIRECT),  FLAG(O_NOFOLLOW),
    FLAG(O_NOATIME),  FLAG(O_CLOEXEC), FLAG(O_PATH),   FLAG(O_TMPFILE), FLAG(O_DIRECTORY)};
constexpr std::array kAtFlags = {FLAG(AT_SYMLINK_NOFOLLOW), FLAG(AT_REMOVEDIR),
                                 FLAG(AT_SYMLINK_FOLLOW), FLAG(AT_NO_AUTOMOUNT),
                                 FLAG(AT_EMPTY_PATH)};
constexpr std::array kAccessModes = {"O_RDONLY", "O_WRONLY", "O_RDWR", "O_ACCMODE"};

std::string Hex(uint64_t value) { return absl::StrFormat("%#x", value); }
std::string Pointer(uint64_t address) { return address == 0 ? "NULL" : Hex(address); }
std::string Quoted(const std::string& bytes) { return Cat("\"", absl::CEscape(bytes), "\""); }

std::string Flags(uint32_t value, std::span<const Flag> known, std::vector<std::string> names) {
  for (const Flag& flag : known) {
    if ((value & flag.bits) != flag.bits) continue;
    names.emplace_back(flag.name);
    value &= ~flag.bits;
  }
  if (value != 0 || names.empty()) names.push_back(Hex(value));
  return absl::StrJoin(names, "|");
}

std::string String(const GuestMemory& memory, uint64_t address) {
  const Result<std::string> text = memory.ReadString(address, PATH_MAX);
  return text.ok() ? Quoted(*text) : Pointer(address);
}

std::string Strings(const GuestMemory& memory, uint64_t address) {
  std::vector<std::string> shown;
  for (uint64_t at = address; shown.size() < kShownStrings; at += sizeof at) {
    const Result<uint64_t> string = memory.Read(platform::GuestPtr<const uint64_t>{at});
    if (!string.ok()) return Pointer(address);
    if (*string == 0) return Cat("[", absl::StrJoin(shown, ", "), "]");
    shown.push_back(String(memory, *string));
  }
  return Cat("[", absl::StrJoin(shown, ", "), ", ...]");
}

std::string Bytes(const GuestMemory& memory, uint64_t address, uint64_t count) {
  std::string bytes(std::min<uint64_t>(count, kShownBytes), '\0');
  if (!memory.ReadExact(address, std::as_writable_bytes(std::span(bytes))).ok()) {
    return Pointer(address);
  }
  return Cat(Quoted(bytes), count > kShownBytes ? "..." : "");
}

std::string Argument(const GuestMemory& memory, char letter, const platform::Call& call,
                     size_t index) {
  const uint64_t raw = call.args[index];
  const auto narrow = static_cast<int>(raw);
  switch (letter) {
    case 'f':
      return narrow == AT_FDCWD ? "AT_FDCWD" : Cat(narrow);
    case 'i':
      return Cat(narrow);
    case 'l':
      return Cat(static_cast<int64_t>(raw));
    case 'p':
      return Pointer(raw);
    case 'm':
      return absl::StrFormat("%#03o", raw & 0xffff);
    case 's':
      return String(memory, raw);
    case 'v':
      return Strings(memory, raw);
    case 'b':
      return Bytes(memory, raw, call.args[index + 1]);
    case 'O':
      return Flags(narrow & ~O_ACCMODE, kOpenFlags, {kAccessModes[narrow & O_ACCMODE]});
    case 'A':
      // faccessat2 gives that bit another name.
      return call.number == SYS_faccessat2 && narrow == AT_EACCESS ? "AT_EACCESS"
                                                                   : Flags(narrow, kAtFlags, {});
    default:
      return Hex(raw);
  }
}

bool Creates(uint64_t flags) { return (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE; }

}  // namespace

std::string FormatCall(const GuestMemory& memory, const SyscallRow* row,
                       const platform::Call& call) {
  const std::string_view signature = row != nullptr ? row->handler.signature : "xxxxxx";
  std::vector<std::string> arguments;
  for (size_t i = 0; i < signature.size(); ++i) {
    arguments.push_back(Argument(memory, signature[i], call, i));
    if (signature[i] == 'O' && !Creates(call.args[i])) break;  // The mode means nothing then.
  }
  return Cat(row != nullptr ? std::string(row->name) : "syscall_" + Hex(call.number), "(",
             absl::StrJoin(arguments, ", "), ")");
}

std::string FormatResult(const SyscallRow* row, int64_t result) {
  if (platform::IsRestart(result)) return "? (to be restarted, unless a signal handler runs)";
  if (result < 0 && result > -4096 && strerrorname_np(static_cast<int>(-result)) != nullptr) {
    const auto error = static_cast<int>(-result);
    return Cat("-1 ", strerrorname_np(error), " (", strerrordesc_np(error), ")");
  }
  const int number = row != nullptr ? row->number : -1;
  const bool address = number == SYS_mmap || number == SYS_mremap || number == SYS_brk;
  return address ? Hex(result) : Cat(result);
}

}  // namespace picket::sentry
