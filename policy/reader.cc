// Each mapping of the file is a table of Keys. To add a section, give its row a function.
#include "policy/reader.h"

#include <yaml-cpp/emitfromevents.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <functional>
#include <numeric>
#include <set>
#include <sstream>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "base/status.h"
#include "base/strings.h"
#include "policy/network.h"

namespace picket::policy {
namespace {

// Aliases let a short file stand for a very long one.
constexpr int kMaxValues = 100'000;
constexpr size_t kMaxText = 4096;

// A part of the file.
struct Value {
  std::string Place() const { return Cat(file, ":", line + 1); }
  absl::Status Error(std::string_view problem) const {
    return absl::InvalidArgumentError(Cat(Place(), ": ", path, path.empty() ? "" : ": ", problem));
  }
  // An empty node has the line of whatever follows it.
  Value Child(const YAML::Node& child) const {
    return {child, file, child.IsNull() ? line : child.Mark().line, path, values_read};
  }

  YAML::Node node;
  std::string_view file;
  int line = 0;
  std::string path;  // "network.allow"
  int& values_read;
};

using Read = std::function<absl::Status(const Value&)>;

struct Key {
  std::string_view name;
  Read read;  // Null if the key is planned, and cannot be enforced yet.
};

size_t EditDistance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t replaced = diagonal + (absl::ascii_tolower(letter) == to[i - 1] ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({replaced, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

absl::StatusOr<std::string> TextOf(const Value& value) {
  if (++value.values_read > kMaxValues) return value.Error("the policy has too many entries");
  if (value.node.IsNull()) return value.Error("a value is missing");
  if (!value.node.IsScalar()) return value.Error("expected one value, not a list or a mapping");
  // YAML would drop it, and so turn "!a.example.com b.example.com" into another rule.
  if (const std::string& tag = value.node.Tag(); tag.size() > 1 && tag.starts_with('!')) {
    return value.Error(Cat("'", tag, "' has no meaning here"));
  }
  if (value.node.Scalar().size() > kMaxText) return value.Error("the value is too long");
  return std::string(absl::StripAsciiWhitespace(value.node.Scalar()));
}

// Calls `read` with each key and its value.
absl::Status ForEachEntry(const Value& value,
                          const std::function<absl::Status(const Value&, const Value&)>& read) {
  if (value.node.IsNull()) return absl::OkStatus();
  if (!value.node.IsMap()) return value.Error("expected a mapping, as in `key: value`");
  std::set<std::string> seen;
  for (const auto& entry : value.node) {
    const Value key = value.Child(entry.first);
    const std::string name = TRY_STATUS(TextOf(key));
    if (!seen.insert(name).second) return key.Error(Cat("'", name, "' is given twice"));
    Value child = key.Child(entry.second);
    child.path += Cat(value.path.empty() ? "" : ".", name);
    TRY_STATUS(read(key, child));
  }
  return absl::OkStatus();
}

absl::Status ReadKeys(const Value& value, const std::vector<Key>& keys) {
  return ForEachEntry(value, [&](const Value& key, const Value& child) -> absl::Status {
    const std::string name = TRY_STATUS(TextOf(key));
    const auto known = std::ranges::find(keys, name, &Key::name);
    if (known == keys.end()) {
      const auto distance = [&](const Key& other) { return EditDistance(name, other.name); };
      return key.Error(Cat("unknown key '", name, "'; the nearest known key is '",
                           std::ranges::min_element(keys, {}, distance)->name, "'"));
    }
    if (known->read) return known->read(child);
    return key.Error(Cat("'", name, "' is not implemented in this version of Picket"));
  });
}

// Reads a list, for which a single item may stand.
Read ListOf(Read read) {
  return [read = std::move(read)](const Value& value) -> absl::Status {
    if (value.node.IsNull()) return absl::OkStatus();
    if (!value.node.IsSequence()) return read(value);
    for (const YAML::Node& item : value.node) TRY_STATUS(read(value.Child(item)));
    return absl::OkStatus();
  };
}

absl::Status ReadDefault(const Value& value, wire::NetworkPolicy& network) {
  const std::string word = absl::AsciiStrToLower(TRY_STATUS(TextOf(value)));
  network.set_default_allow(word == "allow");
  if (word == "allow" || word == "deny") return absl::OkStatus();
  if (word == "require_approval") {
    return value.Error("'require_approval' is not implemented in this version of Picket");
  }
  return value.Error(Cat("expected deny or allow, not '", word, "'"));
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
                              {"methods"},
                              {"paths"}}));
  return rule.target().empty() ? value.Error("a rule needs a 'host'") : absl::OkStatus();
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
  return ReadKeys(
      section,
      {{"default", [&](const Value& value) { return ReadDefault(value, network); }},
       {"allow", ListOf([&](const Value& item) { return ReadRule(item, *network.add_allow()); })},
       {"deny", ListOf([&](const Value& item) { return ReadRule(item, *network.add_deny()); })},
       {"hosts", [&](const Value& value) { return ReadHosts(value, network); }},
       {"unix_sockets", ListOf([&](const Value& item) { return ReadUnixSocket(item, network); })},
       {"ca_files"}});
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
                            {"disk"},
                            {"max_output"}});
}

absl::Status ReadSections(const Value& root, Policy& policy) {
  return ReadKeys(
      root, {{"network", [&](const Value& value) { return ReadNetwork(value, policy.network); }},
             {"workspace"},
             {"commands"},
             {"secrets"},
             {"syscalls"},
             {"limits", [&](const Value& value) { return ReadLimits(value, policy.limits); }},
             {"approvals"},
             {"artifacts"}});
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
