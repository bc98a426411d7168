// Listing directories. The order of entries belongs to the file system, so it is never printed.

#include <dirent.h>

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "tests/probes/harness/files.h"
#include "tests/probes/harness/seed.h"

namespace picket::probes {
namespace {

struct Entry {
  std::string name;
  ino_t inode;
  off_t next;
  int type;

  bool operator==(const Entry&) const = default;
};

std::vector<Entry> Batch(int fd, size_t size) {
  std::vector<char> buffer(size + sizeof(dirent64));
  const ssize_t filled = MUST(getdents64(fd, buffer.data(), size));
  std::vector<Entry> entries;
  for (ssize_t at = 0; at < filled;) {
    const auto* entry = reinterpret_cast<const dirent64*>(&buffer[at]);
    entries.push_back({entry->d_name, entry->d_ino, entry->d_off, entry->d_type});
    at += entry->d_reclen;
  }
  return entries;
}

std::vector<Entry> Remaining(int fd, size_t size = 1024) {
  std::vector<Entry> entries;
  for (auto batch = Batch(fd, size); !batch.empty(); batch = Batch(fd, size)) {
    entries.insert(entries.end(), batch.begin(), batch.end());
  }
  return entries;
}

std::string Sorted(std::vector<std::string> words) {
  std::sort(words.begin(), words.end());
  return Join(words);
}

PROBE(listing_types_and_inodes) {
  InOldAndNewTree([] {
    MUST(mkfifo("fifo", 0600));
    MUST(mknod("socket", S_IFSOCK | 0600, 0));
    MUST(rename("dir/sub", "sub"));
    MUST(renameat2(AT_FDCWD, "empty", AT_FDCWD, "loop", RENAME_EXCHANGE));
    MUST(unlink("other"));
    Append("file", "more");
    std::vector<std::string> facts;
    for (const Entry& entry : Remaining(MUST(open(".", O_RDONLY)))) {
      const bool right = entry.inode == StatusOf(entry.name).st_ino;
      facts.push_back(entry.name + ":" + std::to_string(entry.type) +
                      (right ? "" : ":wrong-inode"));
    }
    SHOW(Sorted(facts));
  });
}

PROBE(listing_buffers) {
  const int fd = MUST(open("many", O_RDONLY));
  char buffer[256];
  SHOW(getdents64(fd, buffer, 0));
  SHOW(getdents64(fd, buffer, 23));
  SHOW(getdents64(fd, Bad(), sizeof buffer));
  SHOW(getdents64(kClosedFd, buffer, sizeof buffer));
  SHOW(getdents64(open("seed/file", O_RDONLY), buffer, sizeof buffer));
  SHOW(getdents64(open("seed", O_PATH), buffer, sizeof buffer));
  SHOW(getdents64(STDOUT_FILENO, buffer, sizeof buffer));
  SHOW(Remaining(fd).size());
  SHOW(getdents64(fd, buffer, 1));
  SHOW(getdents64(fd, Bad(), sizeof buffer));
  for (const size_t size : {24, 47, 48, 4096, 1 << 20}) {
    const Context context(std::to_string(size));
    SHOW(lseek(fd, 0, SEEK_SET));
    const size_t first = Batch(fd, size).size();
    SHOW(first);
    SHOW(Remaining(fd, size).size());
  }
}

PROBE(listing_old_call) {
  constexpr size_t kLengthOffset = 16;
  constexpr size_t kNameOffset = 18;
  char buffer[1024];
  const long filled = syscall(SYS_getdents, open("seed/dir", O_RDONLY), buffer, sizeof buffer);
  SHOW(filled);
  std::vector<std::string> facts;
  uint16_t length = 0;
  for (long at = 0; at < filled; at += length) {
    memcpy(&length, &buffer[at + kLengthOffset], sizeof length);
    facts.push_back(&buffer[at + kNameOffset] + (":" + std::to_string(buffer[at + length - 1])));
  }
  SHOW(Sorted(facts));
}

PROBE(listing_seeks) {
  MakeFile("many/new");
  const int fd = MUST(open("many", O_RDONLY));
  Batch(fd, 1024);
  SHOW(lseek(fd, 0, SEEK_SET));
  const std::vector<Entry> all = Remaining(fd);
  SHOW(all.size());
  for (const int index : {250, 7, 150, 0, kManyFiles + 2}) {
    const Context context(std::to_string(index));
    const off_t position = all.at(index).next;
    SHOW(lseek(fd, position, SEEK_SET) == position);
    SHOW(Remaining(fd) == std::vector<Entry>(all.begin() + index + 1, all.end()));
  }
  SHOW(lseek(fd, -1, SEEK_SET));
  MUST(lseek(fd, 0, SEEK_SET));
  const off_t after_batch = Batch(fd, 240).back().next;
  SHOW(lseek(fd, 0, SEEK_CUR) == after_batch);
  SHOW(Batch(dup(fd), 240).size());
  SHOW(Batch(open("many", O_RDONLY), 240).size());
  SHOW(Remaining(fd).size());
  MakeFile("many/newer");
  MakeFile("many/newest");
  MUST(unlink("many/f7"));
  MUST(lseek(fd, 0, SEEK_SET));
  SHOW(Remaining(fd).size());
}

PROBE(listing_while_unlinking) {
  const int fd = MUST(open("many", O_RDONLY));
  int removed = 0;
  for (auto batch = Batch(fd, 200); !batch.empty(); batch = Batch(fd, 200)) {
    for (const Entry& entry : batch) removed += unlinkat(fd, entry.name.c_str(), 0) == 0 ? 1 : 0;
  }
  SHOW(removed);
  SHOW(rmdir("many"));
  char buffer[256];
  SHOW(lseek(fd, 0, SEEK_SET));
  SHOW(getdents64(fd, buffer, sizeof buffer));
}

// Entries that stay put are listed exactly once, whatever happens to the others.
PROBE(listing_while_changing) {
  const int fd = MUST(open("many", O_RDONLY));
  std::vector<std::string> seen;
  int round = 0;
  for (auto batch = Batch(fd, 200); !batch.empty(); batch = Batch(fd, 200), ++round) {
    for (const Entry& entry : batch) {
      if (entry.name.starts_with("f")) seen.push_back(entry.name);
    }
    MakeFile("many/a" + std::to_string(round));
    MakeFile("many/z" + std::to_string(round));
    unlink(("many/a" + std::to_string(round - 2)).c_str());
    if (round == 3) Append("many/f200", "x");
    if (round == 5) {
      MUST(rename("many", "away"));
      MUST(rename("away", "many"));
    }
  }
  SHOW(seen.size());
  std::sort(seen.begin(), seen.end());
  SHOW(std::adjacent_find(seen.begin(), seen.end()) == seen.end());
}

}  // namespace
}  // namespace picket::probes
