// To add a section, give its row in ReadSections a function.
#include "policy/reader.h"

#include <yaml-cpp/emitfromevents.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <functional>
#include <sstream>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "base/status.h"
#include "base/strings.h"
#include "policy/commands_reader.h"
#include "policy/document.h"
#include "policy/network.h"
#include "policy/requests_reader.h"

namespace picket::policy {
namespace {

absl::Status ReadDefault(const Value& value, wire::NetworkPolicy& network) {
  const std::string word = absl::AsciiStrToLower(TRY_STATUS(TextOf(value)));
  network.set_default_allow(word == "allow");
  network.set_default_ask(word == "require_approval");
  if (word == "allow" || word == "deny" || network.default_ask()) return absl::OkStatus();
  return value.Error(Cat("expected deny, require_approval or allow, not '", word, "'"));
}

absl::Status ReadTarget(const Value& value, wire::NetworkPolicy::Rule& rule) {
  const absl::StatusOr<Target> target = Target::Parse(TRY_STATUS(TextOf(value)));
  if (!target.ok()) return value.Error(Cat(target.status().message()));
  rule.set_target(target->ToString());
  rule.set_source(value.Place());
  return absl::OkStatus();
}

absl::Status ReadRule(const Value& value, wire::NetworkPolicy::Rule& rule) {
  if (!value.node.IsMap()) return ReadTarget(value, rule);
  TRY_STATUS(ReadKeys(value, {{"host", [&](const Value& host) { return ReadTarget(host, rule); }},
                              {"methods", MethodsInto(rule)},
                              {"paths", PathsInto(rule)}}));
  return rule.target().empty() ? value.Error("a rule needs a 'host'")
                               : CheckRequestRule(value, rule);
}

absl::Status ReadDenial(const Value& value, wire::NetworkPolicy& network) {
  wire::NetworkPolicy::Rule rule;
  TRY_STATUS(ReadRule(value, rule));
  *(IsOnRequests(rule) ? network.add_deny_requests() : network.add_deny()) = rule;
  return absl::OkStatus();
}

absl::Status ReadHosts(const Value& value, wire::NetworkPolicy& network) {
  return ForEachEntry(value, [&](const Value& key, const Value& addresses) -> absl::Status {
    const std::string written = TRY_STATUS(TextOf(key));
    const std::optional<std::string> name = NormalName(written);
    if (!name) return key.Error(Cat("'", written, "' is not a plain host name"));
    const int before = network.hosts_size();
    TRY_STATUS(ListOf([&](const Value& item) -> absl::Status {
      const std::string text = TRY_STATUS(TextOf(item));
      if (!IpAddress::Parse(text)) return item.Error(Cat("'", text, "' is not an IP address"));
      wire::NetworkPolicy::Host& host = *network.add_hosts();
      host.set_name(*name);
      host.set_address(text);
      return absl::OkStatus();
    })(addresses));
    if (network.hosts_size() == before) return addresses.Error("an address is missing");
    return absl::OkStatus();
  });
}

absl::Status ReadUnixSocket(const Value& value, wire::NetworkPolicy& network) {
  const std::string path = TRY_STATUS(TextOf(value));
  if (path.empty() || path.starts_with('@') || path.starts_with('~') ||
      path.find_first_of(std::string_view("*\0", 2)) != std::string::npos) {
    return value.Error(Cat("'", path, "' is not a plain path; '~', '*' and '@' are not expanded"));
  }
  network.add_unix_sockets(path);
  return absl::OkStatus();
}

absl::Status ReadNetwork(const Value& section, wire::NetworkPolicy& network) {
  network.set_stated(true);
  return ReadKeys(
      section,
      {{"default", [&](const Value& value) { return ReadDefault(value, network); }},
       {"allow", ListOf([&](const Value& item) { return ReadRule(item, *network.add_allow()); })},
       {"deny", ListOf([&](const Value& item) { return ReadDenial(item, network); })},
       {"hosts", [&](const Value& value) { return ReadHosts(value, network); }},
       {"unix_sockets", ListOf([&](const Value& item) { return ReadUnixSocket(item, network); })},
       {"ca_files", CaFilesInto(network)}});
}

template <typename T>
Read Parsed(std::optional<T>& target, absl::StatusOr<T> (*parse)(const std::string&)) {
  return [&target, parse](const Value& value) -> absl::Status {
    const absl::StatusOr<T> parsed = parse(TRY_STATUS(TextOf(value)));
    if (!parsed.ok()) return value.Error(Cat(parsed.status().message()));
    target = *parsed;
    return absl::OkStatus();
  };
}

absl::Status ReadLimits(const Value& section, Limits& limits) {
  return ReadKeys(section, {{"timeout", Parsed(limits.timeout, ParseDuration)},
                            {"memory", Parsed(limits.memory, ParseMemory)},
                            {"cpus", Parsed(limits.cpus, ParseCpus)},
                            {"pids", Parsed(limits.pids, ParsePids)},
                            {"disk", Parsed(limits.disk, ParseDisk)},
                            {"max_output", Parsed(limits.max_output, ParseSize)}});
}

absl::Status ReadSections(const Value& root, Policy& policy) {
  return ReadKeys(
      root,
      {{"network", [&](const Value& value) { return ReadNetwork(value, policy.network); }},
       {"workspace", [&](const Value& value) { return ReadWorkspace(value, policy.workspace); }},
       {"commands", [&](const Value& value) { return ReadCommands(value, policy); }},
       {"syscalls", [&](const Value& value) { return ReadSyscalls(value, policy.denied_calls); }},
       {"approvals", [&](const Value& value) { return ReadApprovals(value, policy); }},
       {"secrets", [&](const Value& value) { return ReadSecrets(value, policy.secrets); }},
       {"limits", [&](const Value& value) { return ReadLimits(value, policy.limits); }},
       {"artifacts", [&](const Value& value) { return ReadArtifacts(value, policy.artifacts); }}});
}

// Notes where something follows the first document, which YAML::Load would ignore.
class DocumentCounter : public YAML::EmitFromEvents {
 public:
  using EmitFromEvents::EmitFromEvents;

