// Patching a library's sites, and the way from them into the lane and back.

#include <sys/mman.h>

#include "platform/loader/lane.h"
#include "platform/loader/protocol.h"
#include "platform/loader/sites.h"
#include "platform/loader/syscall.h"

// In entry.S: each is kStubSize bytes, and calls EnterLane with its own index.
extern "C" [[gnu::visibility("hidden")]] const uint8_t kLaneStubs[];

namespace picket::platform::loader {
namespace {

using wire::lane::Library;

constexpr size_t kStubs = 96;
constexpr size_t kStubSize = 8;

struct Patched {
  uint64_t address;
  Site site;
};

// Written only by the loader, and by the dynamic linker under its own lock.
struct {
  Lane lane;
  size_t count;
  std::array<Patched, kStubs> patched;
} state;

const Library* LibraryOf(long fd) {
  struct stat file;
  if (state.lane.memory == nullptr || Sys(SYS_fstat, fd, &file, kRealFstat) < 0) return nullptr;
  for (const Library& library : state.lane.memory->libraries) {
    if (library.inode == file.st_ino && library.device == file.st_dev &&
        library.size == file.st_size) {
      return &library;
    }
  }
  return nullptr;
}

// The file may have changed since the sentry read it, so the site is decoded again.
void Patch(uint64_t address) {
  auto* code = reinterpret_cast<uint8_t*>(address);
  const Site site = DecodeSite(code);
  const auto distance = static_cast<int64_t>(reinterpret_cast<uint64_t>(kLaneStubs) +
                                             state.count * kStubSize - (address + kJumpSize));
  if (site.kind == Site::Kind::kNone || state.count == kStubs ||
      distance != static_cast<int32_t>(distance)) {
    return;
  }
  state.patched[state.count++] = {address, site};
  code[0] = 0xe9;
  for (size_t at = 1; at < kJumpSize; ++at) code[at] = distance >> (8 * (at - 1));
}

}  // namespace

void OpenLane(long fd, const wire::lane::Context& context, uint64_t vdso) {
  if (fd < 0) return;
  const long mapped = Sys(SYS_mmap, 0, sizeof(wire::lane::Memory), PROT_READ, MAP_SHARED, fd, 0);
  Sys(SYS_close, fd);
  if (mapped < 0 || vdso == 0) return;
  const auto* memory = reinterpret_cast<const wire::lane::Memory*>(mapped);
  state.lane = {memory, &context,
                reinterpret_cast<decltype(Lane::clock)>(vdso + memory->clock_offset)};
}

long MapCode(const Arguments& arguments) {
  const auto [wanted, size, protection, flags, fd, offset] = arguments;
  const bool is_code =
      protection == (PROT_READ | PROT_EXEC) && (flags & (MAP_TYPE | MAP_ANONYMOUS)) == MAP_PRIVATE;
  const Library* library = is_code ? LibraryOf(fd) : nullptr;
  if (library == nullptr) return kNoAnswer;
  // Executable from the start: a security module may refuse to make written pages so.
  const long start = Sys(SYS_mmap, wanted, size, protection | PROT_WRITE, flags, fd, offset);
  if (start < 0) return kNoAnswer;
  for (const long site : library->sites) {
    if (site > offset && site - offset + long{kSiteSize} <= size) Patch(start + site - offset);
  }
  Sys(SYS_mprotect, start, size, protection);
  return start;
}

// The registers at a site, as entry.S saves them.
struct Frame {
  long number;
  Arguments arguments;
  uint64_t frame_pointer;
  std::array<char, 128> red_zone;
  std::array<long, 2> stack;
};

// Does what the site's instruction did. Returns where to go on: at its `syscall`, or past that.
extern "C" [[gnu::used]] uint64_t EnterLane(Frame& frame, uint8_t index) {
  const auto& [address, site] = state.patched[index];
  if (site.kind == Site::Kind::kSetsNumber) frame.number = site.number;
  if (site.kind == Site::Kind::kSetsWorkingDirectory)
    frame.arguments[0] = static_cast<uint32_t>(AT_FDCWD);
  if (site.kind == Site::Kind::kLoadsLastArgument) frame.arguments[5] = frame.stack[1];
  // Only the dynamic linker has a site that is known to be mmap.
  const long result = site.kind == Site::Kind::kSetsNumber && site.number == SYS_mmap
                          ? MapCode(frame.arguments)
                          : Answer(state.lane, frame.number, frame.arguments);
  if (result == kNoAnswer) return address + kJumpSize;
  frame.number = result;
  return address + kSiteSize;
}

}  // namespace picket::platform::loader
