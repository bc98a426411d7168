// The head of an HTTP/1 message, taken apart so that it can be changed. Pure.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace picket::gate {

// Names match in any case.
struct HttpHead {
  struct Field {
    // Some servers take '_' in a name for '-'.
    bool Is(std::string_view wanted) const;

    std::string name;
    std::string value;
  };

  // Nothing if a line after the first is not a field.
  static std::optional<HttpHead> Parse(std::string_view text);
  std::string ToString() const;

  bool Has(std::string_view name) const;
  // The comma-separated items of all such fields, in lower case.
  std::vector<std::string> Items(std::string_view name) const;
  bool HasItem(std::string_view name, std::string_view item) const;
  void Remove(std::string_view name);
  void Set(std::string_view name, std::string_view value);

  std::string first_line;
  std::vector<Field> fields;
};

}  // namespace picket::gate
