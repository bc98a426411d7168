// What an agent can do through `picket mcp`. Nothing here answers an approval.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "sandbox/resident/link.h"

namespace picket::server {

struct ToolCall {
  sandbox::Address address;
  nlohmann::json arguments;
  int cancelled = -1;  // Readable once the client has given up.
};

using Tool = absl::StatusOr<nlohmann::json> (*)(const ToolCall&);

nlohmann::json DescribeTools();
Tool FindTool(const std::string& name);  // Null if there is none.
// Thread-safe. A failure is a result too, for the agent to read. Nothing if it was cancelled.
std::optional<nlohmann::json> UseTool(Tool tool, const ToolCall& call);

}  // namespace picket::server
