// Follows one reply of a server, to find its end and to mask it. Pure.
//
// A mask is as long as what it hides, so a Content-Length stays true. Chunks are taken apart and
// made anew, since a value could lie across two. Nothing is held back but an unfinished head or
// line, and what may be the start of a value.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "netstack/gate/http_head.h"
#include "policy/masker.h"

namespace picket::gate {

class HttpReply {
 public:
  struct Options {
    bool for_head = false;  // The request's method was HEAD.
    bool last = false;      // The guest is to be told that the connection ends after it.
  };

  // Unless `masker` is empty, a body that is compressed is an error.
  HttpReply(const policy::Masker& masker, Options options)
      : masker_(masker), body_(masker, policy::MaskingStream::Style::kStars), options_(options) {}

  // Takes what belongs to the reply from the front of `bytes`, and appends to `out` for the guest.
  absl::Status Feed(std::string_view& bytes, std::string& out);
  // The server will send no more. That finishes a body that has no length.
  void End(std::string& out);

  // Whether `out` has had the final head.
  bool begun() const { return expect_ != Expect::kHead; }
  bool finished() const { return expect_ == Expect::kNothing; }
  bool last() const { return options_.last; }

 private:
  enum class Expect { kHead, kBody, kRest, kChunkSize, kChunk, kChunkEnd, kTrailer, kNothing };

  void OnData(std::string_view& bytes, std::string& out);
  absl::Status OnLine(std::string& out);
  absl::Status OnHead(std::string_view text, std::string& out);
  absl::Status OnChunkSize(std::string_view line, std::string& out);
  absl::StatusOr<Expect> ReadFraming(const HttpHead& head);
  std::string Masked(std::string_view text) const;

  const policy::Masker& masker_;
  policy::MaskingStream body_;
  Options options_;
  Expect expect_ = Expect::kHead;
  std::string text_;  // An unfinished head, trailer or line.
  uint64_t left_ = 0;
};

}  // namespace picket::gate
