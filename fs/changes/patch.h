// Changes as a patch that `git apply` takes.
#pragma once

#include <optional>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "fs/changes/changes.h"

namespace picket::fs::changes {

// Receives whole lines. Those of a text file are the guest's bytes, unescaped.
using PatchSink = absl::FunctionRef<absl::Status(std::string_view)>;

// Why a patch cannot carry all of a change, if it cannot.
enum class Omission { kGitDirectory, kEmptyDirectory, kSpecialFile, kPermissions };
std::optional<Omission> OmissionOf(const Change& change);

// Writes what a patch can carry of one change. Memory use does not grow with a file's size.
absl::Status WritePatch(const Workspace& workspace, const Change& change, PatchSink sink);

// One version of a regular file or a symlink. Its mode is 0 if there is none.
struct Version {
  mode_t mode = 0;
  OwnedFd content;
};

// The same, for versions from anywhere.
absl::Status WritePatch(const std::string& path, Version old_version, Version new_version,
                        PatchSink sink);

}  // namespace picket::fs::changes
