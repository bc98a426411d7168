// The places in a C library that are patched to enter the fast lane. Freestanding.
//
// A site is a five-byte instruction, of a few known ones, that stands right before a `syscall`. It
// becomes a jump to the lane. The `syscall` stays, and the lane goes back to it for whatever it
// does not answer, so signals, restarts and unwinding find the library as it was.
#pragma once

#include <fcntl.h>
#include <sys/syscall.h>

#include <array>
#include <cstddef>
#include <cstdint>

namespace picket::platform::loader {

inline constexpr size_t kJumpSize = 5;
inline constexpr size_t kSiteSize = kJumpSize + 2;

// What the lane may answer.
inline constexpr std::array kLaneCalls = {
    SYS_stat,       SYS_lstat,    SYS_fstat,      SYS_newfstatat, SYS_statx,  SYS_access,
    SYS_faccessat,  SYS_readlink, SYS_readlinkat, SYS_faccessat2, SYS_open,   SYS_openat,
    SYS_getdents64, SYS_getuid,   SYS_geteuid,    SYS_getgid,     SYS_getegid};
// What it asks of the kernel for that.
inline constexpr std::array kLaneNeeds = {SYS_fstat, SYS_lseek, SYS_mmap, SYS_mprotect,
                                          SYS_clock_gettime};

struct Site {
  enum class Kind : uint8_t {
    kNone,
    kSetsNumber,            // mov $number, %eax
    kSetsWorkingDirectory,  // mov $AT_FDCWD, %edi
    kLoadsLastArgument,     // mov 8(%rsp), %r9: syscall(3)
  };

  Kind kind;
  int32_t number;
};

// Reads kSiteSize bytes.
inline Site DecodeSite(const uint8_t* code) {
  if (code[kJumpSize] != 0x0f || code[kJumpSize + 1] != 0x05) return {};
  const auto operand = static_cast<int32_t>(code[1] | code[2] << 8 | code[3] << 16 |
                                            static_cast<uint32_t>(code[4]) << 24);
  if (code[0] == 0xb8) return {Site::Kind::kSetsNumber, operand};
  if (code[0] == 0xbf && operand == AT_FDCWD) return {Site::Kind::kSetsWorkingDirectory};
  if (code[0] == 0x4c && operand == 0x08244c8b) return {Site::Kind::kLoadsLastArgument};
  return {};
}

}  // namespace picket::platform::loader
