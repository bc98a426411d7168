#include "cli/list.h"

#include <fcntl.h>

#include <optional>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/time/time.h"
#include "base/log.h"
#include "base/status.h"
#include "base/strings.h"
#include "cli/json.h"
#include "sandbox/lifecycle.h"
#include "sandbox/resident/link.h"

namespace picket::cli {
namespace {

constexpr size_t kCommandWidth = 40;
constexpr size_t kMaxMessages = size_t{1} << 20;
constexpr std::chrono::seconds kStatusPatience(2);

struct Entry {
  std::string name;
  std::string state;
  std::optional<sandbox::Metadata> metadata;
  std::optional<size_t> changes;
  std::string error;                      // Why one of the two above is missing.
  std::optional<wire::Reply::Status> up;  // If it stays up.
};

// Nothing if the sandbox has just gone.
std::optional<Entry> Describe(const sandbox::Store& store, const std::string& name) {
  Entry entry{.name = name, .state = "running"};
  const absl::StatusOr<sandbox::StoredSandbox> found = store.Find(name, sandbox::Lock::kShared);
  if (absl::IsNotFound(found.status())) return std::nullopt;
  if (absl::IsUnavailable(found.status())) {
    if (auto metadata = store.ReadMetadata(name); metadata.ok()) entry.metadata = *metadata;
    const auto asked = sandbox::Ask({store.path(), name}, &wire::Call::set_status, kStatusPatience);
    if (asked.ok()) entry.up = asked->reply().status();
    if (entry.up && entry.up->paused()) entry.state = "paused";
    return entry;
  }
  if (!found.ok()) {
    return Entry{.name = name, .state = "unreadable", .error = Cat(found.status().message())};
  }
  entry.state = "stopped";
  entry.metadata = found->metadata();
  const absl::StatusOr<size_t> changes = sandbox::CountChanges(*found);
  if (changes.ok()) entry.changes = *changes;
  entry.error = Cat(changes.status().message());
  return entry;
}

std::string InUtc(int64_t seconds) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", absl::FromUnixSeconds(seconds),
                          absl::UTCTimeZone());
}

Json ToJson(const Entry& entry) {
  Json object = {{"name", entry.name}, {"state", entry.state}, {"changes", nullptr},
                 {"created", nullptr}, {"workspace", nullptr}, {"rootfs", nullptr},
                 {"command", nullptr}, {"error", nullptr}};
  if (entry.changes) object["changes"] = *entry.changes;
  if (!entry.error.empty()) object["error"] = entry.error;
  if (!entry.metadata) return object;
  object["created"] = InUtc(entry.metadata->created);
  object["workspace"] = entry.metadata->workspace;
  if (!entry.metadata->rootfs.empty()) object["rootfs"] = entry.metadata->rootfs;
  object["command"] = entry.metadata->command;
  return object;
}

std::string Abridged(std::string text) {
  if (text.size() <= kCommandWidth) return text;
  size_t end = kCommandWidth - 3;
  while (end > 0 && (text[end] & 0xc0) == 0x80) --end;  // Not inside a character.
  return text.substr(0, end) + "...";
}

Row ToRow(const Entry& entry) {
  Row row = {entry.name, entry.state, entry.changes ? Cat(*entry.changes) : "-"};
  if (!entry.metadata) return row;
  row.push_back(absl::FormatTime("%Y-%m-%d %H:%M", absl::FromUnixSeconds(entry.metadata->created),
                                 absl::LocalTimeZone()));
  row.push_back(entry.metadata->workspace);
  row.push_back(Abridged(absl::StrJoin(entry.metadata->command, " ")));
  return row;
}

Json InDetail(const sandbox::Store& store, const Entry& entry) {
  const sandbox::Metadata metadata = entry.metadata.value_or(sandbox::Metadata());
  const wire::Reply::Status up = entry.up.value_or(wire::Reply::Status());
  const auto or_null = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
  Json object = ToJson(entry);
  object["mode"] =
      or_null(metadata.setup.workspace.empty() ? "" : Cat(NameOf(metadata.setup.mode)));
  object["policy"] = or_null(metadata.setup.policy_file);
  object["uplink"] = metadata.setup.uplink.name();
  object["interface"] = or_null(metadata.setup.uplink.interface);
  object["profile"] = entry.metadata ? Json(NameOf(metadata.setup.profile)) : Json();
  object["snapshot"] = or_null(metadata.snapshot.substr(metadata.snapshot.rfind('/') + 1));
  object["secrets"] = metadata.secrets;
  object["monitor"] = entry.up ? Json(up.monitor()) : Json();
  object["expires"] = up.expires() != 0 ? Json(InUtc(up.expires())) : Json();
  object["commands"] = Json::array();
  for (const wire::Reply::Status::Command& command : up.commands()) {
    const auto& words = command.request().arguments();
    object["commands"].push_back(
        {{"pid", command.pid()}, {"arguments", std::vector(words.begin(), words.end())}});
  }
  const Result<std::string> said = ReadFileAt(
      AT_FDCWD, Cat(sandbox::Store::SandboxesPath(store.path()), "/", entry.name, "/messages"),
      kMaxMessages);
  object["messages"] =
      std::vector<std::string>(absl::StrSplit(said.ok() ? *said : "", '\n', absl::SkipEmpty()));
  return object;
}

std::string AsWords(const Json& value) {
  if (value.is_string()) return value;
  if (value.is_primitive()) return value.dump();
  std::string words;
  for (const Json& item : value) words += Cat(words.empty() ? "" : " ", AsWords(item));
  return words;
}

}  // namespace

absl::StatusOr<int> Execute(const ShowOptions& options) {
  const sandbox::Store store = TRY_STATUS(sandbox::Store::Open());
  const std::optional<Entry> entry = Describe(store, options.name);
  if (!entry || !sandbox::ValidateName(options.name).ok()) {
    return absl::NotFoundError(
        Cat("there is no sandbox named ", options.name, "; `picket ls` lists them"));
  }
  const Json object = InDetail(store, *entry);
  std::vector<Row> rows;
  for (const auto& [key, value] : object.items()) {
    const bool line_each = key == "commands" || key == "messages";
    for (const Json& line : line_each ? value : Json::array({value})) {
      if (!line.empty()) rows.push_back({key, AsWords(line)});
    }
  }
  TRY_STATUS(options.json ? PrintJson(object) : Print(FormatTable(std::move(rows))));
  return 0;
}

absl::StatusOr<int> Execute(const ListOptions& options) {
  const sandbox::Store store = TRY_STATUS(sandbox::Store::Open());
  sandbox::SettleAbandoned(store);
  Json objects = Json::array();
  std::vector<Row> rows = {{"NAME", "STATE", "CHANGES", "CREATED", "WORKSPACE", "COMMAND"}};
  for (const std::string& name : TRY_STATUS(store.Names())) {
    const std::optional<Entry> entry = Describe(store, name);
    if (!entry) continue;
    objects.push_back(ToJson(*entry));
    rows.push_back(ToRow(*entry));
    if (!options.json && !entry->error.empty()) LogWarning(Cat(name, ": ", entry->error));
  }
  TRY_STATUS(options.json ? PrintJson(objects) : Print(FormatTable(std::move(rows))));
  return 0;
}

}  // namespace picket::cli
