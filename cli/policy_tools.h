// `picket policy check`, `explain`, `learn` and `import`.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace picket::cli {

struct PolicyCheckOptions {
  std::string file;
  bool strict = false;
  bool json = false;
};

struct PolicyExplainOptions {
  std::string file;  // Empty for no policy but the ceiling.
  std::vector<std::string> paths;
  std::vector<std::string> commands;
  std::vector<std::string> hosts;
  std::vector<std::string> variables;
  std::string method = "GET";
  bool json = false;
};

struct PolicyLearnOptions {
  std::string name;
  std::string file;  // A log, in place of the sandbox's.
  bool json = false;
};

struct PolicyImportOptions {
  std::string file;
  bool json = false;
};

absl::StatusOr<int> Execute(const PolicyCheckOptions& options);
absl::StatusOr<int> Execute(const PolicyExplainOptions& options);
absl::StatusOr<int> Execute(const PolicyLearnOptions& options);
absl::StatusOr<int> Execute(const PolicyImportOptions& options);

}  // namespace picket::cli
