// A place in a JSON document, which knows its own name for errors.
//
// Reading never fails on the spot: the document keeps the first error, and a field that is absent,
// null or of the wrong type reads as empty. So check Document::status before using what was read.
#pragma once

#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"

namespace picket::oci {

class Field;

class Document {
 public:
  // `root_name` is for a file that holds a part of another kind of document.
  Document(std::string_view text, std::string_view file_name, std::string_view root_name = {});
  Document(const Document&) = delete;
  Document& operator=(const Document&) = delete;
  ~Document();

  Field root();
  const absl::Status& status() const { return status_; }
  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  friend class Field;

  std::string file_name_;
  std::string root_name_;
  std::unique_ptr<nlohmann::json> value_;
  absl::Status status_;
  std::vector<std::string> warnings_;
};

// Its document outlives it.
class Field {
 public:
  const std::string& name() const { return name_; }
  bool present() const { return value_ != nullptr; }
  // Present, and neither "", [] nor {}.
  bool filled() const;
  // A whole number, and no less than `least`.
  bool IsAtLeast(uint64_t least) const;
  const Field& Required() const;

  Field operator[](const std::string& key) const;
  std::vector<std::pair<std::string, Field>> Members() const;
  // None may be null.
  std::vector<Field> Items() const;
  std::vector<Field> OptionalItems() const;

  bool Flag() const;
  uint64_t Number(uint64_t most = UINT64_MAX) const;
  int64_t SignedNumber(int64_t least, int64_t most) const;
  // A user or group.
  uint32_t Id() const { return static_cast<uint32_t>(Number(UINT32_MAX - 1)); }
  // Holds no NUL.
  std::string Text() const;
  std::vector<std::string> Texts() const;
  std::string AbsolutePath() const;

  void Refuse(std::string_view why) const;
  void RefuseIfFilled(std::string_view why) const;
  void Warn(std::string_view what) const;

 private:
  friend class Document;
  Field(Document& document, const nlohmann::json* value, std::string name);

  // Whether it is present and `fits`. One that is present and does not is refused.
  bool Is(bool fits, std::string_view expected) const;
  std::string Message(std::string_view text) const;

  Document* document_;
  const nlohmann::json* value_;
  std::string name_;
};

}  // namespace picket::oci
