// Hides known values in text and in streams. Pure.
//
// A value is found as it is; with any of its bytes percent-encoded or escaped as JSON and C do; and
// in base64 at any offset, in either alphabet, wrapped or not; all also with a terminal's colours
// inside. A long value is found in small letters too, and so is each long word of one on its own.
// This stops accidents. A guest that holds a value can always write it in some other way.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace picket::policy {

// Thread-safe, once all values have been added. With none, it changes nothing.
class Masker {
 public:
  // A shorter value would turn up by chance, and its masks would give it away.
  static constexpr size_t kShortest = 6;

  // White space round `value` is no part of it. False, and nothing is added, if it is too short.
  // For one that is `withheld` from whoever writes the text, nothing shows whether a text begins
  // it, or it could be guessed a byte at a time.
  [[nodiscard]] bool Add(std::string_view name, std::string_view value, bool withheld = false);
  bool empty() const { return forms_.empty(); }

  // Puts "[secret:NAME]" in place of each value. Mask a text before cutting or escaping it.
  std::string Mask(std::string_view text) const;
  // For a text that was cut short already: also masks the start of a value at its end.
  std::string MaskCut(std::string_view text) const;
  // The names of the values that `text` holds, sorted.
  std::vector<std::string> NamesIn(std::string_view text) const;

 private:
  friend class MaskingStream;

  struct Form {
    std::string name;
    std::string bytes;
    bool base64 = false;
    bool withheld = false;
  };

  // What is at the start of a text.
  struct Finding {
    const Form* whole = nullptr;  // The longest.
    size_t length = 0;
    bool unfinished = false;      // The text ends in the middle of one.
    const Form* begun = nullptr;  // Such a one that is not withheld.
  };

  void AddForm(Form form);
  bool MayStart(char byte) const { return !by_start_[static_cast<uint8_t>(byte)].empty(); }
  Finding Find(std::string_view text) const;

  std::vector<Form> forms_;
  std::array<std::vector<size_t>, 256> by_start_;  // The forms that may begin with each byte.
};

// Masks one stream, however it is cut into pieces. It holds back only what may be the start of a
// value, so an amount that the longest one bounds. `masker` must outlive it.
class MaskingStream {
 public:
  enum class Style {
    // As Masker::Mask. So that prompts and typed keys show at once, a piece's last three bytes are
    // not held back for themselves: they stay, if they turn out to have begun a value.
    kNamed,
    // A star for each byte but a line's end, so that lengths hold.
    kStars,
  };

  explicit MaskingStream(const Masker& masker, Style style = Style::kNamed)
      : masker_(&masker), style_(style) {}

  // Each returns what may be written now.
  std::string Feed(std::string_view piece);
  // Gives up what is held back. If a value then goes on, the rest of it is masked.
  std::string Release();
  // At the end. The stream may then be used for another.
  std::string Finish();

  bool holding() const { return done_ < window_.size(); }

 private:
  std::string Scan(bool hold);
  void Cover(size_t start, size_t end, const std::string& name, std::string& out);
  void PassUpTo(size_t end, std::string& out);
  bool IsSlight(std::string_view begun) const;

  const Masker* masker_;
  Style style_;
  std::string window_;  // From the first place where a value may have begun.
  size_t done_ = 0;     // How much of it has been returned or masked.
};

}  // namespace picket::policy
