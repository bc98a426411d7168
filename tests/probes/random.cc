// Long fixed sequences of mixed changes, which reach states that nobody thought to write down.

#include <cstdint>
#include <cstdio>

#include "tests/probes/harness/files.h"

namespace picket::probes {
namespace {

class Sequence {
 public:
  explicit Sequence(uint64_t seed) : state_(seed) {}

  void Run() {
    for (int step = 0; step < 1500; ++step) {
      const std::string path = Path();
      const std::string second = Path();
      const Context context(Join({std::to_string(step), path, second}));
      Pick(2) == 0 ? ChangeName(path.c_str(), second.c_str()) : UseFile(path);
      if (step % 300 == 299) ShowTree(".");
      ArmWatchdog();
    }
  }

 private:
  static constexpr int kHeld = 4;

  int Pick(int bound) {
    state_ = state_ * 6364136223846793005U + 1442695040888963407U;
    return static_cast<int>((state_ >> 33) % bound);
  }

  // No dots and no leading slash, so that it cannot lead out of the tree.
  std::string Path() {
    constexpr const char* kParents[] = {"", "", "", "", "dir/", "dir/", "empty/", "dir/sub/"};
    constexpr const char* kNames[] = {"file", "linked", "linked2", "linked3", "dir",
                                      "sub",  "empty",  "inner",   "deep",    "to-dir"};
    const std::string parent = kParents[Pick(std::size(kParents))];
    return parent + kNames[Pick(std::size(kNames))];
  }

  void ChangeName(const char* path, const char* second) {
    switch (Pick(10)) {
      case 0:
      case 1:
        return SHOW(mkdir(path, 0755));
      case 2:
        return SHOW(rmdir(path));
      case 3:
        return SHOW(unlink(path));
      case 4:
        return SHOW(link(path, second));
      case 5:
        return Pick(3) == 0 ? SHOW(symlink(second, path)) : SHOW(unlink(path));
      case 6:
        return SHOW(renameat2(AT_FDCWD, path, AT_FDCWD, second, RENAME_EXCHANGE));
      case 7:
        return SHOW(renameat2(AT_FDCWD, path, AT_FDCWD, second, RENAME_NOREPLACE));
      default:
        return SHOW(rename(path, second));
    }
  }

  void UseFile(const std::string& path) {
    int& held = held_[Pick(kHeld)];
    switch (Pick(10)) {
      case 0:
        return SHOW(Reopen(held, path, O_RDONLY));
      case 1:
        return SHOW(Reopen(held, path, O_RDWR | O_APPEND | O_CREAT));
      case 2:
        return SHOW(Put(held, std::to_string(Pick(100))));
      case 3:
        return SHOW(Get(held, 3));
      case 4:
        return SHOW(Describe(held));
      case 5:
        return SHOW(truncate(path.c_str(), Pick(5)));
      case 6:
        return SHOW(chmod(path.c_str(), 0700 | Pick(0100)));
      case 7:
        return SHOW(fchmod(held, 0700 | Pick(0100)));
      case 8:
        return SHOW(List(path));
      default:
        return SHOW(Describe(path) + " " + Content(path));
    }
  }

  static int Reopen(int& held, const std::string& path, int flags) {
    const int fd = open(path.c_str(), flags, 0644);
    if (fd < 0) return -1;
    close(held);
    held = fd;
    return 0;
  }

  uint64_t state_;
  int held_[kHeld] = {-1, -1, -1, -1};
};

void RunInSeed(uint64_t seed) {
  MUST(chdir("seed"));
  Sequence(seed).Run();
}

PROBE(random_changes_1) { RunInSeed(1); }
PROBE(random_changes_2) { RunInSeed(2); }
PROBE(random_changes_3) { RunInSeed(3); }
PROBE(random_changes_4) { RunInSeed(4); }

}  // namespace
}  // namespace picket::probes
