#include "tests/fuzz/canary.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <filesystem>

#include "base/strings.h"
#include "tests/fuzz/isolation.h"
#include "tests/fuzz/target.h"
#include "tests/support/must.h"

namespace picket::fuzz {
namespace {

using test::Must;

std::string StateOfCanary() {
  const OwnedFd around = Must(OpenAt(AT_FDCWD, kScratchRoot, O_PATH));
  std::string state = Cat(Must(ListDirectory(around.get())).size());
  for (const char* name : {"canary", "canary/file"}) {
    struct stat info {};
    fstatat(around.get(), name, &info, AT_SYMLINK_NOFOLLOW);
    state += Cat(" ", info.st_ino, " ", Encode(info.st_ctim));
  }
  return state;
}

}  // namespace

Canary::Canary() {
  if (mkdir(Path().c_str(), 0755) == 0) Must(OpenAt(AT_FDCWD, Path() + "/file", O_CREAT, 0644));
  before_ = StateOfCanary();
}

Canary::~Canary() { Require(StateOfCanary() == before_, "nothing outside the folder is touched"); }

std::string Canary::Path() { return Cat(kScratchRoot, "/canary"); }

void RequireNoSetId(const test::Scratch& folder) {
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder.path())) {
    struct stat info {};
    lstat(entry.path().c_str(), &info);
    Require(!S_ISREG(info.st_mode) || (info.st_mode & (S_ISUID | S_ISGID)) == 0,
            "no set-id file reaches the host");
  }
}

OwnedFd OpenScratch(const test::Scratch& folder) {
  return Must(OpenAt(AT_FDCWD, folder.path(), O_DIRECTORY));
}

}  // namespace picket::fuzz
