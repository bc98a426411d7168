// picket-server LISTEN CONFIG NEW_KEY DROP_KEYS, any of which may be empty. `picket serve` becomes
// it.

#include <fcntl.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "base/exit_status.h"
#include "base/log.h"
#include "base/status.h"
#include "base/strings.h"
#include "base/within.h"
#include "sandbox/id_maps.h"
#include "sandbox/state_directory.h"
#include "server/http/listener.h"
#include "server/router.h"

extern "C" const char picket_openapi[];  // NOLINT

namespace picket::server {
namespace {

constexpr const char* kUsualAddress = "127.0.0.1:8280";
constexpr std::chrono::milliseconds kSweepInterval(500);
// Guests inherit it.
constexpr rlim_t kDescriptors = 65536;
constexpr const char* kWithoutRoot =
    "without root, sandboxes cannot have host users, cgroups and disks of their own";

absl::Status PrintLine(const std::string& text) {
  return Explain(WriteAll(STDOUT_FILENO, text + '\n'), "cannot write to standard output").status();
}

absl::StatusOr<std::string> PrepareFolder(const sandbox::Store& store) {
  if (IsWithin(store.path(), "/usr") || IsWithin(store.path(), "/opt")) {
    return absl::FailedPreconditionError(Cat(
        "the state folder ", store.path(),
        " lies among the programs that every sandbox is shown; set PICKET_STATE_DIR to another"));
  }
  std::string folder = store.path() + "/server";
  const Result<> made = Succeeded(mkdir(folder.c_str(), S_IRWXU));
  if (!made.Is(EEXIST)) TRY_STATUS(Explain(made, "cannot make " + folder));
  TRY_STATUS(sandbox::CheckPrivate(folder));
  return folder;
}

absl::Status ChangeKeys(const Settings& settings, Database& database, const std::string& add,
                        const std::string& drop) {
  if (!drop.empty() && !settings.tenants.contains(drop) && !TRY_STATUS(database.HasKeys(drop))) {
    return absl::NotFoundError(Cat("there is no tenant named ", drop));
  }
  if (!add.empty() && !settings.tenants.contains(add)) {
    return absl::NotFoundError(
        Cat("there is no tenant named ", add, "; give the --config that lists it"));
  }
  if (!drop.empty()) TRY_STATUS(database.DropKeys(drop));
  return add.empty() ? absl::OkStatus() : PrintLine(TRY_STATUS(database.AddKey(add)));
}

absl::Status SeeToKeys(const Settings& settings, Database& database, bool configured) {
  for (const auto& [name, tenant] : settings.tenants) {
    if (TRY_STATUS(database.HasKeys(name))) continue;
    if (configured) {
      LogWarning(Cat("the tenant ", name, " has no key; make one with --new-key ", name));
    } else {
      LogInfo("this API key is shown only once; `picket serve --new-key default` makes another");
      TRY_STATUS(PrintLine("E2B_API_KEY=" + TRY_STATUS(database.AddKey(name))));
    }
  }
  return absl::OkStatus();
}

void PrepareProcess() {
  signal(SIGPIPE, SIG_IGN);
  // All that matters is stored, and the sandboxes go on without us.
  for (const int number : {SIGINT, SIGTERM}) signal(number, [](int) { _exit(0); });
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = std::max(files.rlim_cur, std::min(files.rlim_max, kDescriptors));
  setrlimit(RLIMIT_NOFILE, &files);
}

absl::Status Main(const std::vector<std::string>& words) {
  if (words.size() != 5)
    return absl::InvalidArgumentError("picket-server is started by `picket serve`, not by hand");
  const bool privileged = TRY_STATUS(sandbox::CurrentIdMaps()).privileged;
  Settings settings = TRY_STATUS(ReadSettings(words[2], privileged));
  if (!privileged && settings.tenants.size() > 1) {
    return absl::FailedPreconditionError(
        Cat(words[2], " lists ", settings.tenants.size(),
            " tenants, but only one can be served: ", kWithoutRoot));
  }
  const sandbox::Store store = TRY_STATUS(sandbox::Store::Open());
  const std::string folder = TRY_STATUS(PrepareFolder(store));
  Database database;
  TRY_STATUS(database.Open(folder + "/server.db"));
  if (!words[3].empty() || !words[4].empty())
    return ChangeKeys(settings, database, words[3], words[4]);

  // A lock of the process's, which no child shares.
  const OwnedFd lock =
      TRY_STATUS(Explain(OpenAt(AT_FDCWD, folder + "/lock", O_RDWR | O_CREAT, 0600), folder));
  if (lockf(lock.get(), F_TLOCK, 0) != 0)
    return absl::FailedPreconditionError("another server is using " + folder);
  PrepareProcess();
  Fleet fleet(settings, database, privileged);
  TRY_STATUS(fleet.Open(folder, store));
  const bool secure = !settings.certificate_file.empty();
  Listener listener;
  TRY_STATUS(listener.Listen(
      words[1].empty() ? kUsualAddress : words[1],
      secure ? TRY_STATUS(LoadTls(settings.certificate_file, settings.key_file)) : nullptr));
  if (settings.domain.empty()) settings.domain = Cat("localhost:", listener.port());
  if (!privileged) LogInfo(Cat("serving one tenant only: ", kWithoutRoot));
  if (!secure && !listener.is_loopback())
    LogWarning("without `tls`, keys cross the network in the clear");
  TRY_STATUS(SeeToKeys(settings, database, !words[2].empty()));
  const std::string url = Cat(secure ? "https://" : "http://", listener.address());
  TRY_STATUS(PrintLine(Cat("E2B_API_URL=", url, "\nE2B_SANDBOX_URL=", url)));

  for (const auto& named : settings.tenants) {
    std::thread([&fleet, tenant = fleet.FindTenant(named.first)] {
      for (;; std::this_thread::sleep_for(kSweepInterval)) fleet.Sweep(*tenant);
    }).detach();
  }
  Router router(settings, database, fleet, picket_openapi);
  listener.Serve(settings.client_timeout, std::bind_front(&Router::Serve, &router));
}

}  // namespace
}  // namespace picket::server

int main(int argc, char** argv) {
  const absl::Status status = picket::server::Main({argv, argv + argc});
  if (status.ok()) return 0;
  picket::LogError(picket::Cat(status.message()));
  return picket::kExitFailed;
}
