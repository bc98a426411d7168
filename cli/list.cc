#include "cli/list.h"

#include <optional>

#include "absl/strings/str_join.h"
#include "absl/time/time.h"
#include "base/log.h"
#include "base/status.h"
#include "base/strings.h"
#include "cli/json.h"
#include "sandbox/lifecycle.h"

namespace picket::cli {
namespace {

constexpr size_t kCommandWidth = 40;

struct Entry {
  std::string name;
  std::string state;
  std::optional<sandbox::Metadata> metadata;
  std::optional<size_t> changes;
  std::string error;  // Why one of the two above is missing.
};

// Nothing if the sandbox has just gone.
std::optional<Entry> Describe(const sandbox::Store& store, const std::string& name) {
  Entry entry{.name = name, .state = "running"};
  const absl::StatusOr<sandbox::StoredSandbox> found = store.Find(name, sandbox::Lock::kShared);
  if (absl::IsNotFound(found.status())) return std::nullopt;
  if (absl::IsUnavailable(found.status())) {
    if (auto metadata = store.ReadMetadata(name); metadata.ok()) entry.metadata = *metadata;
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

std::string Created(const sandbox::Metadata& metadata, const char* format, absl::TimeZone zone) {
  return absl::FormatTime(format, absl::FromUnixSeconds(metadata.created), zone);
}

Json ToJson(const Entry& entry) {
  Json object = {{"name", entry.name}, {"state", entry.state}, {"changes", nullptr},
                 {"created", nullptr}, {"workspace", nullptr}, {"rootfs", nullptr},
                 {"command", nullptr}, {"error", nullptr}};
  if (entry.changes) object["changes"] = *entry.changes;
  if (!entry.error.empty()) object["error"] = entry.error;
  if (!entry.metadata) return object;
  object["created"] = Created(*entry.metadata, "%Y-%m-%dT%H:%M:%SZ", absl::UTCTimeZone());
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
  row.push_back(Created(*entry.metadata, "%Y-%m-%d %H:%M", absl::LocalTimeZone()));
  row.push_back(entry.metadata->workspace);
  row.push_back(Abridged(absl::StrJoin(entry.metadata->command, " ")));
  return row;
}

}  // namespace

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
