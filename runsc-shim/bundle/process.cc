// OCI's `process`.

#include <algorithm>
#include <array>
#include <set>

#include "base/status.h"
#include "base/strings.h"
#include "runsc-shim/bundle/sections.h"

namespace picket::oci {
namespace {

// Each at its number.
constexpr auto kCapabilities = std::to_array<std::string_view>({"CAP_CHOWN",
                                                                "CAP_DAC_OVERRIDE",
                                                                "CAP_DAC_READ_SEARCH",
                                                                "CAP_FOWNER",
                                                                "CAP_FSETID",
                                                                "CAP_KILL",
                                                                "CAP_SETGID",
                                                                "CAP_SETUID",
                                                                "CAP_SETPCAP",
                                                                "CAP_LINUX_IMMUTABLE",
                                                                "CAP_NET_BIND_SERVICE",
                                                                "CAP_NET_BROADCAST",
                                                                "CAP_NET_ADMIN",
                                                                "CAP_NET_RAW",
                                                                "CAP_IPC_LOCK",
                                                                "CAP_IPC_OWNER",
                                                                "CAP_SYS_MODULE",
                                                                "CAP_SYS_RAWIO",
                                                                "CAP_SYS_CHROOT",
                                                                "CAP_SYS_PTRACE",
                                                                "CAP_SYS_PACCT",
                                                                "CAP_SYS_ADMIN",
                                                                "CAP_SYS_BOOT",
                                                                "CAP_SYS_NICE",
                                                                "CAP_SYS_RESOURCE",
                                                                "CAP_SYS_TIME",
                                                                "CAP_SYS_TTY_CONFIG",
                                                                "CAP_MKNOD",
                                                                "CAP_LEASE",
                                                                "CAP_AUDIT_WRITE",
                                                                "CAP_AUDIT_CONTROL",
                                                                "CAP_SETFCAP",
                                                                "CAP_MAC_OVERRIDE",
                                                                "CAP_MAC_ADMIN",
                                                                "CAP_SYSLOG",
                                                                "CAP_WAKE_ALARM",
                                                                "CAP_BLOCK_SUSPEND",
                                                                "CAP_AUDIT_READ",
                                                                "CAP_PERFMON",
                                                                "CAP_BPF",
                                                                "CAP_CHECKPOINT_RESTORE"});

constexpr auto kLimits = std::to_array<std::string_view>(
    {"RLIMIT_CPU", "RLIMIT_FSIZE", "RLIMIT_DATA", "RLIMIT_STACK", "RLIMIT_CORE", "RLIMIT_RSS",
     "RLIMIT_NPROC", "RLIMIT_NOFILE", "RLIMIT_MEMLOCK", "RLIMIT_AS", "RLIMIT_LOCKS",
     "RLIMIT_SIGPENDING", "RLIMIT_MSGQUEUE", "RLIMIT_NICE", "RLIMIT_RTPRIO", "RLIMIT_RTTIME"});

// What the engines ask for when nobody has chosen. These keep a container from the host's /proc,
// /sys and mounts, which a guest cannot name.
constexpr auto kStockAppArmorProfiles = std::to_array<std::string_view>(
    {"", "unconfined", "docker-default", "cri-containerd.apparmor.d", "nerdctl-default",
     "crio-default"});

template <size_t kSize>
std::optional<int> IndexOf(const std::array<std::string_view, kSize>& names,
                           std::string_view name) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) return std::nullopt;
  return static_cast<int>(found - names.begin());
}

uint64_t ReadCapabilitySet(const Field& list) {
  uint64_t set = 0;
  for (const Field& item : list.Items()) {
    if (const std::optional<int> number = CapabilityNumber(item.Text())) {
      set |= uint64_t{1} << *number;
    } else {
      item.Warn(Cat("ignoring the unknown capability ", item.Text()));
    }
  }
  return set;
}

void ReadCapabilities(const Field& section, wire::Process::Capabilities& sets) {
  sets.set_effective(ReadCapabilitySet(section["effective"]));
  sets.set_permitted(ReadCapabilitySet(section["permitted"]));
  sets.set_inheritable(ReadCapabilitySet(section["inheritable"]));
  sets.set_bounding(ReadCapabilitySet(section["bounding"]));
  sets.set_ambient(ReadCapabilitySet(section["ambient"]));
}

