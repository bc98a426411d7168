#include "tests/support/scratch.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>

#include "base/fd.h"
#include "base/strings.h"
#include "tests/support/must.h"

namespace picket::test {
namespace {

namespace files = std::filesystem;

constexpr size_t kLargestFile = size_t{1} << 30;

// $TMPDIR is often private, and some tests run as another user.
files::path TemporaryFolder() {
  const files::path preferred = files::canonical(files::temp_directory_path());
  return OpenToAll(preferred) ? preferred : files::canonical("/tmp");
}

// Tests leave folders that their owner may not list or change.
void Unlock(const files::path& folder) {
  std::error_code ignored;
  files::permissions(folder, files::perms::owner_all, files::perm_options::add, ignored);
  for (const auto& entry : files::directory_iterator(folder, ignored)) {
    if (files::is_directory(entry.symlink_status(ignored))) Unlock(entry.path());
  }
}

}  // namespace

Scratch::Scratch(std::optional<uid_t> owner)
    : owner_(owner), path_(TemporaryFolder() / "picket-test-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) Must<Ok>(LastErrno(), path_);
  Must(Succeeded(chmod(path_.c_str(), 0755)), path_);
  HandOver(path_);
}

Scratch::~Scratch() {
  Unlock(path_);
  std::error_code ignored;
  files::remove_all(path_, ignored);
}

std::string Scratch::Path(std::string_view name) const {
  return name.empty() ? path_ : Cat(path_, "/", name);
}

std::string Scratch::MakeDirectory(std::string_view name) const {
  std::string path = PrepareParent(name);
  if (files::create_directory(path)) {
    Must(Succeeded(chmod(path.c_str(), 0755)), path);
    HandOver(path);
  }
  return path;
}

std::string Scratch::Write(std::string_view name, std::string_view content, mode_t mode) const {
  std::string path = PrepareParent(name);
  const OwnedFd file = Must(OpenAt(AT_FDCWD, path, O_WRONLY | O_CREAT | O_TRUNC, mode), path);
  Must(WriteAll(file.get(), content), path);
  HandOver(path);
  Must(Succeeded(fchmod(file.get(), mode)), path);
  return path;
}

std::string Scratch::Symlink(std::string_view name, std::string_view target) const {
  std::string path = PrepareParent(name);
  files::create_symlink(target, path);
  HandOver(path);
  return path;
}

std::string Scratch::Read(std::string_view name) const { return ReadFile(Path(name)); }

bool Scratch::Exists(std::string_view name) const {
  return files::exists(files::symlink_status(Path(name)));
}

mode_t Scratch::Mode(std::string_view name) const {
  struct stat info {};
  Must(Succeeded(lstat(Path(name).c_str(), &info)), Path(name));
  return info.st_mode & ALLPERMS;
}

std::string Scratch::PrepareParent(std::string_view name) const {
  const size_t slash = name.rfind('/');
  if (slash != std::string_view::npos) MakeDirectory(name.substr(0, slash));
  return Path(name);
}

void Scratch::HandOver(const std::string& path) const {
  if (owner_) Must(Succeeded(lchown(path.c_str(), *owner_, *owner_)), path);
}

std::string ReadFile(const std::string& path) {
  return Must(ReadFileAt(AT_FDCWD, path, kLargestFile), path);
}

bool OpenToAll(const files::path& folder) {
  if ((files::status(folder).permissions() & files::perms::others_exec) == files::perms::none) {
    return false;
  }
  return !folder.has_relative_path() || OpenToAll(folder.parent_path());
}

}  // namespace picket::test
