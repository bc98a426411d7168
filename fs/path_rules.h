// Holds the guest to a run's path rules, and tells of the files that it uses.
//
// A rule is about a node's path in the view, whichever way the guest reached the node. No change of
// names may take a file out of a rule's reach or bring one in, so that path can be trusted.
//
// There is one set of rules in a process, as there is one view. Until it is given, as in a
// container, all is allowed and nothing is told.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "fs/node.h"
#include "fs/view.h"

namespace picket::policy {
class PathJudge;
struct PathDenial;
}  // namespace picket::policy

namespace picket::fs {

struct FileUse {
  bool writes = false;
  std::string_view operation;
  std::string path;
  std::string new_path;
};

// Told of each use, with the denial if it was refused.
using FileWitness = std::function<void(const FileUse&, const policy::PathDenial*)>;

// `judge` is null if there are no rules.
void EnforcePathRules(const policy::PathJudge* judge, FileWitness witness);

enum class EntryChange : uint8_t {
  kEmptyDirectory,  // Made or removed.
  kFile,            // Made, removed or moved.
  kTree,            // A directory moved, or a symlink made, removed or moved.
};

enum class EntryAct : uint8_t {
  kMake,
  kOpenNew,  // To be followed by AfterOpenNew.
  kLink,
  kRemove,
  kMove,           // From the name, or to it.
  kMoveGitConfig,  // To the name, with what PlainGitConfig returned.
};

bool IsHidden(const Node& node);

// These give EACCES, and tell the witness.
Result<> CheckVisible(const Node& node);
// Of content or attributes. With no `operation` it is only a question, of which nobody is told.
Result<> CheckRulesOnFile(Node& node, std::string_view operation);
Result<> CheckRulesOnEntry(Node& directory, const std::string& name, EntryChange change,
                           EntryAct act);
// For what is reached through `moved`, if that is a directory or a symlink.
Result<> CheckRulesBeneath(View& view, const NodePtr& moved, const Node& to,
                           const std::string& name);

// What has been done. A read is told only for a file that is not the system's.
void NoteRead(const Node& file);
void NoteChange(std::string_view operation, const Node& node);
void NoteNewName(std::string_view operation, const Node& node, const Node& directory,
                 const std::string& name);
void NoteMade(Node& node);
void NoteRemoved(Node& node);

// Git must be able to make repositories and worktrees, though their files are protected. The guest
// writes to a descriptor unseen, so it never gets one of such a file: the sentry writes these.

// Fills a new file of that kind, and swaps its descriptor for one that does not write to it.
Result<> AfterOpenNew(OpenNode& made);
// The content of `source`, if moving it to `name` would give harmless settings to a repository that
// the guest has made. The caller must move a copy in its place.
std::optional<std::string> PlainGitConfig(Node& source, Node& directory, const std::string& name);

}  // namespace picket::fs
