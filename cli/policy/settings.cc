#include "cli/policy/settings.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "absl/strings/str_join.h"
#include "base/strings.h"
#include "base/toml.h"

namespace picket::cli {
namespace {

using Key = Settings::Key;
using Type = Settings::Type;
using Values = std::map<Key, Settings::Value>;

constexpr size_t kMaxDepth = 16;
constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

Key With(Key key, std::string_view name) {
  key.emplace_back(name);
  return key;
}

void Flatten(const nlohmann::json& node, const Key& key, Values& values) {
  if (node.is_object() && key.size() < kMaxDepth) {
    for (const auto& [name, child] : node.items()) Flatten(child, With(key, name), values);
    return;
  }
  Settings::Value& value = values[key];
  if (node.is_string()) value = {Type::kText, {node.get<std::string>()}};
  if (node.is_boolean()) value = {Type::kFlag, {node.dump()}};
  if (node.is_array() && std::ranges::all_of(node, &nlohmann::json::is_string)) {
    value = {Type::kList, node.get<Settings::Words>()};
  }
}

void Flatten(const toml::node& node, const Key& key, Values& values) {
  if (const toml::table* table = node.as_table(); table != nullptr && key.size() < kMaxDepth) {
    for (const auto& [name, child] : *table) Flatten(child, With(key, name.str()), values);
    return;
  }
  Settings::Value& value = values[key];
  if (node.is_string()) value = {Type::kText, {node.value_or(std::string())}};
  if (node.is_boolean()) value = {Type::kFlag, {node.value_or(false) ? "true" : "false"}};
  const toml::array* list = node.as_array();
  if (list == nullptr || !(list->empty() || list->is_homogeneous(toml::node_type::string))) return;
  value.type = Type::kList;
  for (const toml::node& item : *list) value.words.push_back(item.value_or(std::string()));
}

}  // namespace

std::string NameOf(const Key& key) { return absl::StrJoin(key, "."); }

absl::StatusOr<Settings> Settings::Parse(std::string_view text, const std::string& file) {
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  if (text.find('\0') != std::string_view::npos) {
    return absl::InvalidArgumentError(Cat(file, ":1: it is not UTF-8; save it as that"));
  }
  Settings settings;
  const size_t start = text.find_first_not_of(" \t\r\n");
  settings.is_json_ = start != std::string_view::npos && text[start] == '{';
  if (settings.is_json_) {
    try {
      Flatten(nlohmann::json::parse(text), {}, settings.values_);
    } catch (const nlohmann::json::exception& error) {
      const std::string_view what = error.what();
      return absl::InvalidArgumentError(
          Cat(file, ": not valid JSON:", what.substr(what.find(']') + 1)));
    }
    return settings;
  }
  const toml::parse_result parsed = toml::parse(text);
  if (!parsed) {
    return absl::InvalidArgumentError(
        Cat(file, ":", parsed.error().source().begin.line,
            ": neither JSON nor valid TOML: ", parsed.error().description()));
  }
  Flatten(parsed.table(), {}, settings.values_);
  return settings;
}

Settings::Words Settings::Take(const Key& key, Type type, std::string_view expected) {
  const auto taken = values_.extract(key);
  if (!taken) return {};
  if (taken.mapped().type == type) return taken.mapped().words;
  status_.Update(absl::InvalidArgumentError(Cat(NameOf(key), ": expected ", expected)));
  return {};
}

std::optional<std::string> Settings::TakeText(const Key& key) {
  const Words words = Take(key, Type::kText, "a string");
  return words.empty() ? std::nullopt : std::optional(words[0]);
}

std::optional<bool> Settings::TakeFlag(const Key& key) {
  const Words words = Take(key, Type::kFlag, "true or false");
  return words.empty() ? std::nullopt : std::optional(words[0] == "true");
}

Settings::Words Settings::TakeList(const Key& key) {
  return Take(key, Type::kList, "a list of strings");
}

Values Settings::TakeAll(const Key& key) {
  Values taken;
  for (auto at = values_.lower_bound(key); at != values_.end(); at = values_.erase(at)) {
    const auto [rest, unmatched] = std::ranges::mismatch(at->first, key);
    if (unmatched != key.end()) break;
    taken[Key(rest, at->first.end())] = at->second;
  }
  return taken;
}

bool Settings::Move(const Key& from, const Key& to) {
  const Values moved = TakeAll(from);
  for (const auto& [rest, value] : moved) {
    Key key = to;
    key.insert(key.end(), rest.begin(), rest.end());
    values_[key] = value;
  }
  return !moved.empty();
}

}  // namespace picket::cli
