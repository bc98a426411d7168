// Makes files from hostile entries. Nothing is written outside the folder that it is given.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "base/fd.h"
#include "transfer/entries.h"

namespace picket::transfer {

struct WriteOptions {
  // Every path lies beneath this name in the folder, and the empty path is that name itself.
  std::string top;
  // The folder is the root of a system. A symlink on the way is followed within it, where otherwise
  // it is an error. Owners, if we are root, and set-id bits are kept.
  bool as_root = false;
  uint64_t max_bytes = UINT64_MAX;  // Each entry counts as a block more than its content.
};

// "a/b" for "./a//b/" or "/a/b". An error if it has "..".
absl::StatusOr<std::string> CleanPath(std::string_view path);

class TreeWriter {
 public:
  struct Place {
    OwnedFd parent;
    std::string name;
  };

  // Borrows `folder`.
  TreeWriter(int folder, WriteOptions options) : folder_(folder), options_(std::move(options)) {}

  // Replaces what is there, unless that is a directory or, but for a root, this is one. Makes
  // missing parents. Leaves out devices and sockets.
  absl::Status Add(const wire::FileEntry& entry, const Source& content);
  absl::Status AddAll(EntryReader& reader);
  // Gives the directories their modes and times.
  absl::Status Finish();

  // Where a path leads, but for its last name. Makes missing parents.
  absl::StatusOr<Place> Reach(std::string_view path);
  uint64_t bytes() const { return bytes_; }

 private:
  Result<OwnedFd> OpenFolder(const std::string& path, int flags) const;
  Result<OwnedFd> MakeFolders(const std::string& path);
  absl::Status AddFile(const Place& place, const wire::FileEntry& entry, const Source& content);
  Result<> AddOther(const Place& place, const wire::FileEntry& entry);
  Result<> SetAttributes(int file, const wire::FileEntry& entry) const;
  absl::Status Count(uint64_t bytes);
  std::string Shown(std::string_view path) const;

  int folder_;
  WriteOptions options_;
  uint64_t bytes_ = 0;
  std::map<std::string, wire::FileEntry, std::greater<>> directories_;  // Children first.
};

}  // namespace picket::transfer
