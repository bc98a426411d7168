// picket-helper: runs inside a sandbox that stays up, to read and write files for those outside. It
// is a guest like any other, so path rules and the audit log cover it, and it holds no authority.
//
// It writes entries (entries.h) to standard output. If it fails, it says why on standard error and
// exits with the absl::StatusCode.

#include <fcntl.h>
#include <mntent.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <set>
#include <span>

#include "absl/strings/numbers.h"
#include "base/status.h"
#include "base/strings.h"
#include "transfer/services.h"
#include "transfer/tree_reader.h"
#include "transfer/tree_writer.h"
#include "wire/launch.h"

namespace picket::transfer {
namespace {

namespace files = std::filesystem;
using Words = std::span<const std::string>;

// Such as those of /proc, whose size says nothing.
constexpr size_t kMaxGenerated = size_t{16} << 20;

Sink Output() { return WriteTo(STDOUT_FILENO, "the output"); }

void Complain(const absl::Status& status) {
  WriteAll(STDERR_FILENO, Cat(status.message(), "\n")).IgnoreError();
}

absl::Status StatusOf(const std::error_code& error, const std::string& what) {
  return error ? ErrnoStatus(Errno{error.value()}, what) : absl::OkStatus();
}

absl::Status MakeParents(const std::string& path) {
  std::error_code error;
  const files::path parent = files::path(path).parent_path();
  if (!parent.empty()) files::create_directories(parent, error);
  return StatusOf(error, "cannot make " + parent.native());
}

int NumberOf(const std::string& text) {
  int number = 0;
  return absl::SimpleAtoi(text, &number) ? number : 0;
}

absl::Status Stat(Words words) {
  return PackTree(words[0], {.depth = 0, .content = false}, Output());
}

absl::Status List(Words words) {
  return PackTree(words[0] + "/",
                  {.depth = NumberOf(words[1]), .content = false, .on_denied = Complain}, Output());
}

absl::Status Pack(Words words) { return PackTree(words[0], {}, Output()); }

// Leaves out other mounts, and what the sentry makes up.
absl::Status PackMount(Words words) {
  std::set<std::string> mounts;
  FILE* table = setmntent("/proc/self/mounts", "r");
  if (table == nullptr) return ErrnoStatus(LastErrno(), "cannot list the mounts");
  while (const mntent* mount = getmntent(table)) mounts.insert(mount->mnt_dir);
  endmntent(table);
  struct stat made_up {};
  TRY_STATUS(Explain(Succeeded(stat(wire::kHelperFolder, &made_up)), wire::kHelperFolder));
  const auto skips = [&](const std::string& path, const struct stat& info) {
    return !path.empty() &&
           (info.st_dev == made_up.st_dev || mounts.contains(files::path(words[0]) / path));
  };
  return PackTree(words[0], {.skips = skips, .on_denied = Complain}, Output());
}

// As cp does: into words[0] under the name words[1] if that is a directory, else as words[0].
absl::Status Unpack(Words words) {
  std::error_code ignored;
  const files::path place = words[0];
  const bool into = files::is_directory(place, ignored) || !place.has_filename();
  const std::string parent = into ? place : place.parent_path() / ".";
  const OwnedFd folder = TRY_STATUS(
      Explain(OpenAt(AT_FDCWD, parent, O_RDONLY | O_DIRECTORY), "cannot copy to " + words[0]));
  EntryReader reader(ReadFrom(STDIN_FILENO, "the input"));
  return TreeWriter(folder.get(), {.top = into ? words[1] : place.filename().native()})
      .AddAll(reader);
}

absl::Status Read(Words words) {
  const std::string what = "cannot read " + words[0];
  const OwnedFd file = TRY_STATUS(Explain(OpenAt(AT_FDCWD, words[0], O_RDONLY | O_NONBLOCK), what));
  struct stat info {};
  TRY_STATUS(Explain(Succeeded(fstat(file.get(), &info)), what));
  if (!S_ISREG(info.st_mode))
    return absl::InvalidArgumentError(what + ": it is not a regular file");
  if (info.st_size > 0) {
    TRY_STATUS(WriteEntry(Output(), EntryOf("", info)));
    return Copy(ContentOf(file.get(), info.st_size, words[0]), Output());
  }
  const std::string text = TRY_STATUS(Explain(ReadAll(file.get(), kMaxGenerated), what));
  info.st_size = std::ssize(text);
  TRY_STATUS(WriteEntry(Output(), EntryOf("", info)));
  return Output()(text);
}

absl::Status Write(Words words) {
  TRY_STATUS(MakeParents(words[0]));
  const OwnedFd file = TRY_STATUS(
      Explain(OpenAt(AT_FDCWD, words[0], O_WRONLY | O_CREAT | O_TRUNC | O_NONBLOCK, 0666),
              "cannot write " + words[0]));
  return Copy(ReadFrom(STDIN_FILENO, "the input"), WriteTo(file.get(), words[0]));
}

absl::Status MakeFolder(Words words) {
  TRY_STATUS(MakeParents(words[0]));
  TRY_STATUS(Explain(Succeeded(mkdir(words[0].c_str(), 0777)), "cannot make " + words[0]));
  return Stat(words);
}

// The workspace and the root are two file systems.
absl::Status Move(Words words) {
  const std::string what = Cat("cannot move ", words[0], " to ", words[1]);
  TRY_STATUS(MakeParents(words[1]));
  std::error_code error;
  files::rename(words[0], words[1], error);
  if (error == std::errc::cross_device_link) {
    using enum files::copy_options;
    files::copy(words[0], words[1], recursive | copy_symlinks | overwrite_existing, error);
    if (!error) files::remove_all(words[0], error);
  }
  TRY_STATUS(StatusOf(error, what));
  return Stat(words.subspan(1));
}

absl::Status Remove(Words words) {
  std::error_code error;
  files::remove_all(words[0], error);
  return StatusOf(error, "cannot remove " + words[0]);
}

absl::Status Watch(Words words) { return WatchFolder(words[0], words[1] == "recursive", Output()); }

absl::Status Connect(Words words) { return JoinPort(NumberOf(words[0])); }

struct Job {
  std::string_view name;
  size_t words;
  absl::Status (*run)(Words);
};

constexpr auto kJobs = std::to_array<Job>({{"stat", 1, Stat},
                                           {"list", 2, List},
                                           {"pack", 1, Pack},
                                           {"pack-mount", 1, PackMount},
                                           {"unpack", 2, Unpack},
                                           {"read", 1, Read},
                                           {"write", 1, Write},
                                           {"mkdir", 1, MakeFolder},
                                           {"move", 2, Move},
                                           {"remove", 1, Remove},
                                           {"watch", 2, Watch},
                                           {"connect", 1, Connect}});

absl::Status Main(Words words) {
  for (const Job& job : kJobs) {
    if (words.size() == job.words + 2 && words[1] == job.name) return job.run(words.subspan(2));
  }
  return absl::InvalidArgumentError("picket-helper is started by picket, not by hand");
}

}  // namespace
}  // namespace picket::transfer

int main(int argc, char** argv) {
  prctl(PR_SET_DUMPABLE, 0);
  signal(SIGPIPE, SIG_IGN);
  const absl::Status status = picket::transfer::Main(std::vector<std::string>(argv, argv + argc));
  if (!status.ok()) picket::transfer::Complain(status);
  _exit(status.raw_code());
}
