// What lock files, and the lists that they are made from, say that a project depends on. Pure.
#pragma once

#include <array>
#include <optional>
#include <set>
#include <string>
#include <string_view>

namespace picket::sandbox {

// Where they are in most projects.
inline constexpr auto kUsualLockFiles = std::to_array<std::string_view>(
    {"package.json", "package-lock.json", "node_modules/.package-lock.json", "npm-shrinkwrap.json",
     "yarn.lock", "pnpm-lock.yaml", "requirements.txt", "poetry.lock", "uv.lock", "Cargo.lock",
     "go.sum"});

struct LockFormat {
  std::string_view manager;
  bool exact = true;  // It gives versions, not ranges.
  // Gives "NAME@VERSION" for each entry. Nothing if the text cannot be understood.
  std::optional<std::set<std::string>> (*parse)(std::string_view text);
};

// By its path in the workspace. Nothing for any other file, and for one of an installed package.
std::optional<LockFormat> LockFormatOf(std::string_view path);

// Whether `path` lies in a folder that a package manager fills.
bool IsInstalledFile(std::string_view path);

}  // namespace picket::sandbox
