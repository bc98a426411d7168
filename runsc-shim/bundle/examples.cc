// What `picket-oci spec` and `picket-oci features` write.

#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "base/strings.h"
#include "runsc-shim/bundle/sections.h"

namespace picket::oci {
namespace {

constexpr const char* kExample = R"({
  "ociVersion": "1.2.0",
  "process": {
    "terminal": true,
    "user": {"uid": 0, "gid": 0},
    "args": ["sh"],
    "env": ["PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "TERM=xterm"],
    "cwd": "/",
    "capabilities": {
      "bounding": $0,
      "effective": $0,
      "permitted": $0
    },
    "rlimits": [{"type": "RLIMIT_NOFILE", "soft": 1024, "hard": 1024}],
    "noNewPrivileges": true
  },
  "root": {"path": "rootfs", "readonly": true},
  "hostname": "picket",
  "mounts": [
    {"destination": "/proc", "type": "proc", "source": "proc"},
    {"destination": "/dev", "type": "tmpfs", "source": "tmpfs",
     "options": ["nosuid", "mode=755", "size=65536k"]},
    {"destination": "/dev/pts", "type": "devpts", "source": "devpts",
     "options": ["nosuid", "noexec", "newinstance", "ptmxmode=0666", "mode=0620"$1]},
    {"destination": "/dev/shm", "type": "tmpfs", "source": "shm",
     "options": ["nosuid", "noexec", "nodev", "mode=1777", "size=65536k"]},
    {"destination": "/dev/mqueue", "type": "mqueue", "source": "mqueue",
     "options": ["nosuid", "noexec", "nodev"]},
    {"destination": "/sys", "type": "sysfs", "source": "sysfs",
     "options": ["nosuid", "noexec", "nodev", "ro"]},
    {"destination": "/sys/fs/cgroup", "type": "cgroup", "source": "cgroup",
     "options": ["nosuid", "noexec", "nodev", "ro"]}
  ],
  "linux": {
    "namespaces": [{"type": "pid"}, $2{"type": "ipc"}, {"type": "uts"}, {"type": "mount"}],
    "maskedPaths": ["/proc/kcore", "/proc/keys", "/proc/timer_list", "/sys/firmware"],
    "readonlyPaths": ["/proc/sys"]
  }
}
)";

constexpr const char* kFeatures = R"({
  "ociVersionMin": "1.0.0",
  "ociVersionMax": "1.2.0",
  "hooks": ["prestart", "createRuntime", "createContainer", "startContainer", "poststart", "poststop"],
  "mountOptions": $0,
  "linux": {
    "namespaces": ["cgroup", "ipc", "mount", "network", "pid", "time", "uts"],
    "capabilities": $1,
    "cgroup": {"v1": true, "v2": true, "systemd": true, "systemdUser": true},
    "seccomp": {
      "enabled": true,
      "actions": $2,
      "operators": $3,
      "archs": ["SCMP_ARCH_X86_64"],
      "knownFlags": $4
    },
    "apparmor": {"enabled": false},
    "selinux": {"enabled": false},
    "intelRdt": {"enabled": false},
    "mountExtensions": {"idmap": {"enabled": false}}
  }
}
)";

std::string Array(const Names& names) {
  const auto quote = [](std::string* out, std::string_view name) { *out += Cat("\"", name, "\""); };
  return Cat("[", absl::StrJoin(names, ", ", quote), "]");
}

}  // namespace

// The rootless one is for a caller that has made a user namespace already, as Podman does.
std::string ExampleConfig(bool rootless) {
  return absl::Substitute(kExample, Array({"CAP_AUDIT_WRITE", "CAP_KILL", "CAP_NET_BIND_SERVICE"}),
                          rootless ? "" : R"(, "gid=5")",
                          rootless ? "" : R"({"type": "network"}, )");
}

std::string Features() {
  return absl::Substitute(kFeatures, Array(MountOptionNames()), Array(CapabilityNames()),
                          Array(SeccompActionNames()), Array(SeccompOperatorNames()),
                          Array(SeccompFlagNames()));
}

}  // namespace picket::oci
