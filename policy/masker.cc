#include "policy/masker.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_split.h"
#include "base/strings.h"

namespace picket::policy {
namespace {

constexpr size_t kSlight = 3;
// From these lengths on, a value in small letters and a word of a value are no ordinary text.
constexpr size_t kShortestFolded = 16;
constexpr size_t kShortestWord = 32;
// So that a stream holds back only so much.
constexpr size_t kMaxColour = 32;
constexpr int kMaxInGap = 8;

// A match is the number of bytes that it takes, or one of these.
constexpr size_t kNo = 0;
constexpr size_t kUnfinished = std::string_view::npos;

std::string Label(std::string_view name) { return Cat("[secret:", name, "]"); }

size_t MatchExactly(std::string_view text, std::string_view wanted) {
  if (text.starts_with(wanted)) return wanted.size();
  return wanted.starts_with(text) ? kUnfinished : kNo;
}

// `lead`, and then `byte` as two hexadecimal digits in either case.
size_t MatchHex(std::string_view text, std::string_view lead, uint8_t byte) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  if (const size_t match = MatchExactly(text, lead); match != lead.size()) return match;
  size_t at = lead.size();
  for (const char digit : {kDigits[byte >> 4], kDigits[byte & 0xf]}) {
    if (at == text.size()) return kUnfinished;
    if (absl::ascii_tolower(text[at++]) != digit) return kNo;
  }
  return at;
}

// `text` starts with a backslash.
size_t MatchEscape(std::string_view text, char byte) {
  if (text.size() == 1) return kUnfinished;
  constexpr std::string_view kControls = "\n\r\t";
  const size_t control = kControls.find(byte);
  if (control != kControls.npos && text[1] == "nrt"[control]) return 2;
  if (absl::ascii_ispunct(byte) && text[1] == byte) return 2;
  if (text[1] == 'u' || text[1] == 'x')
    return MatchHex(text, text[1] == 'u' ? "\\u00" : "\\x", byte);
  const auto digit = [byte](int shift) {
    return "01234567"[static_cast<uint8_t>(byte) >> shift & 7];
  };
  return MatchExactly(text, std::string{'\\', digit(6), digit(3), digit(0)});
}

// One byte of a value, in any spelling. `text` is not empty.
size_t MatchByte(std::string_view text, char byte, bool base64) {
  const char first = text[0];
  if (first == '%' || first == '\\') {
    const size_t match = first == '%' ? MatchHex(text, "%", byte) : MatchEscape(text, byte);
    if (match != kNo) return match;
  }
  if (first == byte) return 1;
  if (base64) return (byte == '+' && first == '-') || (byte == '/' && first == '_') ? 1 : kNo;
  // A terminal's line end, and a form's space.
  if (byte == '\n') return MatchExactly(text, "\r\n");
  return byte == ' ' && first == '+' ? 1 : kNo;
}

size_t MatchLineEnd(std::string_view text) {
  if (text[0] != '\n' && text[0] != '\r' && text[0] != '\\') return kNo;
  for (const std::string_view end : {"\n", "\r\n", "\r\r\n", "\\n", "\\r\\n"}) {
    if (const size_t match = MatchExactly(text, end); match != kNo) return match;
  }
  return kNo;
}

// A terminal's code for a colour, or the one for erasing that grep and gcc put after each.
size_t MatchColour(std::string_view text) {
  constexpr std::string_view kStart = "\x1b[";
  if (const size_t match = MatchExactly(text, kStart); match != kStart.size()) return match;
  const size_t end = text.substr(0, kMaxColour).find_first_not_of("0123456789;", kStart.size());
  if (end == text.npos) return text.size() < kMaxColour ? kUnfinished : kNo;
  return text[end] == 'm' || text[end] == 'K' ? end + 1 : kNo;
}

// What may stand between two bytes of a value: colours, and one line end if it `wraps`.
size_t MatchGap(std::string_view text, bool wraps) {
  size_t at = 0;
  for (int count = 0; count < kMaxInGap && at < text.size(); ++count) {
    size_t match = text[at] == '\x1b' ? MatchColour(text.substr(at)) : kNo;
    if (match == kNo && std::exchange(wraps, false)) match = MatchLineEnd(text.substr(at));
    if (match == kUnfinished) return kUnfinished;
    if (match == kNo) break;
    at += match;
  }
  return at;
}

struct Coloured {
  std::string text;
  std::string colours;
};

Coloured Separate(std::string_view text) {
  Coloured parts;
  while (!text.empty()) {
    const size_t colour = std::min(MatchColour(text), text.size());
    (colour == kNo ? parts.text : parts.colours) += text.substr(0, std::max<size_t>(colour, 1));
    text.remove_prefix(std::max<size_t>(colour, 1));
  }
  return parts;
}

size_t MatchLoosely(std::string_view text, std::string_view wanted, bool base64) {
  size_t at = 0;
  for (const char byte : wanted) {
    if (at > 0) {
      const size_t gap = MatchGap(text.substr(at), base64);
      if (gap == kUnfinished) return kUnfinished;
      at += gap;
    }
    if (at == text.size()) return kUnfinished;
    const size_t match = MatchByte(text.substr(at), byte, base64);
    if (match == kNo || match == kUnfinished) return match;
    at += match;
  }
  return at;
}

// The characters that depend on `value` alone, when `offset` bytes come before it.
std::string Base64Core(std::string_view value, size_t offset) {
  const std::string all = absl::Base64Escape(Cat(std::string(offset, '\0'), value));
  const size_t first = (offset * 8 + 5) / 6;
  return all.substr(first, (offset + value.size()) * 8 / 6 - first);
}

// The value, and what becomes of it in ways that no matching of single bytes would find.
std::set<std::string> Spellings(const std::string& value) {
  using Json = nlohmann::json;
  std::set<std::string> spellings = {value};
  if (!std::ranges::all_of(value, absl::ascii_isascii)) {
    const std::string quoted =
        Json(value).dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
    spellings.insert(quoted.substr(1, quoted.size() - 2));
  }
  // A client may take it for a host's name.
  if (value.size() >= kShortestFolded) spellings.insert(absl::AsciiStrToLower(value));
  // Its lines may be joined, indented or marked, as by `echo $KEY` and `git diff`.
  for (const absl::string_view word : absl::StrSplit(value, absl::ByAnyChar(" \t\r\n"))) {
    if (word.size() >= kShortestWord) spellings.emplace(word);
  }
  return spellings;
}

}  // namespace

