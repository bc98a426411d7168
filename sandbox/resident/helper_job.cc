#include "sandbox/resident/helper_job.h"

#include "absl/strings/ascii.h"
#include "base/status.h"
#include "base/strings.h"

namespace picket::sandbox {
namespace {

constexpr size_t kMaxHelperErrors = size_t{64} * 1024;
constexpr size_t kMaxDescribed = size_t{32} << 20;

}  // namespace

absl::StatusOr<std::unique_ptr<HelperJob>> HelperJob::Start(const Address& address,
                                                            const Request& request) {
  wire::Call call;
  wire::RunRequest& run = *call.mutable_run();
  for (const std::string& word : request.arguments) {
    if (word.empty() || word.find('\0') != std::string::npos) {
      return absl::InvalidArgumentError("a path cannot be empty, or have a NUL byte");
    }
    run.add_arguments(word);
  }
  run.set_helper(true);
  run.set_input(request.input);
  run.set_masking(request.live ? wire::RunRequest::NONE : wire::RunRequest::STARS);
  if (request.user) {
    run.mutable_user()->set_uid(request.user->uid);
    run.mutable_user()->set_gid(request.user->gid);
  }
  std::unique_ptr<HelperJob> job(new HelperJob(TRY_STATUS(Link::Open(address, call))));
  if (job->link_.reply().has_ended()) TRY_STATUS(job->Verdict());
  return job;
}

absl::Status HelperJob::Verdict() const {
  const wire::Reply::Ended& ended = link_.reply().ended();
  if (ended.status() == 0) return absl::OkStatus();
  const std::string said(absl::StripTrailingAsciiWhitespace(errors_));
  const auto code = static_cast<absl::StatusCode>(ended.status());
  if (code <= absl::StatusCode::kDataLoss && code != absl::StatusCode::kUnavailable &&
      !said.empty()) {
    return {code, said.substr(said.rfind('\n') + 1)};
  }
  return absl::AbortedError(ended.message().empty()
                                ? Cat("the sandbox's helper ended with status ", ended.status())
                                : ended.message());
}

transfer::Source HelperJob::Output() {
  return [this]() -> absl::StatusOr<std::string_view> {
    while (!link_.reply().has_ended()) {
      TRY_STATUS(link_.Advance(Link::kUsualPatience));
      const wire::Reply::Output& output = link_.reply().output();
      if (output.data().empty()) continue;
      if (output.stream() == wire::Reply::Output::STDOUT) return output.data();
      errors_ += output.data();
      errors_.erase(0, errors_.size() - std::min(errors_.size(), kMaxHelperErrors));
    }
    TRY_STATUS(Verdict());
    return std::string_view();
  };
}

transfer::Sink HelperJob::Input() {
  return [this](std::string_view bytes) {
    absl::Status written = WriteInput(input_.get(), bytes, Link::kUsualPatience);
    if (!written.ok()) TRY_STATUS(Finish());
    return written;
  };
}

absl::Status HelperJob::Finish() {
  input_ = OwnedFd();
  return transfer::Copy(Output(), [left = kMaxHelperErrors](std::string_view piece) mutable {
    left -= std::min(left, piece.size());
    return left > 0 ? absl::OkStatus() : absl::DataLossError("the sandbox's helper says too much");
  });
}

absl::StatusOr<std::vector<wire::FileEntry>> DescribeFiles(const Address& address,
                                                           const HelperJob::Request& request,
                                                           size_t limit) {
  const std::unique_ptr<HelperJob> job = TRY_STATUS(HelperJob::Start(address, request));
  transfer::EntryReader reader(job->Output());
  std::vector<wire::FileEntry> entries;
  size_t bytes = 0;
  while (std::optional<wire::FileEntry> entry = TRY_STATUS(reader.Next())) {
    bytes += entry->ByteSizeLong();
    if (entries.size() > limit || bytes > kMaxDescribed) {
      return absl::OutOfRangeError(Cat("there are too many files to list: the limit is ", limit));
    }
    entries.push_back(*std::move(entry));
  }
  if (entries.empty()) return absl::DataLossError("the sandbox's helper described no file");
  return entries;
}

}  // namespace picket::sandbox
