// What the sentry and the loader agree on. Freestanding.
//
// The loader is the only file in the guest's real root, so every execve runs it. It maps the real
// program from descriptors that the sentry hands it, and stays mapped so that the sentry has code
// and scratch memory at a known place in every process. It holds no authority: the guest can
// overwrite it, and harms only itself by that.
#pragma once

#include <cstddef>
#include <cstdint>

#include "wire/fast_lane.h"

namespace picket::platform::loader {

// The guest's real working directory never changes. It is that root, or under Landlock a folder
// like it.
inline constexpr const char* kPath = "./loader";

// Offsets from the loader's entry point. entry.S and loader.ld lay these out.
inline constexpr uint64_t kSyscallOffset = 8;   // A system call instruction.
inline constexpr uint64_t kReceiveOffset = 16;  // Receive(), in loader_main.cc.
inline constexpr uint64_t kPathOffset = 32;     // kPath.
// A fault from kCopyOffset up to kCopyEndOffset is a bad pointer that the fast lane was given.
inline constexpr uint64_t kFaultOffset = 48;
inline constexpr uint64_t kCopyOffset = 64;
inline constexpr uint64_t kCopyEndOffset = 128;
inline constexpr uint64_t kScratchOffset = 0x4000;

// As its unused third argument, makes an fstat the kernel's. That tells which host file a
// descriptor is, and no name.
inline constexpr uint64_t kRealFstat = 0x656e616c74736166;

// The scratch area. Slot 0 is the stack of Receive(); the others hold the arguments of execs.
inline constexpr size_t kSlotSize = 8192;
inline constexpr size_t kSlotCount = 32;

// System call numbers that no kernel has.
//
// next_file(Plan*) fills the plan, if one is asked for, and returns a descriptor: of the program,
// then of the fast lane's memory if the plan says so, then of the ELF interpreter.
// For `picket run`'s process 1 it returns 0. For a
// launcher it returns the file of a Launch, then the descriptors that the process starts with.
inline constexpr int kNextFileCall = 1000;
// Its answer to a container's spawner, which has no plan. The spawner forks a launcher for each
// byte on descriptor 0, a socket, and answers with a byte: 0 or an errno.
inline constexpr long kBeSpawner = long{1} << 32;
// report(step, value) stops for the tracer, during Receive() only.
inline constexpr int kReportCall = 1001;
enum class Step : uint8_t { kSendHere, kDone };
// loaded(entry, stack) is the last before the program runs. The filter fails it, unless there is a
// seccomp profile, which then starts to count. For a debugger, the exec ends here.
// platform/penalty.h has the next numbers.
inline constexpr int kLoadedCall = 1002;

struct Segment {
  uint64_t address;  // Page-aligned, as is the offset.
  uint64_t offset;
  uint64_t file_size;
  uint64_t memory_size;
  uint64_t protection;
};

// An ELF file as the sentry has read it.
struct Image {
  static constexpr size_t kMaxSegments = 32;

  uint64_t segment_count;  // 0 if there is no such image.
  uint64_t relocatable;
  uint64_t start;  // Of all segments, in whole pages.
  uint64_t end;
  uint64_t alignment;
  uint64_t entry;
  uint64_t headers_address;
  uint64_t header_count;
  Segment segments[kMaxSegments];  // NOLINT(modernize-avoid-c-arrays)
};

// How a container's process starts. In its file, the arguments follow, then the environment: each
// a string with its NUL.
struct Launch {
  static constexpr size_t kMaxLimits = 16;
  struct Limit {
    uint64_t resource, soft, hard;
  };

  uint64_t argument_count;
  uint64_t variable_count;
  uint64_t descriptor_count;
  uint64_t terminal;  // Descriptor 0 is to be its controlling terminal.
  uint64_t limit_count;
  Limit limits[kMaxLimits];  // NOLINT(modernize-avoid-c-arrays)
};

struct Plan {
  enum class Role : uint64_t { kProgram, kInit, kInitWithTerminal, kLauncher, kKeeper };

  Role role;
  uint64_t terminal_fd;
  uint64_t launch_size;
  uint64_t executable_stack;
  uint64_t uid, euid, gid, egid, secure;
  uint64_t has_lane;
  wire::lane::Context lane;  // The sentry keeps this current.
  Image program;
  Image interpreter;
  // The loader leaves a copy of the auxiliary vector here, for /proc.
  uint64_t auxiliary[64];  // NOLINT(modernize-avoid-c-arrays)
  char name[16];           // NOLINT(modernize-avoid-c-arrays)
  char path[4096];         // NOLINT(modernize-avoid-c-arrays)
};

}  // namespace picket::platform::loader
