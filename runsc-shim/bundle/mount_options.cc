// The options of a mount.

#include <algorithm>
#include <array>

#include "base/strings.h"
#include "runsc-shim/bundle/sections.h"

namespace picket::oci {
namespace {

using Mount = wire::ContainerMount;

struct Switch {
  std::string_view name;
  void (Mount::*set)(bool);
  bool value;
};

// Each applies to the mounts beneath too, so the recursive forms mean the same.
constexpr auto kSwitches = std::to_array<Switch>({
    {"ro", &Mount::set_read_only, true},
    {"rro", &Mount::set_read_only, true},
    {"rw", &Mount::set_read_only, false},
    {"rrw", &Mount::set_read_only, false},
    {"noexec", &Mount::set_no_exec, true},
    {"rnoexec", &Mount::set_no_exec, true},
    {"exec", &Mount::set_no_exec, false},
    {"rexec", &Mount::set_no_exec, false},
    {"nosuid", &Mount::set_no_set_id, true},
    {"rnosuid", &Mount::set_no_set_id, true},
    {"suid", &Mount::set_no_set_id, false},
    {"rsuid", &Mount::set_no_set_id, false},
    {"rbind", &Mount::set_recursive, true},
    {"tmpcopyup", &Mount::set_copy_up, true},
    {"notmpcopyup", &Mount::set_copy_up, false},
});

// What holds anyway, and what only tunes the host: no mount has devices that open, none
// propagates, and access times follow the host's mount.
constexpr auto kWithoutEffect = std::to_array<std::string_view>(
    {"bind",          "defaults",       "nodev",       "rnodev",      "dev",
     "rdev",          "private",        "rprivate",    "unbindable",  "runbindable",
     "async",         "atime",          "ratime",      "noatime",     "rnoatime",
     "diratime",      "rdiratime",      "nodiratime",  "rnodiratime", "relatime",
     "rrelatime",     "norelatime",     "rnorelatime", "strictatime", "rstrictatime",
     "nostrictatime", "rnostrictatime", "lazytime",    "nolazytime",  "iversion",
     "noiversion",    "nomand",         "silent",      "loud",        "symfollow",
     "rsymfollow"});

bool IsOneOf(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, name) > 0;
}

bool TakesParameter(const Mount& mount, std::string_view name) {
  if (mount.kind() == Mount::DEVPTS)
    return IsOneOf(name, {"mode", "ptmxmode", "uid", "gid", "max"});
  return mount.kind() == Mount::TMPFS &&
         IsOneOf(name, {"size", "nr_blocks", "nr_inodes", "mode", "uid", "gid", "huge"});
}

bool HasNoEffect(const Mount& mount, std::string_view name) {
  if (std::ranges::count(kWithoutEffect, name) > 0) return true;
  if (mount.kind() == Mount::DEVPTS) return name == "newinstance";
  // Linux ignores a file system's own options on a bind, and engines leave them there. The
  // letters ask the engine for SELinux labels.
  return mount.kind() == Mount::BIND && IsOneOf(name, {"size", "mode", "z", "Z"});
}

void ReadOption(const Field& option, Mount& mount) {
  const std::string text = option.Text();
  const std::string name = text.substr(0, text.find('='));
  if (const Switch* known = FindNamed(kSwitches, text)) {
    (mount.*known->set)(known->value);
  } else if (name != text && TakesParameter(mount, name)) {
    Mount::Parameter& parameter = *mount.add_parameters();
    parameter.set_name(name);
    parameter.set_value(text.substr(name.size() + 1));
  } else if (IsOneOf(text, {"slave", "rslave"})) {
    // Docker adds this by itself to any bind that holds its own folder.
    option.Warn("what the host mounts here later will not show in the container");
  } else if (IsOneOf(text, {"shared", "rshared"})) {
    option.Refuse("mounts cannot propagate between the host and a container");
  } else if (!HasNoEffect(mount, name)) {
    option.Refuse(Cat("the option ", text, " is not supported on this mount"));
  }
}

}  // namespace

void ReadMountOptions(const Field& options, Mount& mount) {
  for (const Field& option : options.Items()) ReadOption(option, mount);
}

Names MountOptionNames() {
  Names names = NamesOf(kSwitches);
  names.insert(names.end(), kWithoutEffect.begin(), kWithoutEffect.end());
  std::ranges::sort(names);
  return names;
}

}  // namespace picket::oci
