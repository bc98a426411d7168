// The readers of config.json's parts, and the names that each of them knows.
#pragma once

#include <string_view>
#include <vector>

#include "runsc-shim/bundle/bundle.h"
#include "runsc-shim/bundle/field.h"

namespace picket::oci {

using Names = std::vector<std::string_view>;

// process.cc.
ProcessConfig ReadProcessSection(const Field& section);
Names CapabilityNames();

// namespaces.cc: with the host name and the sysctls.
void ReadNamespaces(const Field& config, Bundle& bundle);

// mounts.cc: the root, mounts, devices, and masked and read-only paths.
void ReadView(const Field& config, Bundle& bundle);

// mount_options.cc, for a mount whose kind is set.
void ReadMountOptions(const Field& options, wire::ContainerMount& mount);
Names MountOptionNames();

// seccomp.cc.
wire::SeccompProfile ReadSeccomp(const Field& seccomp);
Names SeccompActionNames();
Names SeccompOperatorNames();
Names SeccompFlagNames();

// root.cc. A tmpfs with no mode of its own gets that of the directory that it covers.
void InheritTmpfsModes(wire::ContainerView& view);

// For a table whose entries have a `name`. Null if there is none such.
template <typename Table>
const typename Table::value_type* FindNamed(const Table& table, std::string_view name) {
  for (const auto& entry : table) {
    if (entry.name == name) return &entry;
  }
  return nullptr;
}

template <typename Table>
Names NamesOf(const Table& table) {
  Names names;
  for (const auto& entry : table) names.push_back(entry.name);
  return names;
}

}  // namespace picket::oci
