#include "server/mcp/mcp.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include <csignal>
#include <future>
#include <list>
#include <mutex>

#include "base/bounded_json.h"
#include "base/status.h"
#include "base/strings.h"
#include "server/mcp/tools.h"
#include "transfer/entries.h"

namespace picket::server {
namespace {

using Json = nlohmann::json;

// The newest first.
constexpr std::array kProtocolVersions = {"2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"};
constexpr size_t kMaxMcpLine = size_t{32} << 20;
constexpr size_t kMaxMcpCalls = 32;

// For the calls that are under way when the input ends.
constexpr std::chrono::seconds kLastCallsGrace(1);

enum class RpcError {
  kParse = -32700,
  kRequest = -32600,
  kMethod = -32601,
  kParameters = -32602,
  kBusy = -32000
};

class McpServer {
 public:
  explicit McpServer(const sandbox::Address& address) : address_(address) {}
  ~McpServer() {
    const auto deadline = std::chrono::steady_clock::now() + kLastCallsGrace;
    for (const Running& call : running_) {
      call.work.wait_until(deadline);
      eventfd_write(call.cancelled.get(), 1);
    }
  }

  void Take(std::string_view line) {
    const Json message = ParseBounded(line);
    if (message.is_discarded()) return Fail(nullptr, RpcError::kParse, "the line is not JSON");
    if (!message.is_object())
      return Fail(nullptr, RpcError::kRequest, "a message must be an object");
    if (!message.contains("method")) return;  // An answer, though we ask nothing.
    const Json id = message.value("id", Json());
    try {
      Dispatch(id, message.at("method"), message.value("params", Json::object()));
    } catch (const Json::exception& error) {
      if (!id.is_null()) Fail(id, RpcError::kParameters, error.what());
    }
  }

  void Fail(const Json& id, RpcError code, const std::string& text) {
    Send({{"id", id}, {"error", {{"code", static_cast<int>(code)}, {"message", text}}}});
  }

 private:
  struct Running {
    Json id;
    OwnedFd cancelled;
    std::future<void> work;  // Its destructor waits.
  };

  void Send(Json message) {
    message["jsonrpc"] = "2.0";
    const std::lock_guard lock(output_);
    WriteAll(STDOUT_FILENO, message.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n')
        .IgnoreError();
  }

  void Dispatch(const Json& id, const std::string& method, const Json& parameters) {
    if (method == "notifications/cancelled") {
      for (const Running& call : running_) {
        if (call.id == parameters.at("requestId")) eventfd_write(call.cancelled.get(), 1);
      }
    }
    if (id.is_null()) return;
    if (method == "initialize") return Send({{"id", id}, {"result", Greeting(parameters)}});
    if (method == "ping") return Send({{"id", id}, {"result", Json::object()}});
    if (method == "tools/list") return Send({{"id", id}, {"result", {{"tools", DescribeTools()}}}});
    if (method == "tools/call") return Call(id, parameters);
    Fail(id, RpcError::kMethod, "unknown method " + method);
  }

  Json Greeting(const Json& parameters) const {
    const std::string asked = parameters.value("protocolVersion", "");
    return {{"protocolVersion",
             std::ranges::count(kProtocolVersions, asked) > 0 ? asked : kProtocolVersions[0]},
            {"capabilities", {{"tools", Json::object()}}},
            {"serverInfo", {{"name", "picket"}, {"version", PICKET_VERSION}}},
            {"instructions",
             Cat("These tools work in the sandbox ", address_.name,
                 ", under a policy. Relative paths are from its workspace. A command that needs "
                 "approval waits until a person answers with `picket approve`; no tool can. "
                 "/run/picket/denials says why something was refused.")}};
  }

  void Call(const Json& id, const Json& parameters) {
    const Tool tool = FindTool(parameters.at("name"));
    if (tool == nullptr)
      return Fail(id, RpcError::kParameters, "unknown tool " + parameters.at("name").dump());
    running_.remove_if([](const Running& call) {
      return call.work.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    });
    Result<OwnedFd> cancelled = Own(eventfd(0, EFD_CLOEXEC));
    if (running_.size() == kMaxMcpCalls || !cancelled.ok()) {
      return Fail(id, RpcError::kBusy, "too many calls are under way");
    }
    const ToolCall call{address_, parameters.value("arguments", Json::object()), cancelled->get()};
    auto work = std::async(std::launch::async, [this, id, tool, call] {
      if (const std::optional<Json> result = UseTool(tool, call))
        Send({{"id", id}, {"result", *result}});
    });
    running_.push_back({id, std::move(cancelled).value(), std::move(work)});
  }

  const sandbox::Address& address_;
  std::mutex output_;
  std::list<Running> running_;
};

}  // namespace

absl::Status ServeMcp(const sandbox::Address& address) {
  signal(SIGPIPE, SIG_IGN);
  McpServer server(address);
  std::string line;
  return transfer::Copy(
      transfer::ReadFrom(STDIN_FILENO, "standard input"), [&](std::string_view piece) {
        for (size_t end = 0; end != std::string_view::npos; piece.remove_prefix(end + 1)) {
          end = piece.find('\n');
          line += piece.substr(0, std::min(end, kMaxMcpLine - line.size()));
          if (end == std::string_view::npos) break;
          if (line.size() == kMaxMcpLine) {
            server.Fail(nullptr, RpcError::kRequest, "a message may have at most 32 MiB");
          } else if (line.find_first_not_of(" \r") != std::string::npos) {
            server.Take(line);
          }
          line.clear();
        }
        return absl::OkStatus();
      });
}

}  // namespace picket::server
