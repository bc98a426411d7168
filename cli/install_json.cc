// Docker's daemon.json. It can hold no comments, so it is written anew, in the same order.
#include <set>

#include "base/status.h"
#include "base/strings.h"
#include "cli/install_merge.h"
#include "cli/json.h"

namespace picket::cli {
namespace {

absl::StatusOr<Json> Parse(const std::string& text) {
  if (text.find_first_not_of(" \t\r\n") == std::string::npos) return Json::object();
  // Of a key that is there twice, one value would be lost.
  std::vector<std::set<std::string>> keys;
  absl::Status repeated;
  const auto check = [&](int /*depth*/, Json::parse_event_t event, const Json& value) {
    if (event == Json::parse_event_t::object_start) keys.emplace_back();
    if (event == Json::parse_event_t::object_end) keys.pop_back();
    if (event == Json::parse_event_t::key && !keys.back().insert(value).second) {
      repeated = absl::InvalidArgumentError(Cat("the key ", value.dump(), " is there twice"));
    }
    return true;
  };
  try {
    Json parsed = Json::parse(text, check);
    TRY_STATUS(repeated);
    return parsed;
  } catch (const Json::exception& error) {
    const std::string message = error.what();
    return absl::InvalidArgumentError(message.substr(message.find("] ") + 2));
  }
}

absl::StatusOr<Json*> ObjectAt(Json& parent, const char* key) {
  Json& child = parent[key];
  if (child.is_null()) child = Json::object();
  if (child.is_object()) return &child;
  return absl::InvalidArgumentError(Cat("\"", key, "\" is not an object"));
}

// Indented as the second line of `model` is.
std::string Write(const Json& document, const std::string& model) {
  const size_t line = model.find('\n') + 1;
  const size_t end = model.find_first_not_of(" \t", line);
  if (line == 0 || end == line || end == std::string::npos) return document.dump(2) + "\n";
  return document.dump(end - line, model[line]) + "\n";
}

}  // namespace

absl::StatusOr<Merged> MergeDocker(const std::string& text, const std::string& program) {
  Json config = TRY_STATUS(Parse(text));
  if (!config.is_object()) return absl::InvalidArgumentError("it is not a JSON object");
  Json& runtime = *TRY_STATUS(ObjectAt(*TRY_STATUS(ObjectAt(config, "runtimes")), "picket"));
  if (runtime.contains("runtimeType")) {
    return absl::FailedPreconditionError("the runtime \"picket\" is there, with a runtimeType");
  }
  if (runtime["path"] == program) return Merged{text};
  runtime["path"] = program;
  return Merged{Write(config, text)};
}

}  // namespace picket::cli
