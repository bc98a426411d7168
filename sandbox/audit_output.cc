#include "sandbox/audit_output.h"

#include <sys/eventfd.h>

#include <bit>

namespace picket::sandbox {
namespace {

constexpr size_t kMaxEvent = size_t{16} * 1024;
constexpr size_t kRoomForSeal = 76;

// Leaves out a character of UTF-8 that `text` ends in the middle of.
size_t WholeCharacters(std::string_view text) {
  for (size_t back = 1; back <= std::min<size_t>(text.size(), 3); ++back) {
    const size_t length = std::countl_one(static_cast<uint8_t>(text[text.size() - back]));
    if (length != 1) return text.size() - (length > back ? back : 0);
  }
  return text.size();
}

void KeepTail(std::string& text, uint64_t& left_out) {
  const size_t extra = text.size() - std::min(text.size(), OutputCapture::kTail);
  text.erase(0, extra);
  left_out += extra;
}

}  // namespace

Result<std::unique_ptr<OutputCapture>> OutputCapture::Create(AuditLog& audit, uint32_t pid) {
  OwnedFd failure = TRY(Own(eventfd(0, EFD_CLOEXEC)));
  return std::unique_ptr<OutputCapture>(new OutputCapture(audit, pid, std::move(failure)));
}

std::function<void(std::string_view)> OutputCapture::AddStream(std::string_view name) {
  streams_.push_back({name, policy::MaskingStream(audit_.masker())});
  return [this, &stream = streams_.back()](std::string_view piece) { Take(stream, piece); };
}

void OutputCapture::Take(Stream& stream, std::string_view piece) {
  if (audit_.masker().empty()) {
    stream.unwritten.append(piece);
  } else {
    stream.unwritten.append(stream.masking.Feed(piece));
  }
  while (room_ > 0 && WriteSome(stream, /*at_end=*/false)) {
  }
  // Not at every piece, since it moves all that is kept.
  if (stream.unwritten.size() > 8 * kTail) KeepTail(stream.unwritten, stream.left_out);
}

bool OutputCapture::WriteSome(Stream& stream, bool at_end) {
  std::string_view text = std::string_view(stream.unwritten).substr(0, kMaxEvent);
  if (!at_end || text.size() < stream.unwritten.size())
    text = text.substr(0, WholeCharacters(text));
  if (text.empty() || !stream.status.ok()) return false;
  AuditLine line = audit_.NewLine("output");
  line.Output("stream", stream.name);
  if (pid_ != 0) line.Number("pid", pid_);
  if (stream.left_out > 0) line.Number("bytes_left_out", std::exchange(stream.left_out, 0));
  line.Output("text", text);
  stream.unwritten.erase(0, text.size());
  room_ -= static_cast<int64_t>(line.json().size() + kRoomForSeal);
  stream.status = audit_.Write(line);
  if (!stream.status.ok()) eventfd_write(failure_.get(), 1);
  return true;
}

absl::Status OutputCapture::Finish() {
  absl::Status status;
  for (Stream& stream : streams_) {
    // A limit or a signal may have cut the stream in the middle of a value.
    stream.unwritten.append(audit_.masker().MaskCut(stream.masking.Finish()));
    KeepTail(stream.unwritten, stream.left_out);
    while (WriteSome(stream, /*at_end=*/true)) {
    }
    status.Update(stream.status);
  }
  return status;
}

}  // namespace picket::sandbox
