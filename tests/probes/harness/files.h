// Making files and describing them. A function that describes returns the errno name on failure;
// one that makes something ends the probe.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <string>
#include <vector>

#include "tests/probes/harness/probe.h"

namespace picket::probes {

inline constexpr int kClosedFd = 987;
inline constexpr size_t kPageSize = 4096;

// Makes or replaces a file, with exactly this mode.
void MakeFile(const std::string& path, const std::string& content = "", mode_t mode = 0644);
void MakeDirectory(const std::string& path, mode_t mode = 0755);
void Append(const std::string& path, const std::string& content);
// Copies picket-probe-KIND (see program/main.cc) from beside this executable.
void InstallProgram(const std::string& kind, const std::string& path);

// Closes what an open returned, and turns its number into 0.
int Opened(long fd);
ssize_t Put(int fd, const std::string& bytes);
// One read.
std::string Get(int fd, size_t size = kPageSize);
// From the current offset to the end.
std::string Rest(int fd);
std::string Content(const std::string& path);
std::string Target(const std::string& path, int directory = AT_FDCWD);
std::string Cwd();
// /proc/self/fd/N.
std::string ProcFd(int fd);

// Type, mode, links, owner and, but for directories, size. Paths are not followed.
std::string Describe(const struct stat& status);
std::string Describe(const std::string& path);
std::string Describe(int fd);
// Type and mode alone, for files that the probe did not make.
std::string Mode(const std::string& path);
struct stat StatusOf(const std::string& path);
struct stat StatusOf(int fd);
bool SameFile(const struct stat& one, const struct stat& other);

// Sorted, without the dots.
std::vector<std::string> Names(const std::string& path);
std::string List(const std::string& path);
// Reports everything at and beneath a path.
void ShowTree(const std::string& path);

// Runs `body` in seed/, whose files are older than the sandbox, and then in a twin made just now.
void InOldAndNewTree(void (*body)());

// An address that can be neither read nor written.
void* Inaccessible();
template <typename T = char>
T* Bad() {
  return static_cast<T*>(Inaccessible());
}
// A copy of `bytes`, with no terminator added, that an inaccessible page follows.
char* AtPageEnd(const std::string& bytes);

}  // namespace picket::probes