bool Masker::Add(std::string_view name, std::string_view value, bool withheld) {
  const std::string core(absl::StripAsciiWhitespace(Absl(value)));
  if (core.size() < kShortest) return false;
  for (const std::string& spelling : Spellings(core)) {
    AddForm({std::string(name), spelling, false, withheld});
  }
  for (const size_t offset : {0, 1, 2}) {
    AddForm({std::string(name), Base64Core(core, offset), true, withheld});
  }
  return true;
}

void Masker::AddForm(Form form) {
  for (size_t byte = 0; byte < by_start_.size(); ++byte) {
    const char first = static_cast<char>(byte);
    if (MatchByte({&first, 1}, form.bytes[0], form.base64) != kNo) {
      by_start_[byte].push_back(forms_.size());
    }
  }
  forms_.push_back(std::move(form));
}

Masker::Finding Masker::Find(std::string_view text) const {
  Finding finding;
  for (const size_t index : by_start_[static_cast<uint8_t>(text[0])]) {
    const Form& form = forms_[index];
    // Both, since a value may itself hold what looks like an escape.
    for (const size_t match : {text[0] == form.bytes[0] ? MatchExactly(text, form.bytes) : kNo,
                               MatchLoosely(text, form.bytes, form.base64)}) {
      if (match == kUnfinished) {
        finding.unfinished = true;
        if (!form.withheld) finding.begun = &form;
      } else if (match > finding.length) {
        finding.whole = &form;
        finding.length = match;
      }
    }
  }
  return finding;
}

std::string Masker::Mask(std::string_view text) const {
  if (empty()) return std::string(text);
  MaskingStream stream(*this);
  const std::string front = stream.Feed(text);
  return front + stream.Finish();
}

std::string Masker::MaskCut(std::string_view text) const {
  std::string masked = Mask(text);
  for (size_t at = 0; at + kSlight < masked.size(); ++at) {
    if (!MayStart(masked[at])) continue;
    if (const Form* begun = Find(std::string_view(masked).substr(at)).begun) {
      return masked.substr(0, at) + Label(begun->name);
    }
  }
  return masked;
}

std::vector<std::string> Masker::NamesIn(std::string_view text) const {
  std::set<std::string> names;
  for (size_t at = 0; at < text.size(); ++at) {
    if (!MayStart(text[at])) continue;
    if (const Form* whole = Find(text.substr(at)).whole) names.insert(whole->name);
  }
  return {names.begin(), names.end()};
}

std::string MaskingStream::Feed(std::string_view piece) {
  if (masker_->empty()) return std::string(piece);
  window_ += piece;
  return Scan(/*hold=*/true);
}

std::string MaskingStream::Release() { return Scan(/*hold=*/false); }

std::string MaskingStream::Finish() {
  std::string rest = Release();
  window_.clear();
  done_ = 0;
  return rest;
}

// Looks inside what it has masked too, since values may overlap.
std::string MaskingStream::Scan(bool hold) {
  const std::string_view window = window_;
  std::string out;
  size_t first_begun = window.size();
  size_t end = window.size();
  for (size_t at = 0; at < end; ++at) {
    if (!masker_->MayStart(window[at])) continue;
    const Masker::Finding finding = masker_->Find(window.substr(at));
    if (finding.unfinished) first_begun = std::min(first_begun, at);
    if (finding.begun != nullptr && hold && !IsSlight(window.substr(at))) {
      end = at;
    } else if (finding.whole != nullptr) {
      Cover(at, at + finding.length, finding.whole->name, out);
    }
  }
  PassUpTo(end, out);
  window_.erase(0, first_begun);
  done_ -= first_begun;
  return out;
}

void MaskingStream::Cover(size_t start, size_t end, const std::string& name, std::string& out) {
  if (end <= done_) return;
  PassUpTo(start, out);
  const std::string_view covered = std::string_view(window_).substr(done_, end - done_);
  if (style_ == Style::kNamed) {
    out += Label(name) + Separate(covered).colours;
  } else {
    for (const char byte : covered) out += byte == '\r' || byte == '\n' ? byte : '*';
  }
  done_ = end;
}

void MaskingStream::PassUpTo(size_t end, std::string& out) {
  if (end <= done_) return;
  out.append(window_, done_, end - done_);
  done_ = end;
}

// Wrapped base64 may begin at the end of any line, and a line must not wait for the next.
bool MaskingStream::IsSlight(std::string_view begun) const {
  const std::string text = Separate(begun).text;
  const size_t length = text.find_last_not_of("\r\n") + 1;
  return length <= kSlight && (style_ == Style::kNamed || length < text.size());
}

}  // namespace picket::policy
