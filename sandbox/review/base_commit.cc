#include "sandbox/review/base_commit.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/fd.h"
#include "base/host_files.h"
#include "base/strings.h"
#include "sandbox/paths.h"

namespace picket::sandbox {
namespace {

constexpr size_t kMaxGitFile = size_t{256} << 20;
constexpr int kMaxSymbolic = 5;

std::string Trimmed(const Result<std::string>& text) {
  return text.ok() ? Cat(absl::StripAsciiWhitespace(*text)) : "";
}

// Empty unless it is a regular file.
std::string Read(const std::string& path) {
  return Trimmed(ReadRegularFile(path, kMaxGitFile, O_NOFOLLOW));
}

std::string From(const std::string& folder, absl::string_view path) {
  return absl::StartsWith(path, "/") ? Cat(path) : Cat(folder, "/", path);
}

std::string ReadReference(const std::string& common, absl::string_view name) {
  if (!absl::StartsWith(name, "refs/") || absl::StrContains(name, "..")) return "";
  // A guest may have left a symlink there that leads to a key.
  std::string loose = Trimmed(ReadRegularFileIn(common, Cat(name), kMaxGitFile));
  if (!loose.empty()) return loose;
  const std::string packed = Read(From(common, "packed-refs"));
  const std::string ending = Cat(" ", name);
  for (absl::string_view line : absl::StrSplit(packed, '\n')) {
    if (absl::ConsumeSuffix(&line, ending)) return Cat(line);
  }
  return "";
}

}  // namespace

std::string BaseCommit(std::string folder) {
  for (; access(Join(folder, ".git").c_str(), F_OK) != 0; folder = Parent(folder)) {
    if (folder == "/") return "";
  }
  std::string git = Join(folder, ".git");
  if (const std::string link = Read(git); link.starts_with("gitdir: ")) {
    git = From(folder, absl::StripPrefix(link, "gitdir: "));
  }
  const std::string common = From(git, Read(From(git, "commondir")));
  std::string head = Read(From(git, "HEAD"));
  for (int step = 0; step < kMaxSymbolic && head.starts_with("ref: "); ++step) {
    head = ReadReference(common, absl::StripPrefix(head, "ref: "));
  }
  const bool is_id =
      (head.size() == 40 || head.size() == 64) && std::ranges::all_of(head, absl::ascii_isxdigit);
  return is_id ? head : "";
}

}  // namespace picket::sandbox
