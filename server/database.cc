#include "server/database.h"

#include <sqlite3.h>

#include <cstring>

#include "absl/strings/escaping.h"
#include "base/status.h"
#include "base/strings.h"
#include "server/tokens.h"

namespace picket::server {
namespace {

constexpr int64_t kSchemaVersion = 1;
constexpr int kBusyMilliseconds = 10'000;

// A commit outlasts our own end at once, and a power cut after the next checkpoint.
constexpr auto kSchema = std::to_array<const char*>({
    "PRAGMA journal_mode = WAL",
    "PRAGMA synchronous = NORMAL",
    "PRAGMA secure_delete = ON",
    "CREATE TABLE IF NOT EXISTS server (one INTEGER PRIMARY KEY, secret TEXT, serial INTEGER)",
    "CREATE TABLE IF NOT EXISTS keys (hash TEXT PRIMARY KEY, tenant TEXT)",
    R"(CREATE TABLE IF NOT EXISTS sandboxes (id TEXT PRIMARY KEY, tenant TEXT, template TEXT,
       snapshot TEXT, metadata TEXT, environment TEXT, denied_hosts TEXT, serial INTEGER,
       started INTEGER, ends INTEGER, ends_at_latest INTEGER, paused INTEGER,
       pauses_at_end INTEGER, has_network INTEGER, has_public_ports INTEGER))",
});

int64_t IntegerOf(const std::string& text) { return strtoll(text.c_str(), nullptr, 10); }

std::string HashOfKey(const std::string& key) { return absl::BytesToHexString(Sha256(key)); }

}  // namespace

absl::StatusOr<std::vector<Database::Row>> Database::Run(const char* statement, const Row& values) {
  const std::lock_guard lock(mu_);
  sqlite3_stmt* prepared = nullptr;
  int result = sqlite3_prepare_v2(db_.get(), statement, -1, &prepared, nullptr);
  const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> owner(prepared, sqlite3_finalize);
  for (int i = 0; result == SQLITE_OK && i < std::ssize(values); ++i) {
    result = sqlite3_bind_text(prepared, i + 1, values[i].c_str(), -1, SQLITE_STATIC);
  }
  std::vector<Row> rows;
  while ((result == SQLITE_OK || result == SQLITE_ROW) &&
         (result = sqlite3_step(prepared)) == SQLITE_ROW) {
    Row& row = rows.emplace_back();
    for (int i = 0; i < sqlite3_column_count(prepared); ++i) {
      const auto* text = reinterpret_cast<const char*>(sqlite3_column_text(prepared, i));
      row.emplace_back(text == nullptr ? "" : text);
    }
  }
  if (result == SQLITE_DONE) return rows;
  return absl::InternalError(
      Cat("cannot use the database ", path_, ": ",
          result == SQLITE_FULL ? strerrordesc_np(ENOSPC) : sqlite3_errmsg(db_.get())));
}

absl::Status Database::Open(const std::string& path) {
  sqlite3* opened = nullptr;
  sqlite3_open(path.c_str(), &opened);  // A failure shows at the first statement.
  db_.reset(opened, sqlite3_close);
  path_ = path;
  sqlite3_busy_timeout(opened, kBusyMilliseconds);
  const int64_t version = IntegerOf(TRY_STATUS(Run("PRAGMA user_version")).at(0).at(0));
  if (version > kSchemaVersion) {
    return absl::FailedPreconditionError(
        Cat(path, " is in format ", version, ", which needs a newer Picket"));
  }
  for (const char* statement : kSchema) TRY_STATUS(Run(statement));
  if (version == 0) {
    TRY_STATUS(Run("INSERT OR IGNORE INTO server VALUES (1, ?, 0)", {RandomWord(52)}));
    TRY_STATUS(Run(Cat("PRAGMA user_version = ", kSchemaVersion).c_str()));
  }
  secret_ = TRY_STATUS(Run("SELECT secret FROM server")).at(0).at(0);
  return absl::OkStatus();
}

absl::StatusOr<std::string> Database::AddKey(const std::string& tenant) {
  // In E2B's form, which some of its clients check.
  std::string key = "e2b_" + HashOfKey(RandomWord(52)).substr(0, 40);
  TRY_STATUS(Run("INSERT INTO keys VALUES (?, ?)", {HashOfKey(key), tenant}));
  return key;
}

absl::Status Database::DropKeys(const std::string& tenant) {
  return Run("DELETE FROM keys WHERE tenant = ?", {tenant}).status();
}

absl::StatusOr<bool> Database::HasKeys(const std::string& tenant) {
  return !TRY_STATUS(Run("SELECT 1 FROM keys WHERE tenant = ?", {tenant})).empty();
}

absl::StatusOr<std::string> Database::TenantOfKey(const std::string& key) {
  const std::vector<Row> rows =
      TRY_STATUS(Run("SELECT tenant FROM keys WHERE hash = ?", {HashOfKey(key)}));
  return rows.empty() ? "" : rows[0][0];
}

absl::StatusOr<int64_t> Database::NextSerial() {
  return IntegerOf(
      TRY_STATUS(Run("UPDATE server SET serial = serial + 1 RETURNING serial")).at(0).at(0));
}

absl::StatusOr<std::vector<SandboxRecord>> Database::Sandboxes() {
  std::vector<SandboxRecord> records;
  for (const Row& row : TRY_STATUS(Run("SELECT * FROM sandboxes"))) {
    records.push_back({row[0], row[1], row[2], row[3], row[4], row[5], row[6], IntegerOf(row[7]),
                       IntegerOf(row[8]), IntegerOf(row[9]), IntegerOf(row[10]), row[11] == "1",
                       row[12] == "1", row[13] == "1", row[14] == "1"});
  }
  return records;
}

absl::Status Database::Put(const SandboxRecord& record) {
  const auto flag = [](bool value) { return value ? "1" : "0"; };
  return Run("INSERT OR REPLACE INTO sandboxes VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)",
             {record.id, record.tenant, record.template_id, record.from, record.metadata,
              record.environment, record.denied_hosts, Cat(record.serial), Cat(record.started),
              Cat(record.ends), Cat(record.ends_at_latest), flag(record.paused),
              flag(record.pauses_at_end), flag(record.has_network), flag(record.has_public_ports)})
      .status();
}

absl::Status Database::Erase(const std::string& id) {
  return Run("DELETE FROM sandboxes WHERE id = ?", {id}).status();
}

}  // namespace picket::server