  void OnDocumentStart(const YAML::Mark& mark) override {
    if (std::exchange(started_, true)) {
      throw YAML::ParserException(mark,
                                  "more follows the end of the policy; a file holds only one");
    }
  }

 private:
  bool started_ = false;
};

// Not YAML::LoadAll, which never returns from a stray comma.
YAML::Node LoadOnlyDocument(const std::string& text) {
  std::istringstream stream(text);
  YAML::Parser parser(stream);
  YAML::Emitter unused;
  DocumentCounter counter(unused);
  while (parser.HandleNextDocument(counter)) {
  }
  return YAML::Load(text);
}

// Names the usual causes, which yaml-cpp's own messages do not.
std::string SyntaxError(const YAML::Exception& error, const std::string& text) {
  if (error.msg.starts_with(YAML::ErrorMsg::UNKNOWN_ANCHOR)) {
    return "a value that starts with * needs quotes, as in \"*.example.com\"";
  }
  constexpr std::pair<std::string_view, std::string_view> kCauses[] = {
      {"```", "the ``` lines of Markdown must go"},
      {"\u00a0", "the file has a no-break space"},
      {"\u201c", "the file has typographic quotes"},
      {"// ", "comments start with #"},
      {"\n\t", "YAML is indented with spaces, not tabs"}};
  const auto* cause = std::ranges::find_if(
      kCauses, [&](const auto& entry) { return text.find(entry.first) != std::string::npos; });
  return Cat("not valid YAML or JSON: ", error.msg,
             cause == std::end(kCauses) ? "" : Cat(" (", cause->second, ")"));
}

}  // namespace

absl::StatusOr<Policy> ReadPolicy(std::string text, std::string_view file_name) {
  // yaml-cpp takes a lone CR for text, so a comment would swallow the rules after it.
  if (text.find('\0') == std::string::npos) {
    absl::StrReplaceAll({{"\r\n", "\n"}, {"\r", "\n"}}, &text);
  }
  // More likely a failed save than a wish, and its deny rules would be missed.
  if (absl::StripAsciiWhitespace(text).empty()) {
    return absl::InvalidArgumentError(
        Cat(file_name, ":1: the file is empty; for no rules, write {}"));
  }
  Policy policy;
  policy.text = text;
  int values_read = 0;
  try {
    TRY_STATUS(ReadSections({LoadOnlyDocument(text), file_name, 0, "", values_read}, policy));
  } catch (const YAML::Exception& error) {
    const int line = std::max(error.mark.line, 0);
    return absl::InvalidArgumentError(
        Cat(file_name, ":", line + 1, ": ", SyntaxError(error, text)));
  }
  return policy;
}

}  // namespace picket::policy
