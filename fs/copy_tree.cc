#include "fs/copy_tree.h"

#include <fcntl.h>

namespace picket::fs {
namespace {

timespec Timespec(Time time) { return {time.seconds, time.nanoseconds}; }

Result<NodePtr> CopyOne(Node& original, Node& directory, const std::string& name) {
  const Attributes attributes = TRY(original.Stat());
  NewFile file{attributes.mode, attributes.uid, attributes.gid, "", O_WRONLY};
  if (original.is_symlink()) file.target = TRY(original.ReadLink());
  const OpenNode copy = TRY(directory.Create(name, file));
  if (!original.is_regular()) return copy.node;
  TRY(CopyContent(TRY(original.Open(O_RDONLY)).get(), copy.fd.get()));
  // The mode again, since writing drops the set-id bits.
  TRY(copy.node->Change({.mode = attributes.mode & 07777,
                         .accessed = Timespec(attributes.accessed),
                         .modified = Timespec(attributes.modified)}));
  return copy.node;
}

}  // namespace

Result<> CopyTree(const NodePtr& from, const NodePtr& to) {
  if (from->Backing() == nullptr) return Ok{};  // It is of the sentry's making.
  std::vector<std::pair<NodePtr, NodePtr>> pending = {{from, to}};
  while (!pending.empty()) {
    const auto [source, target] = std::move(pending.back());
    pending.pop_back();
    for (const DirectoryEntry& entry : TRY(source->List())) {
      const NodePtr original = TRY(source->Lookup(entry.name));
      const mode_t type = original->type();
      if (type == S_IFCHR || type == S_IFBLK || type == S_IFSOCK) continue;
      NodePtr copy = TRY(CopyOne(*original, *target, entry.name));
      if (type == S_IFDIR) pending.emplace_back(original, std::move(copy));
    }
  }
  return Ok{};
}

}  // namespace picket::fs
