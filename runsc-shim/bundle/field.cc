#include "runsc-shim/bundle/field.h"

#include <nlohmann/json.hpp>

#include "base/strings.h"

namespace picket::oci {
namespace {

using nlohmann::json;

constexpr int kMaxDepth = 64;

}  // namespace

Document::Document(std::string_view text, std::string_view file_name, std::string_view root_name)
    : file_name_(file_name), root_name_(root_name), value_(std::make_unique<json>()) {
  const auto shallow = [this](int depth, json::parse_event_t, json&) {
    if (depth > kMaxDepth) root().Refuse("is nested too deeply");
    return depth <= kMaxDepth;
  };
  try {
    *value_ = json::parse(text, shallow);
  } catch (const json::exception& error) {
    const std::string_view what = error.what();  // Starts with the exception's name, in brackets.
    root().Refuse(Cat("is not JSON: ", what.substr(what.find(' ') + 1)));
  }
  const bool absent_part = value_->is_null() && !root_name_.empty();
  if (!value_->is_object() && !absent_part) root().Refuse("must be a JSON object");
}

Document::~Document() = default;

Field Document::root() { return {*this, value_.get(), root_name_}; }

Field::Field(Document& document, const json* value, std::string name)
    : document_(&document),
      value_(value != nullptr && value->is_null() ? nullptr : value),
      name_(std::move(name)) {}

bool Field::filled() const {
  if (!present()) return false;
  return value_->is_string() ? !value_->get_ref<const std::string&>().empty() : !value_->empty();
}

bool Field::IsAtLeast(uint64_t least) const {
  return present() && value_->is_number_unsigned() && value_->get<uint64_t>() >= least;
}

const Field& Field::Required() const {
  if (!present()) Refuse("is required");
  return *this;
}

bool Field::Is(bool fits, std::string_view expected) const {
  if (present() && !fits) Refuse(Cat("must be ", expected));
  return fits;
}

Field Field::operator[](const std::string& key) const {
  const json* member = nullptr;
  if (Is(present() && value_->is_object(), "an object")) {
    if (const auto found = value_->find(key); found != value_->end()) member = &*found;
  }
  return {*document_, member, name_.empty() ? key : Cat(name_, ".", key)};
}

std::vector<std::pair<std::string, Field>> Field::Members() const {
  std::vector<std::pair<std::string, Field>> members;
  if (!Is(present() && value_->is_object(), "an object")) return members;
  for (const auto& [key, value] : value_->get_ref<const json::object_t&>()) {
    members.emplace_back(key, Field(*document_, &value, Cat(name_, "[\"", key, "\"]")));
  }
  return members;
}

std::vector<Field> Field::Items() const {
  std::vector<Field> items = OptionalItems();
  for (const Field& item : items) {
    if (!item.present()) item.Refuse("must not be null");
  }
  return items;
}

std::vector<Field> Field::OptionalItems() const {
  std::vector<Field> items;
  if (!Is(present() && value_->is_array(), "an array")) return items;
  for (const json& item : *value_) {
    items.push_back(Field(*document_, &item, Cat(name_, "[", items.size(), "]")));
  }
  return items;
}

bool Field::Flag() const {
  return Is(present() && value_->is_boolean(), "true or false") && value_->get<bool>();
}

uint64_t Field::Number(uint64_t most) const {
  const bool fits = present() && value_->is_number_unsigned() && value_->get<uint64_t>() <= most;
  return Is(fits, Cat("a whole number from 0 to ", most)) ? value_->get<uint64_t>() : 0;
}

int64_t Field::SignedNumber(int64_t least, int64_t most) const {
  const bool fits = present() && value_->is_number_integer() &&
                    !(value_->is_number_unsigned() && value_->get<uint64_t>() > INT64_MAX) &&
                    value_->get<int64_t>() >= least && value_->get<int64_t>() <= most;
  return Is(fits, Cat("a whole number from ", least, " to ", most)) ? value_->get<int64_t>() : 0;
}

std::string Field::Text() const {
  if (!Is(present() && value_->is_string(), "a string")) return "";
  const auto& text = value_->get_ref<const std::string&>();
  return Is(text.find('\0') == std::string::npos, "free of NUL characters") ? text : "";
}

std::vector<std::string> Field::Texts() const {
  std::vector<std::string> texts;
  for (const Field& item : Items()) texts.push_back(item.Text());
  return texts;
}

std::string Field::AbsolutePath() const {
  std::string path = Required().Text();
  return Is(path.starts_with('/'), "an absolute path") ? path : "/";
}

std::string Field::Message(std::string_view text) const {
  return Cat(document_->file_name_, ": ", name_, name_.empty() ? "" : ": ", text);
}

void Field::Refuse(std::string_view why) const {
  document_->status_.Update(absl::InvalidArgumentError(Message(why)));
}

void Field::RefuseIfFilled(std::string_view why) const {
  if (filled()) Refuse(why);
}

void Field::Warn(std::string_view what) const { document_->warnings_.push_back(Message(what)); }

}  // namespace picket::oci
