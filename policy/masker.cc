#include "policy/masker.h"

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "base/strings.h"

namespace picket::policy {
namespace {

constexpr size_t kSlight = 3;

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

size_t MatchLoosely(std::string_view text, std::string_view wanted, bool base64) {
  size_t at = 0;
  for (const char byte : wanted) {
    if (base64 && at > 0 && at < text.size()) {
      const size_t wrap = MatchLineEnd(text.substr(at));
      if (wrap == kUnfinished) return kUnfinished;
      at += wrap;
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

}  // namespace

bool Masker::Add(std::string_view name, std::string_view value) {
  const std::string core(absl::StripAsciiWhitespace(Absl(value)));
  if (core.size() < kShortest) return false;
  AddForm({std::string(name), core});
  for (const size_t offset : {0, 1, 2}) {
    AddForm({std::string(name), Base64Core(core, offset), true});
  }
  return true;
}

void Masker::AddForm(Form form) {
  for (size_t byte = 0; byte < may_start_.size(); ++byte) {
    const char first = static_cast<char>(byte);
    may_start_[byte] |= MatchByte({&first, 1}, form.bytes[0], form.base64) != kNo;
  }
  forms_.push_back(std::move(form));
}

Masker::Finding Masker::Find(std::string_view text) const {
  Finding finding;
  for (const Form& form : forms_) {
    // Both, since a value may itself hold what looks like an escape.
    for (const size_t match : {text[0] == form.bytes[0] ? MatchExactly(text, form.bytes) : kNo,
                               MatchLoosely(text, form.bytes, form.base64)}) {
      if (match == kUnfinished) {
        finding.begun = &form;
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
    if (finding.begun != nullptr) first_begun = std::min(first_begun, at);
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
  if (style_ == Style::kNamed) {
    out += Label(name);
  } else {
    for (const char byte : std::string_view(window_).substr(done_, end - done_)) {
      out += byte == '\r' || byte == '\n' ? byte : '*';
    }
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
  const size_t length = begun.find_last_not_of("\r\n") + 1;
  return length <= kSlight && (style_ == Style::kNamed || length < begun.size());
}

}  // namespace picket::policy
