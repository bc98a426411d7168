#include "policy/document.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "absl/strings/ascii.h"
#include "base/status.h"
#include "base/strings.h"

namespace picket::policy {
namespace {

// Aliases let a short file stand for a very long one.
constexpr int kMaxValues = 100'000;
constexpr size_t kMaxText = 4096;

}  // namespace

std::string Value::Place() const { return Cat(file, ":", line + 1); }

absl::Status Value::Error(std::string_view problem) const {
  return absl::InvalidArgumentError(Cat(Place(), ": ", path, path.empty() ? "" : ": ", problem));
}

// An empty node has the line of whatever follows it.
Value Value::Child(const YAML::Node& child) const {
  return {child, file, child.IsNull() ? line : child.Mark().line, path, values_read};
}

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
    return known->read(child);
  });
}

Read ListOf(Read read) {
  return [read = std::move(read)](const Value& value) -> absl::Status {
    if (value.node.IsNull()) return absl::OkStatus();
    if (!value.node.IsSequence()) return read(value);
    for (const YAML::Node& item : value.node) TRY_STATUS(read(value.Child(item)));
    return absl::OkStatus();
  };
}

}  // namespace picket::policy