void ReadLimits(const Field& list, wire::Process& process) {
  std::set<int> seen;
  for (const Field& item : list.Items()) {
    const Field type = item["type"];
    const std::optional<int> resource = IndexOf(kLimits, type.Required().Text());
    if (!resource) return type.Refuse(Cat("there is no limit named ", type.Text()));
    if (!seen.insert(*resource).second) type.Refuse(Cat(type.Text(), " is given twice"));
    wire::Process::Limit& limit = *process.add_limits();
    limit.set_resource(*resource);
    limit.set_soft(item["soft"].Number());
    limit.set_hard(item["hard"].Number());
    if (limit.soft() > limit.hard()) item["soft"].Refuse("is above the hard limit");
  }
}

void ReadUser(const Field& user, wire::Process& process) {
  process.set_uid(user["uid"].Id());
  process.set_gid(user["gid"].Id());
  for (const Field& group : user["additionalGids"].Items()) process.add_groups(group.Id());
  process.set_umask(user["umask"].present() ? user["umask"].Number(UINT32_MAX) & 0777 : 022);
}

void ReadCommand(const Field& section, wire::Process& process) {
  for (std::string& argument : section["args"].Texts()) process.add_arguments(std::move(argument));
  if (process.arguments().empty()) section["args"].Refuse("must name a program");
  for (const Field& item : section["env"].Items()) {
    std::string variable = item.Text();
    const size_t equals = variable.find('=');
    if (equals == 0 || equals == std::string::npos) return item.Refuse("must be NAME=VALUE");
    // The last value of a name counts, where getenv would find the first.
    auto& environment = *process.mutable_environment();
    const auto earlier = std::find_if(environment.begin(), environment.end(), [&](const auto& old) {
      return old.compare(0, equals + 1, variable, 0, equals + 1) == 0;
    });
    *(earlier != environment.end() ? &*earlier : environment.Add()) = std::move(variable);
  }
  process.set_working_directory(section["cwd"].AbsolutePath());
}

void RefuseUnsupportedOfProcess(const Field& section) {
  const Field profile = section["apparmorProfile"];
  if (!IndexOf(kStockAppArmorProfiles, profile.Text()) &&
      !profile.Text().starts_with("containers-default-")) {
    profile.Refuse("an AppArmor profile cannot apply, since the host sees no path of the guest's");
  }
  section["selinuxLabel"].RefuseIfFilled("SELinux labels are not supported; turn labelling off");
  section["scheduler"].RefuseIfFilled("a scheduling policy cannot be set");
  section["ioPriority"].RefuseIfFilled("an I/O priority cannot be set");
  section["execCPUAffinity"].RefuseIfFilled("is not supported; use linux.resources.cpu.cpus");
}

}  // namespace

std::optional<int> CapabilityNumber(std::string_view name) { return IndexOf(kCapabilities, name); }

Names CapabilityNames() { return {kCapabilities.begin(), kCapabilities.end()}; }

ProcessConfig ReadProcessSection(const Field& section) {
  ProcessConfig config;
  wire::Process& process = config.process;
  ReadCommand(section, process);
  ReadUser(section["user"], process);
  ReadLimits(section["rlimits"], process);
  if (const Field sets = section["capabilities"]; sets.present()) {
    ReadCapabilities(sets, *process.mutable_capabilities());
  }
  process.set_no_new_privileges(section["noNewPrivileges"].Flag());
  process.set_terminal(section["terminal"].Flag());
  if (process.terminal()) {
    config.rows = section["consoleSize"]["height"].Number(UINT16_MAX);
    config.columns = section["consoleSize"]["width"].Number(UINT16_MAX);
  }
  if (const Field score = section["oomScoreAdj"]; score.present()) {
    config.oom_score_adjustment = static_cast<int>(score.SignedNumber(-1000, 1000));
  }
  RefuseUnsupportedOfProcess(section);
  return config;
}

absl::StatusOr<ProcessConfig> ReadProcess(std::string_view text, std::string_view file_name) {
  Document document(text, file_name);
  ProcessConfig config = ReadProcessSection(document.root());
  TRY_STATUS(document.status());
  config.warnings = document.warnings();
  return config;
}

}  // namespace picket::oci
