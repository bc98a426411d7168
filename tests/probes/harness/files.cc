#include "tests/probes/harness/files.h"

#include <dirent.h>
#include <sys/mman.h>

#include <algorithm>
#include <climits>

#include "tests/probes/harness/seed.h"

namespace picket::probes {
namespace {

std::string TypeAndMode(mode_t mode) {
  return "?pc?d?b?-?l?s???"[IFTODT(mode)] + Octal(mode & ALLPERMS);
}

void Store(const std::string& path, const std::string& content, int flags, mode_t mode) {
  const int fd = MUST(open(path.c_str(), O_WRONLY | flags, mode));
  MUST(Put(fd, content));
  close(fd);
}

}  // namespace

void MakeFile(const std::string& path, const std::string& content, mode_t mode) {
  const mode_t mask = umask(0);
  Store(path, content, O_CREAT | O_TRUNC, mode);
  umask(mask);
  if ((StatusOf(path).st_mode & ALLPERMS) != mode) MUST(chmod(path.c_str(), mode));
}

void MakeDirectory(const std::string& path, mode_t mode) {
  MUST(mkdir(path.c_str(), mode));
  if ((StatusOf(path).st_mode & ALLPERMS) != mode) MUST(chmod(path.c_str(), mode));
}

void Append(const std::string& path, const std::string& content) {
  Store(path, content, O_APPEND, 0);
}

void InstallProgram(const std::string& kind, const std::string& path) {
  const int source = MUST(open((Target("/proc/self/exe") + "-" + kind).c_str(), O_RDONLY));
  MakeFile(path, Rest(source), 0755);
  close(source);
}

int Opened(long fd) { return fd < 0 ? -1 : close(static_cast<int>(fd)); }

ssize_t Put(int fd, const std::string& bytes) { return write(fd, bytes.data(), bytes.size()); }

std::string Get(int fd, size_t size) {
  std::string bytes(size, '\0');
  const ssize_t count = read(fd, bytes.data(), size);
  return count < 0 ? Error() : bytes.substr(0, count);
}

std::string Rest(int fd) {
  std::string bytes;
  char piece[8 * kPageSize];
  while (const ssize_t count = read(fd, piece, sizeof piece)) {
    if (count < 0) return bytes + Error();
    bytes.append(piece, count);
  }
  return bytes;
}

std::string Content(const std::string& path) {
  const int fd = open(path.c_str(), O_RDONLY);
  if (fd < 0) return Error();
  std::string bytes = Rest(fd);
  close(fd);
  return bytes;
}

std::string Target(const std::string& path, int directory) {
  char target[PATH_MAX];
  const ssize_t size = readlinkat(directory, path.c_str(), target, sizeof target);
  return size < 0 ? Error() : std::string(target, size);
}

std::string Cwd() {
  char path[PATH_MAX];
  return syscall(SYS_getcwd, path, sizeof path) < 0 ? Error() : path;
}

std::string ProcFd(int fd) { return "/proc/self/fd/" + std::to_string(fd); }

std::string Describe(const struct stat& status) {
  std::string text = TypeAndMode(status.st_mode) + " links=" + std::to_string(status.st_nlink) +
                     " owner=" + std::to_string(status.st_uid) + ":" +
                     std::to_string(status.st_gid);
  if (!S_ISDIR(status.st_mode)) text += " size=" + std::to_string(status.st_size);
  return text;
}

std::string Describe(const std::string& path) {
  struct stat status {};
  return lstat(path.c_str(), &status) < 0 ? Error() : Describe(status);
}

std::string Describe(int fd) {
  struct stat status {};
  return fstat(fd, &status) < 0 ? Error() : Describe(status);
}

std::string Mode(const std::string& path) {
  struct stat status {};
  return lstat(path.c_str(), &status) < 0 ? Error() : TypeAndMode(status.st_mode);
}

struct stat StatusOf(const std::string& path) {
  struct stat status {};
  MUST(lstat(path.c_str(), &status));
  return status;
}

struct stat StatusOf(int fd) {
  struct stat status {};
  MUST(fstat(fd, &status));
  return status;
}

bool SameFile(const struct stat& one, const struct stat& other) {
  return one.st_dev == other.st_dev && one.st_ino == other.st_ino;
}

std::vector<std::string> Names(const std::string& path) {
  DIR* directory = opendir(path.c_str());
  if (directory == nullptr) return {Error()};
  std::vector<std::string> names;
  while (const dirent* entry = readdir(directory)) {
    const std::string name = entry->d_name;
    if (name != "." && name != "..") names.push_back(name);
  }
  closedir(directory);
  std::sort(names.begin(), names.end());
  return names;
}

std::string List(const std::string& path) { return Join(Names(path)); }

void ShowTree(const std::string& path) {
  constexpr off_t kLongestShown = 64;
  struct stat status {};
  const bool found = lstat(path.c_str(), &status) == 0;
  std::string text = found ? Describe(status) : Error();
  if (S_ISLNK(status.st_mode)) text += " " + Target(path);
  if (S_ISREG(status.st_mode) && status.st_size <= kLongestShown) text += " " + Content(path);
  Report({__FILE__, __LINE__, path.c_str()}, text);
  if (!S_ISDIR(status.st_mode)) return;
  const std::string prefix = path + "/";
  for (const std::string& name : Names(path)) ShowTree(prefix + name);
}

void InOldAndNewTree(void (*body)()) {
  const std::string start = Cwd();
  MakeTree("twin");
  for (const char* tree : {"seed", "twin"}) {
    const Context context(tree);
    MUST(chdir(tree));
    body();
    MUST(chdir(start.c_str()));
  }
}

void* Inaccessible() {
  static void* const kPage =
      mmap(nullptr, kPageSize, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return kPage;
}

char* AtPageEnd(const std::string& bytes) {
  const size_t size = (bytes.size() / kPageSize + 1) * kPageSize;
  auto* start = static_cast<char*>(
      mmap(nullptr, size + kPageSize, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  MUST(mprotect(start, size, PROT_READ | PROT_WRITE));
  char* copy = start + size - bytes.size();
  bytes.copy(copy, bytes.size());
  return copy;
}

}  // namespace picket::probes
