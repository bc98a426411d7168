// Folders and files that a test makes for itself. A failure here throws, which fails the test.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace picket::test {

// A new folder that every user can enter, removed with all that is in it. Names are relative to it.
class Scratch {
 public:
  // With an `owner` (which takes root), the folder and all that is made through it are that
  // user's, and of the group with the same number.
  explicit Scratch(std::optional<uid_t> owner = std::nullopt);
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  // Absolute, and free of symlinks.
  const std::string& path() const { return path_; }
  std::string Path(std::string_view name) const;

  // These make missing parents, and return the absolute path.
  std::string MakeDirectory(std::string_view name) const;
  std::string Write(std::string_view name, std::string_view content, mode_t mode = 0644) const;
  std::string Symlink(std::string_view name, std::string_view target) const;

  std::string Read(std::string_view name) const;
  bool Exists(std::string_view name) const;  // A dangling symlink exists.
  mode_t Mode(std::string_view name) const;  // Permission, set-id and sticky bits.

 private:
  std::string PrepareParent(std::string_view name) const;
  void HandOver(const std::string& path) const;

  std::optional<uid_t> owner_;
  std::string path_;
};

std::string ReadFile(const std::string& path);

// Whether a user who owns nothing on the way can enter `folder`.
bool OpenToAll(const std::filesystem::path& folder);

}  // namespace picket::test
