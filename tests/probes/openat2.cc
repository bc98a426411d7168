// openat2, and its limits on a walk.

#include <linux/openat2.h>

#include <array>

#include "tests/probes/harness/files.h"

namespace picket::probes {
namespace {

std::string Reached(int directory, const std::string& path, open_how how,
                    size_t size = sizeof(open_how)) {
  const std::array<open_how, 2> padded = {how};
  const auto fd =
      static_cast<int>(syscall(SYS_openat2, directory, path.c_str(), padded.data(), size));
  return fd < 0 ? Error() : Target(ProcFd(fd));
}

PROBE(openat2_arguments) {
  SHOW(Reached(AT_FDCWD, "seed", {}, 8));
  SHOW(Reached(AT_FDCWD, "seed", {}, 2 * sizeof(open_how)));
  SHOW(Reached(AT_FDCWD, "seed", {.flags = uint64_t{1} << 60}));
  SHOW(Reached(AT_FDCWD, "seed", {.flags = O_PATH | O_RDWR}));
  SHOW(Reached(AT_FDCWD, "seed", {.mode = 0600}));
  SHOW(Reached(AT_FDCWD, "seed", {.resolve = RESOLVE_BENEATH | RESOLVE_IN_ROOT}));
  SHOW(Reached(AT_FDCWD, "new", {.flags = O_CREAT, .mode = 010000}));
  SHOW(Reached(AT_FDCWD, "new", {.flags = O_CREAT, .resolve = RESOLVE_CACHED}));
  SHOW(Reached(AT_FDCWD, "new", {.flags = O_CREAT | O_WRONLY | O_CLOEXEC | O_SYNC, .mode = 0666}));
  SHOW(Mode("new"));
}

PROBE(openat2_walks) {
  MakeDirectory("top");
  MakeDirectory("top/below");
  MakeFile("top/file");
  MakeFile("outside");
  MUST(symlink("../file", "top/below/inner"));
  MUST(symlink("../outside", "top/outer"));
  MUST(symlink("/file", "top/absolute"));
  const int top = MUST(open("top", O_DIRECTORY));
  const int proc = MUST(open("/proc/self", O_DIRECTORY));
  for (const uint64_t resolve :
       {0, RESOLVE_BENEATH, RESOLVE_IN_ROOT, RESOLVE_NO_SYMLINKS, RESOLVE_NO_MAGICLINKS}) {
    for (const char* path :
         {"below/../file", "below/inner", "outer", "absolute", "/file", "..", "../top/file"}) {
      const Context context(Join({Hex(resolve), path}));
      SHOW(Reached(top, path, {.resolve = resolve}));
    }
    const Context context(Hex(resolve));
    SHOW(Reached(top, "outer", {.flags = O_CREAT, .resolve = resolve}));
    SHOW(Reached(top, "outer", {.flags = O_PATH | O_NOFOLLOW, .resolve = resolve}));
    SHOW(Reached(proc, "cwd/outside", {.resolve = resolve}));
  }
  SHOW(Reached(top, "outer", {.resolve = RESOLVE_NO_XDEV}));
  SHOW(Reached(AT_FDCWD, "/proc/version", {.resolve = RESOLVE_NO_XDEV}));
  SHOW(Reached(proc, "../..", {.resolve = RESOLVE_NO_XDEV}));
  SHOW(Reached(proc, "cwd", {.resolve = RESOLVE_NO_XDEV}));
}

}  // namespace
}  // namespace picket::probes
