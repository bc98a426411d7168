// A run of `picket-helper` (transfer/helper_main.cc) in a sandbox that is up. Destroying this ends
// it.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sandbox/config.h"
#include "sandbox/resident/link.h"
#include "transfer/entries.h"

namespace picket::sandbox {

class HelperJob {
 public:
  struct Request {
    std::vector<std::string> arguments;
    std::optional<UserIds> user;
    bool input = false;
    // Nothing is masked, and so nothing is held back.
    bool live = false;
  };

  static absl::StatusOr<std::unique_ptr<HelperJob>> Start(const Address& address,
                                                          const Request& request);

  // These must not outlive the job. The helper's failure is theirs.
  transfer::Source Output();
  transfer::Sink Input();
  // Ends the input, and waits for success.
  absl::Status Finish();

  // Readable when Output may have more.
  int fd() const { return link_.fd(); }
  // What it has left out, a line each.
  const std::string& warnings() const { return errors_; }

 private:
  explicit HelperJob(Link link) : link_(std::move(link)), input_(link_.TakeDescriptor()) {}

  absl::Status Verdict() const;

  Link link_;
  OwnedFd input_;
  std::string errors_;
};

// For the jobs that only describe files. More than `limit` of them is an error.
absl::StatusOr<std::vector<wire::FileEntry>> DescribeFiles(const Address& address,
                                                           const HelperJob::Request& request,
                                                           size_t limit = 100'000);

}  // namespace picket::sandbox
