// Path resolution, by Linux's rules. ".." is the parent in the view, and a symlink's target is
// resolved in the view, so no path leads out of it.
#pragma once

#include <string>
#include <string_view>

#include "fs/node.h"
#include "fs/view.h"

namespace picket::fs {

// Follows a walk that changes nothing.
class Onlooker {
 public:
  virtual ~Onlooker() = default;
  // For a directory in which the walk meets "." or "..".
  virtual void OnEnter(const NodePtr& directory) = 0;
  // In place of View::Child.
  virtual Result<NodePtr> Child(const NodePtr& directory, std::string_view name) = 0;
};

// Someone acting on a view.
struct Caller {
  View& view;
  const Credentials& credentials;
  NodePtr chroot;  // What they have for a root, if not the view's.
  mode_t umask = 0;
  Onlooker* onlooker = nullptr;
  // The RESOLVE_* flags of openat2. With those that confine a walk, `chroot` is where it starts.
  uint64_t resolve = 0;

  const NodePtr& root() const { return chroot ? chroot : view.root(); }
};

// All of a path but its last name, resolved.
struct Parent {
  NodePtr directory;
  std::string name;  // Empty for "/".
  bool trailing_slash = false;

  // The name is one that can be made or removed.
  bool ordinary() const { return !name.empty() && name != "." && name != ".."; }
};

// The resolution of one path. Relative paths start at `start`.
class Walk {
 public:
  explicit Walk(const Caller& caller) : caller_(caller) {}

  Result<NodePtr> Resolve(NodePtr start, std::string_view path, bool follow);
  Result<Parent> ResolveParent(NodePtr start, std::string_view path);
  // What the last name leads to, a symlink as itself.
  Result<NodePtr> Last(const Parent& parent);
  // Counts a symlink that is to be followed: ELOOP past Linux's limit. Returns its Jump.
  Result<NodePtr> EnterLink(Node& link);

 private:
  Result<NodePtr> Step(const NodePtr& directory, std::string_view name);
  Result<NodePtr> Follow(NodePtr directory, NodePtr node);
  Result<NodePtr> Move(const Node& from, NodePtr to) const;
  bool Forbids(uint64_t flags) const { return (caller_.resolve & flags) != 0; }

  Caller caller_;
  int links_ = 0;
};

// Whether the caller may read, write or execute: a mask of R_OK, W_OK and X_OK. Says nothing of
// read-only mounts.
Result<> CheckAccess(const Caller& caller, Node& node, int access);

}  // namespace picket::fs
