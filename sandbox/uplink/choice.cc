#include "sandbox/uplink/choice.h"

#include "base/strings.h"

namespace picket::sandbox {

absl::StatusOr<UplinkChoice> UplinkChoice::Parse(const std::string& text) {
  constexpr std::string_view kNamed = "packet:";
  if (text == "socket" || text == "packet") return UplinkChoice{text == "packet"};
  if (text.starts_with(kNamed) && text != kNamed) {
    return UplinkChoice{true, text.substr(kNamed.size())};
  }
  return absl::InvalidArgumentError(
      Cat("expected socket, packet or packet:INTERFACE, not '", text, "'"));
}

absl::Status UplinkError(const absl::Status& cause) {
  return {cause.code(), Cat("--uplink packet: ", cause.message())};
}

}  // namespace picket::sandbox
