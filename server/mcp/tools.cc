#include "server/mcp/tools.h"

#include <poll.h>
#include <unistd.h>

#include <array>

#include "base/status.h"
#include "base/strings.h"

#include "sandbox/resident/helper_job.h"

namespace picket::server {
namespace {

using Json = nlohmann::json;
using sandbox::HelperJob;

// Of any one result, since it goes into a model's context.
constexpr size_t kMaxToolText = size_t{256} * 1024;
constexpr size_t kMaxListed = 5000;

constexpr double kUsualSeconds = 600;
constexpr double kMostSeconds = 7 * 24 * 3600;

Json TextResult(const std::string& text, bool is_error = false) {
  return {{"content", Json::array({{{"type", "text"}, {"text", text}}})}, {"isError", is_error}};
}

// Keeps the start and the end of a stream.
class Excerpt {
 public:
  void Add(std::string_view piece) {
    text_ += piece;
    const size_t extra = text_.size() - std::min(text_.size(), kMaxToolText);
    text_.erase(std::min(text_.size(), kMaxToolText / 2), extra);
    left_out_ += extra;
  }

  std::string Text() const {
    if (left_out_ == 0) return text_;
    return std::string(text_).insert(kMaxToolText / 2, Cat("\n[", left_out_, " bytes left out]\n"));
  }

