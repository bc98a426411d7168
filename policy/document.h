// What the readers of a policy's sections are made from. Each mapping of the file is a table of
// Keys.
#pragma once

#include <yaml-cpp/yaml.h>

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace picket::policy {

// A part of the file.
struct Value {
  // "FILE:LINE".
  std::string Place() const;
  absl::Status Error(std::string_view problem) const;
  Value Child(const YAML::Node& child) const;

  YAML::Node node;
  std::string_view file;
  int line = 0;
  std::string path;  // "network.allow"
  int& values_read;
};

using Read = std::function<absl::Status(const Value&)>;

struct Key {
  std::string_view name;
  Read read;
};

// Without surrounding white space.
absl::StatusOr<std::string> TextOf(const Value& value);

// Calls `read` with each key and its value.
absl::Status ForEachEntry(const Value& value,
                          const std::function<absl::Status(const Value&, const Value&)>& read);
absl::Status ReadKeys(const Value& value, const std::vector<Key>& keys);

// Reads a list, for which a single item may stand.
Read ListOf(Read read);

// For suggestions. Ignores the case of `from`.
size_t EditDistance(std::string_view from, std::string_view to);

}  // namespace picket::policy
