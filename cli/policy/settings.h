// Another tool's settings file, in JSON or TOML, as a flat list. What an importer does not take is
// left over, so that it can be named.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace picket::cli {

class Settings {
 public:
  using Words = std::vector<std::string>;
  using Key = Words;  // The names of the tables that hold it, and its own.
  enum class Type { kText, kFlag, kList, kOther };
  struct Value {
    Type type = Type::kOther;
    Words words;  // A flag's is "true" or "false".
  };

  // JSON if it starts with a brace, and else TOML.
  static absl::StatusOr<Settings> Parse(std::string_view text, const std::string& file);
  bool is_json() const { return is_json_; }

  // These take a value away. One of another type counts as missing, and sets status().
  std::optional<std::string> TakeText(const Key& key);
  std::optional<bool> TakeFlag(const Key& key);
  Words TakeList(const Key& key);
  // Takes `key` and all beneath it. The keys that it returns start after `key`.
  std::map<Key, Value> TakeAll(const Key& key);
  // Moves all beneath `from` to `to`, in place of what is there. False if there is nothing.
  bool Move(const Key& from, const Key& to);

  const std::map<Key, Value>& left() const { return values_; }
  const absl::Status& status() const { return status_; }

 private:
  Words Take(const Key& key, Type type, std::string_view expected);

  bool is_json_ = false;
  std::map<Key, Value> values_;
  absl::Status status_;
};

// "network.allowedDomains".
std::string NameOf(const Settings::Key& key);

}  // namespace picket::cli