 private:
  std::string text_;
  uint64_t left_out_ = 0;
};

absl::StatusOr<Json> RunCommandTool(const ToolCall& call) {
  const double seconds = call.arguments.value("timeout_seconds", kUsualSeconds);
  if (seconds <= 0 || seconds > kMostSeconds) {
    return absl::InvalidArgumentError("timeout_seconds must be positive, and at most a week");
  }
  wire::Call order;
  wire::RunRequest& run = *order.mutable_run();
  for (const char* word : {"/bin/sh", "-c"}) run.add_arguments(word);
  run.add_arguments(call.arguments.at("command").get<std::string>());
  run.set_directory(call.arguments.value("cwd", ""));
  run.set_one_output(true);
  run.set_timeout(std::max<int64_t>(seconds * 1e9, 1));
  sandbox::Link link = TRY_STATUS(sandbox::Link::Open(call.address, order));
  Excerpt output;
  while (!link.reply().has_ended()) {
    std::array<pollfd, 2> watched = {{{link.fd(), POLLIN}, {call.cancelled, POLLIN}}};
    if (poll(watched.data(), watched.size(), -1) > 0 && watched[1].revents != 0) {
      return absl::CancelledError();
    }
    TRY_STATUS(link.Advance(std::nullopt));
    output.Add(link.reply().output().data());
  }
  const wire::Reply::Ended& ended = link.reply().ended();
  std::string text = output.Text();
  if (ended.status() != 0) {
    text += Cat(text.empty() || text.ends_with('\n') ? "" : "\n", "[exit status ", ended.status(),
                ended.message().empty() ? "" : ": ", ended.message(), "]");
  }
  return TextResult(text, ended.status() != 0);
}

absl::StatusOr<Json> ReadFileTool(const ToolCall& call) {
  const auto job =
      TRY_STATUS(HelperJob::Start(call.address, {{"read", call.arguments.at("path")}}));
  transfer::EntryReader reader(job->Output());
  const uint64_t size = TRY_STATUS(reader.Next()).value_or(wire::FileEntry()).size();
  if (size > kMaxToolText) {
    return absl::OutOfRangeError(Cat("the file has ", size, " bytes, and the limit is ",
                                     kMaxToolText, "; read a part of it with run_command"));
  }
  std::string text;
  TRY_STATUS(transfer::Copy(reader.Content(size), [&](std::string_view piece) {
    text += piece;
    return absl::OkStatus();
  }));
  try {
    std::ignore = Json(text).dump();
  } catch (const Json::type_error&) {
    return absl::InvalidArgumentError(
        "the file is not UTF-8 text; read it with run_command and base64");
  }
  return TextResult(text);
}

absl::StatusOr<Json> WriteFileTool(const ToolCall& call) {
  const std::string path = call.arguments.at("path");
  const std::string content = call.arguments.at("content");
  const auto job = TRY_STATUS(HelperJob::Start(call.address, {{"write", path}, {}, true}));
  TRY_STATUS(job->Input()(content));
  TRY_STATUS(job->Finish());
  return TextResult(Cat("wrote ", content.size(), " bytes to ", path));
}

absl::StatusOr<Json> ListFilesTool(const ToolCall& call) {
  const int depth = call.arguments.value("depth", 1);
  if (depth < 1) return absl::InvalidArgumentError("depth must be at least 1");
  Excerpt list;
  for (const wire::FileEntry& entry : TRY_STATUS(DescribeFiles(
           call.address, {{"list", call.arguments.value("path", "."), Cat(depth)}}, kMaxListed))) {
    if (entry.path().empty()) continue;
    list.Add(Cat(entry.path(), S_ISDIR(entry.mode()) ? "/" : "",
                 S_ISLNK(entry.mode()) ? " -> " : "", entry.target(), "\n"));
  }
  return TextResult(list.Text());
}

absl::StatusOr<Json> DiffTool(const ToolCall& call) {
  wire::Call order;
  wire::Call::Paths& paths = *order.mutable_patch();
  for (const std::string path : call.arguments.value("paths", Json::array())) paths.add_paths(path);
  Excerpt text;
  text.Add(TRY_STATUS(sandbox::Link::Open(call.address, order)).reply().output().data());
  return TextResult(text.Text().empty() ? "no changes" : text.Text());
}

struct ToolRow {
  const char* name;
  Tool use;
  bool reads_only;
  const char* description;
  const char* schema;
};

constexpr auto kTools = std::to_array<ToolRow>({
    {"run_command", RunCommandTool, false,
     "Run a shell command in the sandbox. Returns its output and errors, and its exit status if "
     "that "
     "is not 0. Files and background processes last from one call to the next.",
     R"({"required": ["command"], "properties": {
       "command": {"type": "string", "description": "For /bin/sh -c"},
       "cwd": {"type": "string", "description": "Default: the workspace"},
       "timeout_seconds": {"type": "number", "description": "Default: 600"}}})"},
    {"read_file", ReadFileTool, true, "Read a text file of up to 256 KiB.",
     R"({"required": ["path"], "properties": {"path": {"type": "string"}}})"},
    {"write_file", WriteFileTool, false, "Make or replace a text file, and any folders on its way.",
     R"({"required": ["path", "content"],
       "properties": {"path": {"type": "string"}, "content": {"type": "string"}}})"},
    {"list_files", ListFilesTool, true, "List a folder. Those in it end in a slash.",
     R"({"properties": {"path": {"type": "string", "description": "Default: the workspace"},
       "depth": {"type": "integer", "minimum": 1, "description": "Default: 1"}}})"},
    {"diff", DiffTool, true, "Show what has changed in the workspace, as a patch.",
     R"({"properties": {"paths": {"type": "array", "items": {"type": "string"},
       "description": "Default: all"}}})"},
});

}  // namespace

Json DescribeTools() {
  Json tools = Json::array();
  for (const ToolRow& row : kTools) {
    Json schema = Json::parse(row.schema);
    schema["type"] = "object";
    tools.push_back({{"name", row.name},
                     {"description", row.description},
                     {"inputSchema", schema},
                     {"annotations", {{"readOnlyHint", row.reads_only}}}});
  }
  return tools;
}

Tool FindTool(const std::string& name) {
  const auto found = std::ranges::find(kTools, name, &ToolRow::name);
  return found == kTools.end() ? nullptr : found->use;
}

std::optional<Json> UseTool(Tool tool, const ToolCall& call) {
  try {
    absl::StatusOr<Json> result = tool(call);
    if (absl::IsCancelled(result.status())) return std::nullopt;
    return result.ok() ? *std::move(result) : TextResult(Cat(result.status().message()), true);
  } catch (const Json::exception& error) {
    return TextResult(Cat("the arguments are wrong: ", error.what()), true);
  }
}

}  // namespace picket::server
