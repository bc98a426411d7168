#include "fs/changes/libgit.h"

#include <dlfcn.h>
#include <git2/diff.h>
#include <git2/errors.h>
#include <git2/global.h>
#include <git2/odb.h>
#include <git2/version.h>

#include "absl/strings/escaping.h"
#include "base/status.h"
#include "base/strings.h"

namespace picket::fs::changes {
namespace {

constexpr const char* kLibrary = "libgit2.so." LIBGIT2_SOVERSION;

struct Functions {
  decltype(&git_libgit2_init) init = nullptr;
  decltype(&git_error_last) last_error = nullptr;
  decltype(&git_diff_buffers) diff_buffers = nullptr;
  decltype(&git_odb_hashfile) hash_file = nullptr;

  absl::Status Check(int result) const {
    if (result >= 0) return absl::OkStatus();
    const git_error* error = last_error();
    return absl::InternalError(Cat("libgit2: ", error != nullptr ? error->message : "failed"));
  }
};

template <typename Function>
bool Find(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(dlsym(library, name));
  return function != nullptr;
}

absl::StatusOr<Functions> Load() {
  Functions git;
  void* library = dlopen(kLibrary, RTLD_LAZY | RTLD_LOCAL);
  if (library == nullptr || !Find(library, "git_libgit2_init", git.init) ||
      !Find(library, "git_error_last", git.last_error) ||
      !Find(library, "git_diff_buffers", git.diff_buffers) ||
      !Find(library, "git_odb_hashfile", git.hash_file)) {
    return absl::FailedPreconditionError(
        Cat("a patch needs libgit2 " LIBGIT2_SOVERSION "; install it (", dlerror(), ")"));
  }
  TRY_STATUS(git.Check(git.init()));
  return git;
}

const absl::StatusOr<Functions>& Library() {
  static const auto* const kLoaded = new absl::StatusOr<Functions>(Load());
  return *kLoaded;
}

int OnHunk(const git_diff_delta* /*delta*/, const git_diff_hunk* hunk, void* text) {
  static_cast<std::string*>(text)->append(hunk->header, hunk->header_len);
  return 0;
}

int OnLine(const git_diff_delta* /*delta*/, const git_diff_hunk* /*hunk*/,
           const git_diff_line* line, void* text) {
  std::string& hunks = *static_cast<std::string*>(text);
  // The other kinds are "\ No newline at end of file", which comes whole.
  if (line->origin == ' ' || line->origin == '+' || line->origin == '-') hunks += line->origin;
  hunks.append(line->content, line->content_len);
  return 0;
}

}  // namespace

absl::StatusOr<std::string> TextHunks(std::string_view before, std::string_view after) {
  const Functions git = TRY_STATUS(Library());
  const git_diff_options options{
      .version = GIT_DIFF_OPTIONS_VERSION,
      .flags = GIT_DIFF_FORCE_TEXT | GIT_DIFF_INDENT_HEURISTIC,
      .ignore_submodules = GIT_SUBMODULE_IGNORE_UNSPECIFIED,
      .context_lines = 3,
  };
  std::string hunks;
  TRY_STATUS(
      git.Check(git.diff_buffers(before.data(), before.size(), nullptr, after.data(), after.size(),
                                 nullptr, &options, nullptr, nullptr, OnHunk, OnLine, &hunks)));
  return hunks;
}

absl::StatusOr<std::string> BlobId(int fd) {
  const Functions git = TRY_STATUS(Library());
  git_oid id{};
  TRY_STATUS(git.Check(git.hash_file(&id, Cat("/proc/self/fd/", fd).c_str(), GIT_OBJECT_BLOB)));
  return absl::BytesToHexString({reinterpret_cast<const char*>(id.id), sizeof id.id});
}

}  // namespace picket::fs::changes
