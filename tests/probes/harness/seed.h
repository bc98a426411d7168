// The files that probes work on.
#pragma once

#include <ctime>
#include <string>

namespace picket::probes {

inline constexpr int kManyFiles = 300;
// When the files of a tree were last modified, so that a later change shows without waiting.
inline constexpr time_t kSeedTime = 1'000'000'000;

// Makes a folder with one of each kind of name in it.
void MakeTree(const std::string& path);

// Makes seed/, such a tree; many/, a large folder; and `program`, an executable.
void MakeSeed();

}  // namespace picket::probes
