#include "sandbox/review/logged_event.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/time/time.h"
#include "base/strings.h"

namespace picket::sandbox {
namespace {

using Json = nlohmann::json;

constexpr size_t kMaxNamed = 8;

std::string TextOf(const Json& value) {
  if (value.is_structured()) return "";
  return value.is_string() ? value.get<std::string>() : value.dump();
}

// The parts that are not empty.
std::string Joined(std::vector<std::string> parts, const char* separator) {
  std::erase(parts, "");
  return absl::StrJoin(parts, separator);
}

std::string After(std::string_view prefix, const std::string& text) {
  return text.empty() ? "" : Cat(prefix, text);
}

std::string Some(std::span<const std::string> names) {
  const std::string first = absl::StrJoin(names.first(std::min(names.size(), kMaxNamed)), ", ");
  return names.size() > kMaxNamed ? Cat(first, " and ", names.size() - kMaxNamed, " more") : first;
}

std::string Elapsed(const std::string& from, const std::string& to) {
  absl::Time start;
  absl::Time end;
  if (!absl::ParseTime(absl::RFC3339_full, from, &start, nullptr) ||
      !absl::ParseTime(absl::RFC3339_full, to, &end, nullptr)) {
    return "";
  }
  return absl::FormatDuration(absl::Ceil(end - start, absl::Milliseconds(1)));
}

}  // namespace

std::optional<LoggedEvent> LoggedEvent::Parse(std::string_view line) {
  const Json json = Json::parse(line, nullptr, /*allow_exceptions=*/false);
  const auto version = json.find("version");
  if (version == json.end() || !version->is_number_unsigned()) return std::nullopt;
  LoggedEvent event;
  event.version_ = version->get<uint64_t>();
  for (const auto& [field, value] : json.get_ref<const Json::object_t&>()) {
    if (!value.is_array()) {
      event.texts_[field] = TextOf(value);
      continue;
    }
    for (const Json& item : value) event.lists_[field].push_back(TextOf(item));
  }
  return event;
}

const std::string& LoggedEvent::operator[](std::string_view field) const {
  static const std::string kNone;
  const auto found = texts_.find(field);
  return found == texts_.end() ? kNone : found->second;
}

std::span<const std::string> LoggedEvent::List(std::string_view field) const {
  const auto found = lists_.find(field);
  if (found == lists_.end()) return {};
  return found->second;
}

std::string LoggedEvent::Subject() const {
  const LoggedEvent& event = *this;
  const std::string& type = event["type"];
  if (type == "package") return PackageSubject();
  if (type == "exit") return event["program"];
  if (type == "sandbox") return Joined({event["action"], event["snapshot"]}, " ");
  if (type == "syscall") return event["call"];
  if (type == "output") return event["stream"];
  if (type == "http") return Cat(event["method"], " ", event["destination"], event["path"]);
  if (type == "file") {
    const std::string& operation = event["operation"];
    return Cat(operation == "open" ? event["access"] : operation, " ", event["path"],
               After(" -> ", event["new_path"]));
  }
  if (type == "run") return Joined({event["phase"], CommandLine(List("arguments"))}, ": ");
  if (!List("arguments").empty()) {
    const std::string& more = event["arguments_left_out"];
    return Cat(CommandLine(List("arguments")), more.empty() ? "" : Cat(" (and ", more, " more)"));
  }
  return Cat(event["direction"] == "in" ? "in " : "", event["destination"],
             event["protocol"] == "udp" ? "/udp" : "");
}

std::string LoggedEvent::Detail() const {
  const LoggedEvent& event = *this;
  const std::string& type = event["type"];
  if (type == "package") return PackageDetail();
  if (type == "exit") return Ending();
  if (type == "run" && event["phase"] == "end") return Ending();
  if (type == "run") return Cat(event["mode"], " mode in ", event["workspace"]);
  if (type == "output") return event["text"];
  if (type == "approval") {
    const std::string& answer = event["answer"];
    const std::string said = answer == "once"  ? "approved once"
                             : answer == "run" ? "approved for the run"
                                               : answer;
    return Joined({Cat(said, After(" by ", event["answered_by"])), Grounds()}, "; ");
  }
  if (event["phase"] == "close" && event["verdict"] == "allow") {
    return Cat("closed: sent ", event["bytes_sent"], ", received ", event["bytes_received"],
               " bytes", After("; ", event["error"]));
  }
  // The first argument need not be the program's name.
  const std::string place = type == "exec" ? Cat(event["program"], " in ", event["directory"]) : "";
  return Joined({place, Grounds(), After("status ", event["status"]),
                 After("with ", Some(List("secrets"))), event["error"]},
                "; ");
}

std::string LoggedEvent::Grounds() const {
  return Joined({(*this)["rule"], (*this)["reason"]}, ": ");
}

std::string LoggedEvent::Ending() const {
  const LoggedEvent& event = *this;
  const std::string& ended = event["ended"];
  std::string how = Cat("status ", event["status"]);
  if (ended == "signal") how = Cat("killed by signal ", event["signal"]);
  if (ended == "rule") how = "ended by a rule";
  if (ended == "exec") how = "became another program";
  if (ended == "sandbox") how = "ended with the sandbox";
  if (ended == "timeout") how = "timed out";
  return Joined({Cat(how, After(" after ", Elapsed(event["started"], event["time"]))), Grounds(),
                 event["error"]},
                "; ");
}

std::string LoggedEvent::PackageSubject() const {
  const LoggedEvent& event = *this;
  if (event["action"] == "lock") return event["path"];
  if (event["action"] == "script") return Joined({event["package"], event["stage"]}, " ");
  return CommandLine(List("arguments"));
}

std::string LoggedEvent::PackageDetail() const {
  const LoggedEvent& event = *this;
  if (event["action"] == "script") return Cat("ran ", CommandLine(List("arguments")));
  return Joined({After("added ", Some(List("added"))), After("removed ", Some(List("removed"))),
                 After("installed ", Some(List("packages"))),
                 After("from ", Some(List("registries"))), event["error"]},
                "; ");
}

std::string CommandLine(std::span<const std::string> arguments) {
  return absl::StrJoin(arguments, " ", [](std::string* line, const std::string& argument) {
    const bool plain =
        !argument.empty() && argument.find_first_of(" '\"\\$`|&;<>()*?#") == std::string::npos;
    *line += plain ? argument : Cat("'", absl::StrReplaceAll(argument, {{"'", "'\\''"}}), "'");
  });
}

}  // namespace picket::sandbox
