// Files. The helper reads and writes them inside the sandbox: the server opens no path of a
// guest's.

#include "base/status.h"
#include "base/strings.h"
#include "sandbox/paths.h"
#include "sandbox/resident/helper_job.h"
#include "server/connect.h"
#include "server/http/multipart.h"

namespace picket::server {
namespace {

using sandbox::HelperJob;
using wire::FileEntry;

// The user, and the place that relative paths are from.
struct Files {
  static absl::StatusOr<Files> Of(const Request& request) {
    return Files{request.address(), TRY_STATUS(request.User()),
                 TRY_STATUS(request.tenant.store.ReadMetadata(request.sandbox.id)).setup.workspace};
  }

  std::string Absolute(const std::string& given) const {
    const std::string path = InSandbox(given, user);
    return sandbox::Normalize(path.starts_with('/') ? path : Cat(workspace, "/", path));
  }

  sandbox::Address address;
  std::optional<sandbox::UserIds> user;
  std::string workspace;
};

std::string OwnerName(uint32_t id) {
  if (id == sandbox::kAnonymousIds.uid) return sandbox::kAnonymousName;
  return id == 0 ? "root" : Cat(id);
}

Json EntryJson(const std::string& top, const FileEntry& entry) {
  const std::string path = entry.path().empty() ? top : sandbox::Join(top, entry.path());
  const mode_t mode = entry.mode();
  std::string permissions = Cat(S_ISDIR(mode) ? "d" : S_ISLNK(mode) ? "L" : "-", "rwxrwxrwx");
  for (size_t bit = 0; bit < 9; ++bit) {
    if ((mode >> bit & 1) == 0) permissions[9 - bit] = '-';
  }
  Json object = {{"name", path.substr(path.rfind('/') + 1)},
                 {"type", S_ISDIR(mode)   ? "FILE_TYPE_DIRECTORY"
                          : S_ISLNK(mode) ? "FILE_TYPE_SYMLINK"
                                          : "FILE_TYPE_FILE"},
                 {"path", path},
                 {"size", Cat(entry.size())},
                 {"mode", mode & ACCESSPERMS},
                 {"permissions", permissions},
                 {"owner", OwnerName(entry.uid())},
                 {"group", OwnerName(entry.gid())},
                 {"modifiedTime", TimeText(entry.modified() / 1'000'000)}};
  if (S_ISLNK(mode)) object["symlinkTarget"] = entry.target();
  return object;
}

// For a job whose arguments are these fields of the call, and which describes the last of them.
absl::Status ReplyWithEntry(const Request& request, const char* job,
                            std::initializer_list<const char*> fields) {
  const Json call = TRY_STATUS(ReadCall(request));
  const Files files = TRY_STATUS(Files::Of(request));
  std::vector<std::string> words = {job};
  for (const char* field : fields) words.push_back(files.Absolute(call.value(field, "")));
  const std::vector<FileEntry> entries =
      TRY_STATUS(DescribeFiles(files.address, {words, files.user}, 1));
  return request.Reply(200, {{"entry", EntryJson(words.back(), entries[0])}});
}

absl::Status StatRoute(Request& request) { return ReplyWithEntry(request, "stat", {"path"}); }
absl::Status MakeDirRoute(Request& request) { return ReplyWithEntry(request, "mkdir", {"path"}); }
absl::Status MoveRoute(Request& request) {
  return ReplyWithEntry(request, "move", {"source", "destination"});
}

absl::Status ListDirRoute(Request& request) {
  const Json call = TRY_STATUS(ReadCall(request));
  const Files files = TRY_STATUS(Files::Of(request));
  const std::string path = files.Absolute(call.value("path", ""));
  const std::vector<FileEntry> entries = TRY_STATUS(DescribeFiles(
      files.address, {{"list", path, Cat(std::max(call.value("depth", 1), 1))}, files.user}));
  // In pieces, since each entry repeats the path, which may be long.
  constexpr size_t kPiece = 65536;
  TRY_STATUS(request.http.Begin(200, "application/json"));
  std::string text = R"({"entries":[)";
  const char* comma = "";
  for (const FileEntry& entry : entries) {
    if (entry.path().empty()) continue;
    text += Cat(std::exchange(comma, ","), JsonText(EntryJson(path, entry)));
    if (text.size() > kPiece) TRY_STATUS(request.http.Send(std::exchange(text, {})));
  }
  TRY_STATUS(request.http.Send(text + "]}"));
  return request.http.End();
}

absl::Status RemoveRoute(Request& request) {
  const std::string path = TRY_STATUS(ReadCall(request)).at("path");
  const Files files = TRY_STATUS(Files::Of(request));
  TRY_STATUS(
      TRY_STATUS(HelperJob::Start(files.address, {{"remove", files.Absolute(path)}, files.user}))
          ->Finish());
  return request.Reply(200, Json::object());
}

absl::Status RelayChanges(const Request& request, const Json& call, Stream& stream) {
  const Files files = TRY_STATUS(Files::Of(request));
  const auto job = TRY_STATUS(
      HelperJob::Start(files.address, {{"watch", files.Absolute(call.value("path", "")),
                                        call.value("recursive", false) ? "recursive" : "flat"},
                                       files.user,
                                       false,
                                       true}));
  transfer::EntryReader reader([&, output = job->Output()]() -> absl::StatusOr<std::string_view> {
    TRY_STATUS(stream.Await(job->fd(), {{"keepalive", Json::object()}}));
    return output();
  });
  TRY_STATUS(reader.Next());
  TRY_STATUS(stream.Send({{"start", Json::object()}}));
  while (const std::optional<FileEntry> entry = TRY_STATUS(reader.Next())) {
    TRY_STATUS(stream.Send({{"filesystem",
                             {{"name", entry->path()},
                              {"type", "EVENT_TYPE_" + FileEntry::Event_Name(entry->event())}}}}));
  }
  return absl::OkStatus();
}

absl::Status WatchRoute(Request& request) {
  const Json call = TRY_STATUS(ReadCall(request));
  Stream stream(request);
  return stream.End(RelayChanges(request, call, stream));
}

absl::Status DownloadRoute(Request& request) {
  const Files files = TRY_STATUS(Files::Of(request));
  const auto job = TRY_STATUS(HelperJob::Start(
      files.address, {{"read", files.Absolute(request.http.Parameter("path"))}, files.user}));
  transfer::EntryReader reader(job->Output());
  const uint64_t size = TRY_STATUS(reader.Next()).value_or(FileEntry()).size();
  TRY_STATUS(request.http.Begin(200, "application/octet-stream", size));
  TRY_STATUS(transfer::Copy(reader.Content(size),
                            [&](std::string_view piece) { return request.http.Send(piece); }));
  return request.http.End();
}

absl::StatusOr<Json> WriteOne(const Files& files, const std::string& given,
                              const transfer::Source& content) {
  if (given.empty()) return absl::InvalidArgumentError("the file has no path");
  const std::string path = files.Absolute(given);
  const auto job = TRY_STATUS(HelperJob::Start(files.address, {{"write", path}, files.user, true}));
  TRY_STATUS(transfer::Copy(content, job->Input()));
  TRY_STATUS(job->Finish());
  return Json{{"name", path.substr(path.rfind('/') + 1)}, {"type", "file"}, {"path", path}};
}

absl::Status UploadRoute(Request& request) {
  const Files files = TRY_STATUS(Files::Of(request));
  if (!request.http.head().Header("content-encoding").empty()) {
    return absl::InvalidArgumentError("compressed uploads are not supported");
  }
  const std::string path = request.http.Parameter("path");
  const std::string type = request.http.head().Header("content-type");
  const transfer::Source body = TRY_STATUS(request.http.Body(request.settings.max_body));
  if (!type.starts_with("multipart/"))
    return request.Reply(200, Json::array({TRY_STATUS(WriteOne(files, path, body))}));
  Json written = Json::array();
  MultipartReader parts = TRY_STATUS(MultipartReader::Open(type, body));
  while (const std::optional<std::string> name = TRY_STATUS(parts.Next())) {
    written.push_back(TRY_STATUS(WriteOne(files, path.empty() ? *name : path, parts.Content())));
  }
  return request.Reply(200, written);
}

constexpr auto kFileRoutes = std::to_array<Route>({
    {"GET", "/files", DownloadRoute},
    {"POST", "/files", UploadRoute},
    {"POST", "/filesystem.Filesystem/Stat", StatRoute},
    {"POST", "/filesystem.Filesystem/MakeDir", MakeDirRoute},
    {"POST", "/filesystem.Filesystem/Move", MoveRoute},
    {"POST", "/filesystem.Filesystem/ListDir", ListDirRoute},
    {"POST", "/filesystem.Filesystem/Remove", RemoveRoute},
    {"POST", "/filesystem.Filesystem/WatchDir", WatchRoute},
});

}  // namespace

std::span<const Route> FileRoutes() { return kFileRoutes; }

}  // namespace picket::server
