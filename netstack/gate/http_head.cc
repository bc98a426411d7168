#include "netstack/gate/http_head.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/strings.h"

namespace picket::gate {

bool HttpHead::Field::Is(std::string_view wanted) const {
  const auto plain = [](char c) { return c == '_' ? '-' : absl::ascii_tolower(c); };
  return std::ranges::equal(name, wanted, {}, plain, plain);
}

std::optional<HttpHead> HttpHead::Parse(std::string_view text) {
  HttpHead head;
  for (const absl::string_view ended : absl::StrSplit(Absl(text), '\n')) {
    const absl::string_view line = absl::StripSuffix(ended, "\r");
    if (line.empty()) continue;
    if (head.first_line.empty()) {
      head.first_line = std::string(line);
      continue;
    }
    const size_t colon = line.find_first_of(": \t");
    if (colon == 0 || colon == line.npos || line[colon] != ':') return std::nullopt;
    head.fields.push_back({std::string(line.substr(0, colon)),
                           std::string(absl::StripAsciiWhitespace(line.substr(colon + 1)))});
  }
  return head;
}

std::string HttpHead::ToString() const {
  std::string text = first_line + "\r\n";
  for (const Field& field : fields) text += Cat(field.name, ": ", field.value, "\r\n");
  return text + "\r\n";
}

bool HttpHead::Has(std::string_view name) const {
  return std::ranges::any_of(fields, [name](const Field& field) { return field.Is(name); });
}

std::vector<std::string> HttpHead::Items(std::string_view name) const {
  std::vector<std::string> items;
  for (const Field& field : fields) {
    if (!field.Is(name)) continue;
    for (const absl::string_view item : absl::StrSplit(field.value, ',', absl::SkipWhitespace())) {
      items.push_back(absl::AsciiStrToLower(absl::StripAsciiWhitespace(item)));
    }
  }
  return items;
}

bool HttpHead::HasItem(std::string_view name, std::string_view item) const {
  return std::ranges::count(Items(name), item) > 0;
}

void HttpHead::Remove(std::string_view name) {
  std::erase_if(fields, [name](const Field& field) { return field.Is(name); });
}

void HttpHead::Set(std::string_view name, std::string_view value) {
  Remove(name);
  fields.push_back({std::string(name), std::string(value)});
}

}  // namespace picket::gate
