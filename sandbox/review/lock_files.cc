#include "sandbox/review/lock_files.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/bounded_json.h"
#include "base/strings.h"
#include "fs/changes/host_tree.h"

namespace picket::sandbox {
namespace {

using Json = nlohmann::json;
using Entries = std::set<std::string>;
using Text = absl::string_view;

constexpr std::string_view kModules = "node_modules/";

std::vector<Text> Lines(std::string_view text) {
  std::vector<Text> lines = absl::StrSplit(Absl(text), '\n', absl::SkipWhitespace());
  for (Text& line : lines) line = absl::StripTrailingAsciiWhitespace(line);
  return lines;
}

Text Unquoted(Text text) {
  constexpr const char* kWrapping = " \t\"':";
  text.remove_prefix(std::min(text.find_first_not_of(kWrapping), text.size()));
  return text.substr(0, text.find_last_not_of(kWrapping) + 1);
}

const Json::object_t& ObjectAt(const Json& json, const char* key) {
  static const Json::object_t kNone;
  const auto found = json.find(key);
  return found != json.end() && found->is_object() ? found->get_ref<const Json::object_t&>()
                                                   : kNone;
}

std::string TextAt(const Json& json, const char* key, const std::string& otherwise = "") {
  const auto found = json.find(key);
  return found != json.end() && found->is_string() ? found->get<std::string>() : otherwise;
}

// The first format nests twice for each level of dependencies.
Json ParseLockJson(std::string_view text) {
  return ParseBounded(text, /*max_depth=*/128, /*max_values=*/500'000);
}

std::optional<Entries> ParsePackageLock(std::string_view text) {
  const Json json = ParseLockJson(text);
  if (!json.is_object()) return std::nullopt;
  Entries entries;
  for (const auto& [path, package] : ObjectAt(json, "packages")) {
    const size_t at = path.rfind(kModules);
    if (at == std::string::npos) continue;
    // An alias has the real name inside, and a link has no version.
    entries.insert(Cat(TextAt(package, "name", path.substr(at + kModules.size())), "@",
                       TextAt(package, "version", TextAt(package, "resolved"))));
  }
  if (json.contains("packages")) return entries;
  std::vector<const Json*> pending = {&json};  // The first format nests them.
  while (!pending.empty()) {
    const Json::object_t& nested = ObjectAt(*pending.back(), "dependencies");
    pending.pop_back();
    for (const auto& [name, package] : nested) {
      entries.insert(Cat(name, "@", TextAt(package, "version")));
      pending.push_back(&package);
    }
  }
  return entries;
}

std::optional<Entries> ParsePackageJson(std::string_view text) {
  const Json json = ParseLockJson(text);
  if (!json.is_object()) return std::nullopt;
  Entries entries;
  for (const char* kind :
       {"dependencies", "devDependencies", "optionalDependencies", "peerDependencies"}) {
    for (const auto& [name, range] : ObjectAt(json, kind)) {
      entries.insert(Cat(name, "@", range.is_string() ? range.get<std::string>() : ""));
    }
  }
  return entries;
}

std::optional<Entries> ParseYarnLock(std::string_view text) {
  Entries entries;
  Text name;
  for (Text line : Lines(text)) {
    if (line[0] != ' ') {
      const Text first = Unquoted(line);
      const size_t at = first.find('@', 1);
      name = at == Text::npos ? "" : first.substr(0, at);
    } else if (!name.empty() && (absl::ConsumePrefix(&line, "  version ") ||
                                 absl::ConsumePrefix(&line, "  version:"))) {
      entries.insert(Cat(name, "@", Unquoted(line)));
    }
  }
  return entries;
}

std::optional<Entries> ParsePnpmLock(std::string_view text) {
  Entries entries;
  bool in_packages = false;
  for (const Text line : Lines(text)) {
    if (line[0] != ' ') in_packages = line == "packages:";
    if (!in_packages || line.find_first_not_of(' ') != 2) continue;
    const Text key = absl::StripPrefix(Unquoted(line), "/");
    entries.emplace(key.substr(0, key.find('(')));
  }
  return entries;
}

// Cargo, Poetry and uv all write a [[package]] table for each, with the name before the version.
std::optional<Entries> ParsePackageTables(std::string_view text) {
  Entries entries;
  bool in_package = false;
  Text name;
  for (Text line : Lines(text)) {
    if (line[0] == '[') in_package = line == "[[package]]";
    if (!in_package) continue;
    if (absl::ConsumePrefix(&line, "name =")) {
      name = Unquoted(line);
    } else if (absl::ConsumePrefix(&line, "version =")) {
      entries.insert(Cat(name, "@", Unquoted(line)));
    }
  }
  return entries;
}

std::optional<Entries> ParseGoSum(std::string_view text) {
  Entries entries;
  for (const Text line : Lines(text)) {
    const std::vector<Text> words = absl::StrSplit(line, ' ', absl::SkipEmpty());
    if (words.size() == 3 && !absl::EndsWith(words[1], "/go.mod")) {
      entries.insert(Cat(words[0], "@", words[1]));
    }
  }
  return entries;
}

std::optional<Entries> ParseRequirements(std::string_view text) {
  Entries entries;
  for (Text line : Lines(text)) {
    line = absl::StripAsciiWhitespace(line.substr(0, line.find_first_of("#;\\")));
    if (line.empty() || absl::StartsWith(line, "--hash")) continue;
    const size_t at = line.find("==");
    entries.insert(at == Text::npos ? Cat(line)
                                    : Cat(line.substr(0, at), "@", line.substr(at + 2)));
  }
  return entries;
}

}  // namespace

bool IsInstalledFile(std::string_view path) {
  const std::vector<Text> names = absl::StrSplit(Absl(path), '/');
  return std::any_of(names.begin(), names.end() - 1,
                     [](Text name) { return name == "node_modules" || name == "site-packages"; });
}

std::optional<LockFormat> LockFormatOf(std::string_view path) {
  const std::string_view name = fs::changes::NameOf(path);
  if (name == ".package-lock.json" && !IsInstalledFile(fs::changes::ParentOf(path))) {
    return LockFormat{"npm", true, ParsePackageLock};
  }
  if (IsInstalledFile(path)) return std::nullopt;
  if (name == "package-lock.json" || name == "npm-shrinkwrap.json") {
    return LockFormat{"npm", true, ParsePackageLock};
  }
  if (name == "package.json") return LockFormat{"npm", false, ParsePackageJson};
  if (name == "yarn.lock") return LockFormat{"yarn", true, ParseYarnLock};
  if (name == "pnpm-lock.yaml") return LockFormat{"pnpm", true, ParsePnpmLock};
  if (name == "Cargo.lock") return LockFormat{"cargo", true, ParsePackageTables};
  if (name == "poetry.lock") return LockFormat{"poetry", true, ParsePackageTables};
  if (name == "uv.lock") return LockFormat{"uv", true, ParsePackageTables};
  if (name == "go.sum") return LockFormat{"go", true, ParseGoSum};
  if (name.starts_with("requirements") && name.ends_with(".txt")) {
    return LockFormat{"pip", false, ParseRequirements};
  }
  return std::nullopt;
}

}  // namespace picket::sandbox
