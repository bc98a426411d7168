// A program to run, and where programs are found.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace picket::bench {

using Words = std::vector<std::string>;

// The jobs' PATH. Every peer can show these folders.
inline constexpr std::string_view kJobPath = "/usr/local/bin:/usr/bin:/bin";

struct Bind {
  std::string source;
  std::string target;
};

struct Command {
  Words argv;  // The first is looked up in kJobPath, or with "./" in `folder`.
  Words environment;
  std::string folder;
  // If there are any, it gets a mount namespace of its own with these, read-only. Takes root.
  std::vector<Bind> binds;
  // It makes a cgroup beside its caller's, so it must not be put in another first.
  bool makes_cgroup = false;
};

// The absolute path of a program that is given by its path, or by its name in one of `folders`.
std::optional<std::string> FindProgram(const std::string& name, std::string_view folders);

}  // namespace picket::bench
