#include "sandbox/cgroup/service_manager.h"

#include <dlfcn.h>
#include <systemd/sd-bus.h>

#include <chrono>
#include <cstdlib>
#include <optional>

#include "absl/functional/function_ref.h"
#include "base/status.h"
#include "base/strings.h"

namespace picket::sandbox {
namespace {

using namespace std::chrono_literals;

constexpr const char* kService = "org.freedesktop.systemd1";
constexpr const char* kObject = "/org/freedesktop/systemd1";
constexpr const char* kInterface = "org.freedesktop.systemd1.Manager";
constexpr std::chrono::microseconds kBusPatience = 60s;

void* Library() {
  static void* const kHandle = dlopen("libsystemd.so.0", RTLD_NOW | RTLD_LOCAL);
  return kHandle;
}

// Each has been in libsystemd since version 237, and Connect has checked for the newest.
#define SD_BUS(name) reinterpret_cast<decltype(&sd_bus_##name)>(dlsym(Library(), "sd_bus_" #name))

struct Release {
  void operator()(sd_bus_message* message) const { SD_BUS(message_unref)(message); }
  void operator()(sd_bus_slot* slot) const { SD_BUS(slot_unref)(slot); }
};
using BusMessage = std::unique_ptr<sd_bus_message, Release>;
using Fill = absl::FunctionRef<Result<>(sd_bus_message*)>;

Result<> Done(int result) {
  if (result < 0) return Errno{-result};
  return Ok{};
}

absl::Status Failure(int result, sd_bus_error& error, std::string_view what) {
  const std::string name = error.name != nullptr ? error.name : "";
  const std::string text = Cat(what, ": ", error.message != nullptr ? error.message : name);
  SD_BUS(error_free)(&error);
  if (name.empty()) return ErrnoStatus(Errno{-result}, what);
  if (name.ends_with(".UnitExists")) return absl::AlreadyExistsError(text);
  if (name.ends_with(".NoSuchUnit")) return absl::NotFoundError(text);
  return absl::FailedPreconditionError(text);
}

template <typename T>
Result<> AppendArray(sd_bus_message* message, char type, const std::vector<T>& items) {
  TRY(Done(SD_BUS(message_open_container)(message, 'v', std::string{'a', type}.c_str())));
  TRY(Done(SD_BUS(message_append_array)(message, type, items.data(), items.size() * sizeof(T))));
  return Done(SD_BUS(message_close_container)(message));
}

Result<> AppendValue(sd_bus_message* message, const UnitProperty& value) {
  const auto append = SD_BUS(message_append);
  if (const auto* flag = std::get_if<bool>(&value)) return Done(append(message, "v", "b", *flag));
  if (const auto* count = std::get_if<uint64_t>(&value)) {
    return Done(append(message, "v", "t", *count));
  }
  if (const auto* text = std::get_if<std::string>(&value)) {
    return Done(append(message, "v", "s", text->c_str()));
  }
  if (const auto* bytes = std::get_if<std::vector<uint8_t>>(&value)) {
    return AppendArray(message, 'y', *bytes);
  }
  return AppendArray(message, 'u', std::get<std::vector<uint32_t>>(value));
}

Result<> AppendProperties(sd_bus_message* message, const UnitProperties& properties) {
  TRY(Done(SD_BUS(message_open_container)(message, 'a', "(sv)")));
  for (const auto& [name, value] : properties) {
    TRY(Done(SD_BUS(message_open_container)(message, 'r', "sv")));
    TRY(Done(SD_BUS(message_append)(message, "s", name.c_str())));
    TRY(AppendValue(message, value));
    TRY(Done(SD_BUS(message_close_container)(message)));
  }
  return Done(SD_BUS(message_close_container)(message));
}

absl::StatusOr<BusMessage> Call(sd_bus* bus, const char* method, std::string_view what, Fill fill) {
  sd_bus_message* made = nullptr;
  TRY_STATUS(Explain(
      Done(SD_BUS(message_new_method_call)(bus, &made, kService, kObject, kInterface, method)),
      what));
  const BusMessage request(made);
  TRY_STATUS(Explain(fill(request.get()), what));
  sd_bus_error error{};
  sd_bus_message* reply = nullptr;
  const int result = SD_BUS(call)(bus, request.get(), kBusPatience.count(), &error, &reply);
  if (result < 0) return Failure(result, error, what);
  return BusMessage(reply);
}

struct Job {
  std::string path;
  std::optional<std::string> result;
};

int OnJobRemoved(sd_bus_message* message, void* awaited, sd_bus_error* /*error*/) {
  Job& job = *static_cast<Job*>(awaited);
  uint32_t id = 0;
  const char* path = nullptr;
  const char* unit = nullptr;
  const char* result = nullptr;
  if (SD_BUS(message_read)(message, "uoss", &id, &path, &unit, &result) > 0 && path == job.path) {
    job.result = result;
  }
  return 0;
}

Result<> AwaitJob(sd_bus* bus, const Job& job) {
  const auto deadline = std::chrono::steady_clock::now() + kBusPatience;
  while (!job.result) {
    if (std::chrono::steady_clock::now() > deadline) return Errno{ETIMEDOUT};
    const int processed = SD_BUS(process)(bus, nullptr);
    TRY(Done(processed));
    if (processed == 0) Done(SD_BUS(wait)(bus, 1'000'000)).IgnoreError();
  }
  return Ok{};
}

// Signals that come before the reply stay queued until AwaitJob, which knows the job by then.
absl::Status RunJob(sd_bus* bus, const char* method, std::string_view what, Fill fill) {
  Job job;
  sd_bus_slot* made = nullptr;
  TRY_STATUS(Explain(Done(SD_BUS(match_signal)(bus, &made, nullptr, kObject, kInterface,
                                               "JobRemoved", OnJobRemoved, &job)),
                     what));
  const std::unique_ptr<sd_bus_slot, Release> match(made);
  const BusMessage reply = TRY_STATUS(Call(bus, method, what, fill));
  const char* path = nullptr;
  TRY_STATUS(Explain(Done(SD_BUS(message_read)(reply.get(), "o", &path)), what));
  job.path = path;
  TRY_STATUS(Explain(AwaitJob(bus, job), what));
  if (job.result == "done") return absl::OkStatus();
  return absl::FailedPreconditionError(Cat(what, ": its job ended as '", *job.result, "'"));
}

// Root can do without the bus, as early in boot or on a host that has none.
Result<> OpenPrivate(sd_bus*& bus) {
  TRY(Done(SD_BUS(new)(&bus)));
  TRY(Done(SD_BUS(set_address)(bus, "unix:path=/run/systemd/private")));
  return Done(SD_BUS(start)(bus));
}

}  // namespace

absl::StatusOr<ServiceManager> ServiceManager::Connect(bool user) {
  if (Library() == nullptr || SD_BUS(match_signal) == nullptr) {
    return absl::FailedPreconditionError("cannot load libsystemd.so.0, which talks to systemd");
  }
  sd_bus* opened = nullptr;
  Result<> connected = Done(user ? SD_BUS(open_user)(&opened) : SD_BUS(open_system)(&opened));
  if (!connected.ok() && !user) connected = OpenPrivate(opened);
  Bus bus(opened, SD_BUS(flush_close_unref));
  TRY_STATUS(Explain(connected, user ? "cannot reach this user's systemd at $XDG_RUNTIME_DIR/bus"
                                     : "cannot reach systemd"));
  return ServiceManager(std::move(bus));
}

absl::StatusOr<std::string> ServiceManager::RootCgroup() {
  sd_bus_error error{};
  char* text = nullptr;
  const int result = SD_BUS(get_property_string)(bus_.get(), kService, kObject, kInterface,
                                                 "ControlGroup", &error, &text);
  if (result < 0) return Failure(result, error, "cannot reach systemd");
  const std::string cgroup = text;
  free(text);
  return cgroup == "/" ? "" : cgroup;
}

absl::Status ServiceManager::StartTransient(const std::string& unit,
                                            const UnitProperties& properties) {
  return RunJob(bus_.get(), "StartTransientUnit", "systemd cannot start " + unit,
                [&](sd_bus_message* message) -> Result<> {
                  TRY(Done(SD_BUS(message_append)(message, "ss", unit.c_str(), "fail")));
                  TRY(AppendProperties(message, properties));
                  return Done(SD_BUS(message_append)(message, "a(sa(sv))", 0));
                });
}

absl::Status ServiceManager::Stop(const std::string& unit) {
  return RunJob(bus_.get(), "StopUnit", "systemd cannot stop " + unit,
                [&](sd_bus_message* message) {
                  return Done(SD_BUS(message_append)(message, "ss", unit.c_str(), "replace"));
                });
}

absl::Status ServiceManager::SetProperties(const std::string& unit,
                                           const UnitProperties& properties) {
  const auto fill = [&](sd_bus_message* message) -> Result<> {
    TRY(Done(SD_BUS(message_append)(message, "sb", unit.c_str(), /*runtime=*/1)));
    return AppendProperties(message, properties);
  };
  return Call(bus_.get(), "SetUnitProperties", "systemd cannot change " + unit, fill).status();
}

}  // namespace picket::sandbox
