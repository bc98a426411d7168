// `picket approvals`, `picket approve` and `picket deny`.
#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace picket::cli {

struct ApprovalsOptions {
  std::string name;
  bool json = false;
};

struct AnswerOptions {
  std::string name;
  std::string id;
  bool approve = false;
  bool for_run = false;
};

absl::StatusOr<int> Execute(const ApprovalsOptions& options);
absl::StatusOr<int> Execute(const AnswerOptions& options);

}  // namespace picket::cli
