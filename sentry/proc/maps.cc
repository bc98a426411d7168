#include "sentry/proc/maps.h"

#include <fcntl.h>
#include <sys/sysmacros.h>

#include <cinttypes>
#include <cstdio>
#include <optional>
#include <sstream>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "platform/loader/protocol.h"
#include "sentry/kernel.h"
#include "wire/containment.h"

namespace picket::sentry {
namespace {

constexpr size_t kMaxSize = size_t{128} << 20;

struct Mapping {
  std::string range;  // With the permissions and offset, and a final space.
  uint64_t device = 0;
  uint64_t inode = 0;
  std::string name;
};

// Nothing for the lines of smaps that give figures.
std::optional<Mapping> Parse(const std::string& line) {
  Mapping mapping;
  unsigned device_major = 0;
  unsigned device_minor = 0;
  int range_end = 0;
  int name_start = 0;
  // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): the kernel wrote these numbers.
  if (std::sscanf(line.c_str(), "%*x-%*x %*4s %*x %n%x:%x %" SCNu64 " %n", &range_end,
                  &device_major, &device_minor, &mapping.inode, &name_start) != 3) {
    return std::nullopt;
  }
  mapping.range = line.substr(0, range_end);
  mapping.device = makedev(device_major, device_minor);
  mapping.name = line.substr(name_start);
  return mapping;
}

Result<std::vector<std::string>> Lines(const Task& task, const std::string& file) {
  return std::vector<std::string>(absl::StrSplit(
      TRY(ReadFileAt(AT_FDCWD, task.ProcPath() + file, kMaxSize)), '\n', absl::SkipEmpty()));
}

// Names that the kernel makes up for memory that is in no file system.
bool IsAnonymous(const std::string& name) {
  return !name.starts_with('/') || name.starts_with("/memfd:") || name == "/dev/zero (deleted)";
}

bool IsLoader(const std::string& name) {
  const std::string_view in_root = platform::loader::kPath + 1;
  return name == in_root || name.ends_with(Cat("/", wire::kScratchName, in_root));
}

// Of all that one process has mapped. A guest's paths have no limit of their own.
constexpr size_t kMaxNameBytes = size_t{32} << 20;

void Translate(OpenFiles& files, Mapping& mapping) {
  fs::NodePtr found;
  // Some file systems give maps a device that stat does not.
  for (const auto& [device, node] : files.FindByInode(mapping.inode)) {
    if (device == mapping.device) found = node;
    if (!found && !IsAnonymous(mapping.name) && !IsLoader(mapping.name)) found = node;
  }
  const Result<fs::Attributes> attributes = found ? found->StatRecent() : Errno{ENOENT};
  if (attributes.ok()) {
    mapping = {mapping.range, attributes->device, attributes->inode,
               absl::StrReplaceAll(found->DisplayPath(), {{"\n", "\\012"}})};
  } else if (!IsAnonymous(mapping.name)) {
    mapping = {mapping.range, 0, 0, IsLoader(mapping.name) ? "[picket]" : ""};
  }
}

}  // namespace

std::vector<uint64_t> MappedInodes(const Task& task) {
  std::vector<uint64_t> inodes;
  const Result<std::vector<std::string>> lines = Lines(task, "maps");
  if (!lines.ok()) return inodes;
  for (const std::string& line : *lines) {
    if (const auto mapping = Parse(line)) inodes.push_back(mapping->inode);
  }
  return inodes;
}

Result<std::vector<Region>> RegionsOf(Task& task) {
  std::vector<Region> regions;
  size_t names = 0;
  for (const std::string& line : TRY(Lines(task, "smaps"))) {
    if (std::optional<Mapping> mapping = Parse(line)) {
      if (mapping->inode != 0) Translate(task.kernel().open_files(), *mapping);
      if (names += mapping->name.size(); names > kMaxNameBytes) return Errno{ENOMEM};
      Region& region = regions.emplace_back(Region{.name = mapping->name});
      char dash = 0;
      std::istringstream(mapping->range) >> std::hex >> region.start >> dash >> region.end >>
          region.permissions >> region.offset;
    } else if (line.starts_with("Anonymous:") || line.starts_with("Swap:")) {
      regions.back().has_own_pages |= !line.ends_with(" 0 kB");
    } else if (line.starts_with("VmFlags:")) {
      regions.back().excluded_from_dumps =
          line.find(" dd") != std::string::npos || line.find(" io") != std::string::npos;
    }
  }
  return regions;
}

Result<std::string> GuestMaps(Task& task, const std::string& file) {
  std::string text;
  size_t names = 0;
  for (const std::string& line : TRY(Lines(task, file))) {
    std::optional<Mapping> mapping = Parse(line);
    if (!mapping || mapping->inode == 0) {
      text += line + "\n";
      continue;
    }
    Translate(task.kernel().open_files(), *mapping);
    if (names += mapping->name.size(); names > kMaxNameBytes) return Errno{ENOMEM};
    const std::string fields =
        absl::StrFormat("%s%02x:%02x %d ", mapping->range, major(mapping->device),
                        minor(mapping->device), mapping->inode);
    text += mapping->name.empty() ? fields + "\n"
                                  : absl::StrFormat("%-72s %s\n", fields, mapping->name);
  }
  return text;
}

}  // namespace picket::sentry
