#include "fs/walk.h"

#include <linux/openat2.h>
#include <unistd.h>

#include "fs/path_rules.h"

namespace picket::fs {
namespace {

constexpr int kMaxLinks = 40;

// The mount that the guest takes it to be in.
const Mount& VisibleMount(const Node* node) {
  while (node->mount().hidden && node->parent()) node = node->parent().get();
  return node->mount();
}

}  // namespace

Result<> CheckAccess(const Caller& caller, Node& node, int access) {
  const Attributes attributes = TRY(node.StatRecent());
  const bool secret = node.mount().public_only && (access & ~attributes.mode & (R_OK | X_OK)) != 0;
  const bool inert = node.mount().no_exec && node.is_regular() && (access & X_OK) != 0;
  if (secret || inert || !caller.credentials.Permits(attributes, access)) return Errno{EACCES};
  // What is hidden can still be reached and examined, or git would take it for deleted.
  const bool passes = access == F_OK || (access == X_OK && node.is_directory());
  return passes ? Ok{} : CheckVisible(node);
}

Result<NodePtr> Walk::EnterLink(Node& link) {
  if (++links_ > kMaxLinks || Forbids(RESOLVE_NO_SYMLINKS)) return Errno{ELOOP};
  TRY(CheckVisible(link));
  NodePtr target = TRY(link.Jump());
  if (!target) return target;
  if (Forbids(RESOLVE_NO_MAGICLINKS)) return Errno{ELOOP};
  if (Forbids(RESOLVE_BENEATH | RESOLVE_IN_ROOT)) return Errno{EXDEV};
  return Move(link, std::move(target));
}

Result<NodePtr> Walk::Move(const Node& from, NodePtr to) const {
  if (Forbids(RESOLVE_NO_XDEV) && &VisibleMount(&from) != &VisibleMount(to.get()))
    return Errno{EXDEV};
  return to;
}

Result<NodePtr> Walk::Step(const NodePtr& directory, std::string_view name) {
  Onlooker* const onlooker = caller_.onlooker;
  if (!name.empty() && name != "." && name != "..") {
    return Move(*directory, TRY(onlooker != nullptr ? onlooker->Child(directory, name)
                                                    : caller_.view.Child(directory, name)));
  }
  if (onlooker != nullptr) onlooker->OnEnter(directory);
  if (name != "..") return directory;
  if (directory->parent() && directory != caller_.root())
    return Move(*directory, directory->parent());
  if (Forbids(RESOLVE_BENEATH)) return Errno{EXDEV};
  return directory;
}

Result<NodePtr> Walk::Last(const Parent& parent) { return Step(parent.directory, parent.name); }

// NOLINTNEXTLINE(misc-no-recursion): bounded by kMaxLinks.
Result<NodePtr> Walk::Follow(NodePtr directory, NodePtr node) {
  if (!node->is_symlink()) return node;
  if (NodePtr target = TRY(EnterLink(*node))) return target;
  return Resolve(std::move(directory), TRY(node->ReadLink()), true);
}

// NOLINTNEXTLINE(misc-no-recursion)
Result<Parent> Walk::ResolveParent(NodePtr start, std::string_view path) {
  if (path.empty()) return Errno{ENOENT};
  NodePtr at = std::move(start);
  if (path.front() == '/') {
    if (Forbids(RESOLVE_BENEATH)) return Errno{EXDEV};
    at = links_ > 0 ? TRY(Move(*at, caller_.root())) : caller_.root();
  }
  size_t begin = path.find_first_not_of('/');
  if (begin == std::string_view::npos) return Parent{std::move(at)};
  while (true) {
    if (!at->is_directory()) return Errno{ENOTDIR};
    TRY(CheckAccess(caller_, *at, X_OK));
    const size_t end = path.find('/', begin);
    const std::string_view name = path.substr(begin, end - begin);
    begin = path.find_first_not_of('/', end);
    if (begin == std::string_view::npos) {
      return Parent{std::move(at), std::string(name), end != std::string_view::npos};
    }
    NodePtr next = TRY(Step(at, name));
    at = TRY(Follow(std::move(at), std::move(next)));
  }
}

// NOLINTNEXTLINE(misc-no-recursion)
Result<NodePtr> Walk::Resolve(NodePtr start, std::string_view path, bool follow) {
  Parent parent = TRY(ResolveParent(std::move(start), path));
  NodePtr node = TRY(Last(parent));
  if (follow || parent.trailing_slash) {
    node = TRY(Follow(std::move(parent.directory), std::move(node)));
  }
  if (parent.trailing_slash && !node->is_directory()) return Errno{ENOTDIR};
  return node;
}

}  // namespace picket::fs
