// Namespaces, and what is set in them: the host name and sysctls.

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <climits>
#include <set>

#include "absl/strings/str_split.h"
#include "base/strings.h"
#include "runsc-shim/bundle/sections.h"

namespace picket::oci {
namespace {

constexpr auto kIpcSysctls = std::to_array<std::string_view>(
    {"kernel.msgmax", "kernel.msgmnb", "kernel.msgmni", "kernel.sem", "kernel.shmall",
     "kernel.shmmax", "kernel.shmmni", "kernel.shm_rmid_forced"});

Namespace ReadShareable(const Field& path) {
  if (!path.filled()) return {Namespace::Kind::kNew};
  return {Namespace::Kind::kByPath, path.AbsolutePath()};
}

void ReadNamespace(const Field& item, const std::string& type, Bundle& bundle) {
  const Field path = item["path"];
  if (type == "network") {
    bundle.network = ReadShareable(path);
  } else if (type == "ipc") {
    bundle.ipc = ReadShareable(path);
  } else if (type == "uts") {
    bundle.uts = ReadShareable(path);
  } else if (type == "pid" || type == "mount" || type == "time") {
    // Without offsets, which are refused, a new time namespace has the host's clocks.
    path.RefuseIfFilled(Cat("a container cannot join another ", type, " namespace"));
  } else if (type == "user") {
    item.Refuse("a user namespace is not supported");
  } else if (type != "cgroup") {  // The guest sees only its own cgroup, whatever is asked.
    item["type"].Refuse(Cat("there is no namespace named ", type));
  }
}

void ReadList(const Field& list, Bundle& bundle) {
  std::set<std::string> seen;
  for (const Field& item : list.Items()) {
    const std::string type = item["type"].Required().Text();
    if (!seen.insert(type).second) item["type"].Refuse(Cat(type, " is given twice"));
    ReadNamespace(item, type, bundle);
  }
  for (const char* type : {"mount", "pid", "ipc"}) {
    if (seen.contains(type)) continue;
    list.Refuse(Cat("a container cannot share the host's ", type, " namespace"));
  }
}

// `file` is its name in /proc/self/ns.
bool IsCallers(const Namespace& wanted, std::string_view file) {
  if (wanted.kind != Namespace::Kind::kByPath) return wanted.kind == Namespace::Kind::kCallers;
  struct stat theirs {};
  struct stat ours {};
  return stat(wanted.path.c_str(), &theirs) == 0 &&
         stat(Cat("/proc/self/ns/", file).c_str(), &ours) == 0 && theirs.st_dev == ours.st_dev &&
         theirs.st_ino == ours.st_ino;
}

std::string ReadUtsName(const Field& field, const Bundle& bundle) {
  std::string name = field.Text();
  if (name.size() > HOST_NAME_MAX) field.Refuse(Cat("is longer than ", HOST_NAME_MAX, " bytes"));
  if (!name.empty() && IsCallers(bundle.uts, "uts")) field.Refuse("needs a uts namespace");
  return name;
}

// Between a sysctl's name and its path: an interface's name may have a dot in it.
std::string SwapSeparators(std::string name) {
  for (char& letter : name) {
    if (letter == '.' || letter == '/') letter = letter == '.' ? '/' : '.';
  }
  return name;
}

bool IsPlainPath(const std::string& path) {
  const std::vector<std::string> names = absl::StrSplit(path, '/');
  return path.find('\0') == std::string::npos && std::ranges::none_of(names, [](const auto& name) {
           return name.empty() || name == "." || name == "..";
         });
}

void CheckNamespaced(const std::string& name, const Field& value, const Bundle& bundle) {
  if (name.starts_with("net.")) {
    if (IsCallers(bundle.network, "net")) value.Refuse("needs a network namespace");
  } else if (name.starts_with("fs.mqueue.") || std::ranges::count(kIpcSysctls, name) > 0) {
    if (IsCallers(bundle.ipc, "ipc")) value.Refuse("needs an ipc namespace");
  } else if (name == "kernel.hostname") {
    value.Refuse("use the field hostname instead");
  } else if (name != "kernel.domainname") {
    value.Refuse("would change the whole host");
  }
}

void ReadSysctl(const std::string& key, const Field& value, Bundle& bundle) {
  const bool is_path = key.find('/') < key.find('.');
  const std::string name = is_path ? SwapSeparators(key) : key;
  const std::string path = SwapSeparators(name);
  if (!IsPlainPath(path)) return value.Refuse("is not the name of a sysctl");
  CheckNamespaced(name, value, bundle);
  if (name == "kernel.domainname") bundle.spec.set_domainname(ReadUtsName(value, bundle));
  bundle.sysctls[name] = value.Required().Text();
  wire::ContainerMount::Parameter& sysctl = *bundle.spec.add_sysctls();
  sysctl.set_name(path);
  sysctl.set_value(value.Text());
}

}  // namespace

void ReadNamespaces(const Field& config, Bundle& bundle) {
  const Field section = config["linux"];
  section["uidMappings"].RefuseIfFilled("a user namespace is not supported");
  section["gidMappings"].RefuseIfFilled("a user namespace is not supported");
  section["timeOffsets"].RefuseIfFilled("a time namespace is not supported");
  ReadList(section["namespaces"], bundle);
  bundle.spec.set_hostname(ReadUtsName(config["hostname"], bundle));
  bundle.spec.set_domainname(ReadUtsName(config["domainname"], bundle));
  for (const auto& [key, value] : section["sysctl"].Members()) ReadSysctl(key, value, bundle);
}

}  // namespace picket::oci
