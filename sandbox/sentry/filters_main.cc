// Writes the source of filters.h's functions to the file that it is given. The build runs it.

#include <fcntl.h>

#include <bit>
#include <cstdio>

#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "base/fd.h"
#include "base/status.h"
#include "base/strings.h"
#include "sandbox/sentry/confinement.h"
#include "sandbox/sentry/filters.h"

namespace picket::sandbox {
namespace {

absl::StatusOr<std::string> ReturnIf(const std::string& condition, const platform::Filter& filter) {
  std::string text = Cat("  if (", condition, ") {\n    static const sock_filter kProgram[] = {\n");
  for (const sock_filter& step : TRY_STATUS(platform::CompileFilter(filter))) {
    text +=
        Cat("        {", step.code, ", ", int{step.jt}, ", ", int{step.jf}, ", ", step.k, "},\n");
  }
  return text + "    };\n    return kProgram;\n  }\n";
}

absl::StatusOr<std::string> GuestCases() {
  std::string text;
  TrappingFlags flags{};
  for (size_t bits = 0; bits < size_t{1} << flags.size(); ++bits) {
    for (size_t at = 0; at < flags.size(); ++at) flags[at] = (bits >> at & 1) != 0;
    text += TRY_STATUS(ReturnIf(Cat("flags == TrappingFlags{", absl::StrJoin(flags, ", "), "}"),
                                std::bit_cast<sentry::Trapping>(flags).GuestFilter()));
  }
  return text;
}

constexpr const char* kSource = R"(#include "sandbox/sentry/filters.h"

#include <bit>

namespace picket::sandbox {

std::span<const sock_filter> CompiledGuestFilter(const sentry::Trapping& trapping) {
  const auto flags = std::bit_cast<TrappingFlags>(trapping);
$0  __builtin_trap();
}

std::span<const sock_filter> CompiledSentryFilter(bool container) {
$1$2  __builtin_trap();
}

}
)";

absl::Status Write(const std::string& path) {
  const std::string text = absl::Substitute(
      kSource, TRY_STATUS(GuestCases()), TRY_STATUS(ReturnIf("container", SentryFilter(true))),
      TRY_STATUS(ReturnIf("!container", SentryFilter(false))));
  const OwnedFd file =
      TRY_STATUS(Explain(OpenAt(AT_FDCWD, path, O_WRONLY | O_CREAT | O_TRUNC, 0666), path));
  return Explain(WriteAll(file.get(), text), path).status();
}

}  // namespace
}  // namespace picket::sandbox

int main(int count, char** arguments) {
  const absl::Status written = count == 2
                                   ? picket::sandbox::Write(arguments[1])
                                   : absl::InvalidArgumentError("usage: picket-filters FILE");
  if (!written.ok()) std::fprintf(stderr, "%s\n", written.ToString().c_str());
  return written.ok() ? 0 : 1;
}
