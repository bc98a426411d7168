// Making, removing and moving names.

#include <fcntl.h>
#include <sys/inotify.h>
#include <unistd.h>

#include <cstdio>

#include "fs/guards.h"
#include "fs/operations.h"

namespace picket::fs {
namespace {

Result<> CheckNameFree(const Caller& caller, const Parent& parent, bool for_directory) {
  if (!parent.ordinary()) return Errno{EEXIST};
  const Result<NodePtr> existing = caller.view.Child(parent.directory, parent.name);
  if (existing.ok()) return Errno{EEXIST};
  if (!existing.Is(ENOENT) || (parent.trailing_slash && !for_directory)) return existing.error();
  return Ok{};
}

Result<> CheckRemovable(const Caller& caller, Node& directory, Node& child, EntryChange change,
                        EntryAct act = EntryAct::kRemove) {
  TRY(CheckEntryChangeable(caller, directory, child.name(), change, act));
  const Attributes attributes = TRY(directory.StatRecent());
  if ((attributes.mode & S_ISVTX) != 0 && attributes.uid != caller.credentials.uid &&
      !caller.credentials.Controls(TRY(child.StatRecent()))) {
    return Errno{EPERM};
  }
  return Ok{};
}

// As with fs.protected_hardlinks: only the owner, or who could rewrite a harmless file anyway.
Result<> CheckLinkable(const Caller& caller, Node& file) {
  const Attributes attributes = TRY(file.StatRecent());
  if (caller.credentials.Controls(attributes)) return Ok{};
  if (!file.is_regular() || (attributes.mode & (S_ISUID | S_ISGID)) != 0 ||
      !CheckAccess(caller, file, R_OK | W_OK).ok()) {
    return Errno{EPERM};
  }
  return Ok{};
}

// For a file that is about to lose its name. An open file is reached through its descriptor, but a
// directory's is a stand-in and a running program has none.
void KeepReachable(const Caller& caller, Node& node) {
  const Result<Attributes> attributes = node.StatRecent();
  // The host would hold back a watched directory's IN_DELETE_SELF.
  const bool wanted = node.is_directory()
                          ? !caller.view.watches().active()
                          : attributes.ok() && caller.view.IsRunning(attributes->key());
  if (wanted) node.Pin().IgnoreError();
}

Result<> Remove(const Caller& caller, Node& directory, Node& child) {
  if (child.is_mount_root()) return Errno{EBUSY};
  if (child.has_mounts()) return Errno{ENOTEMPTY};
  Watches& watches = caller.view.watches();
  caller.view.WillChange({&directory, &child});
  KeepReachable(caller, child);
  TRY(directory.Remove(child));
  NoteRemoved(child);
  caller.view.Removed(child);
  watches.OnUnlinked(child);
  watches.OnEntry(directory, child.name(), IN_DELETE | (child.is_directory() ? IN_ISDIR : 0));
  return Ok{};
}

bool LiesIn(const Node& node, const Node& ancestor) {
  for (const Node* up = &node; up != nullptr; up = up->parent().get()) {
    if (up == &ancestor) return true;
  }
  return false;
}

// The errors that come from the paths alone.
Result<> CheckRenameShape(const Parent& from, Node& source, const Parent& to, Node* target,
                          unsigned flags) {
  const bool exchange = (flags & RENAME_EXCHANGE) != 0;
  if (target != nullptr && (flags & RENAME_NOREPLACE) != 0) return Errno{EEXIST};
  if (exchange && target == nullptr) return Errno{ENOENT};
  if (exchange && !target->is_directory() && to.trailing_slash) return Errno{ENOTDIR};
  if (!source.is_directory() && (from.trailing_slash || (!exchange && to.trailing_slash))) {
    return Errno{ENOTDIR};
  }
  if (LiesIn(*to.directory, source)) return Errno{EINVAL};
  if (target != nullptr && LiesIn(*from.directory, *target)) {
    return Errno{exchange ? EINVAL : ENOTEMPTY};
  }
  return Ok{};
}

Result<> CheckRenameAllowed(const Caller& caller, const Parent& from, Node& source,
                            const Parent& to, Node* target, bool exchange, EntryAct arrival) {
  TRY(CheckRemovable(caller, *from.directory, source, MoveOf(source), EntryAct::kMove));
  TRY(CheckEntryChangeable(caller, *to.directory, to.name, MoveOf(source), arrival));
  if (target != nullptr) {
    TRY(CheckRemovable(caller, *to.directory, *target, MoveOf(*target),
                       exchange ? EntryAct::kMove : arrival));
    if (exchange) {
      TRY(CheckEntryChangeable(caller, *from.directory, from.name, MoveOf(*target),
                               EntryAct::kMove));
    } else if (source.is_directory() != target->is_directory()) {
      return Errno{source.is_directory() ? ENOTDIR : EISDIR};
    }
  }
  if (from.directory != to.directory) {  // Their ".." changes.
    if (source.is_directory()) TRY(CheckAccess(caller, source, W_OK));
    if (exchange && target->is_directory()) TRY(CheckAccess(caller, *target, W_OK));
  }
  if (source.is_mount_root() || (target != nullptr && target->is_mount_root())) return Errno{EBUSY};
  if (target != nullptr && target->has_mounts()) return Errno{exchange ? EBUSY : ENOTEMPTY};
  if (exchange && source.has_mounts()) return Errno{EBUSY};
  TRY(CheckRulesBeneath(caller.view, source.shared_from_this(), *to.directory, to.name));
  if (!exchange) return Ok{};
  return CheckRulesBeneath(caller.view, target->shared_from_this(), *from.directory, from.name);
}

// Gives `file`'s name to a new file with `content`, of which the guest has no descriptor or link.
Result<NodePtr> Renew(const Caller& caller, const Parent& place, Node& file,
                      const std::string& content) {
  const Attributes old = TRY(file.Stat());
  TRY(Remove(caller, *place.directory, file));
  const NewFile fresh{
      .mode = S_IFREG | (old.mode & 0666), .uid = old.uid, .gid = old.gid, .open_flags = O_WRONLY};
  const OpenNode made = TRY(place.directory->Create(place.name, fresh));
  caller.view.Added(place.directory, place.name, made.node);
  TRY(WriteAll(made.fd.get(), content));
  return made.node;
}

}  // namespace

Result<> MakeFile(const Caller& caller, const Parent& parent, const NewFile& file) {
  const bool is_directory = S_ISDIR(file.mode);
  TRY(CheckNameFree(caller, parent, is_directory));
  EntryChange change = is_directory ? EntryChange::kEmptyDirectory : EntryChange::kFile;
  if (S_ISLNK(file.mode)) change = EntryChange::kTree;
  Node& directory = *parent.directory;
  TRY(CheckEntryChangeable(caller, directory, parent.name, change, EntryAct::kMake));
  if (S_ISCHR(file.mode) || S_ISBLK(file.mode)) return Errno{EPERM};
  if (is_directory && Node::TooManyRemovedDirectories()) return Errno{ENOSPC};

  caller.view.WillChange({&directory});
  const OpenNode made = TRY(directory.Create(parent.name, TRY(WithOwner(caller, directory, file))));
  caller.view.Added(parent.directory, parent.name, made.node);
  NoteMade(*made.node);
  caller.view.watches().OnEntry(directory, parent.name, IN_CREATE | (is_directory ? IN_ISDIR : 0));
  return Ok{};
}

Result<> Link(const Caller& caller, Node& file, const Parent& parent) {
  TRY(CheckNameFree(caller, parent, false));
  Node& directory = *parent.directory;
  TRY(CheckMountWritable(directory));
  if (&file.mount() != &directory.mount()) return Errno{EXDEV};
  TRY(CheckLinkable(caller, file));
  TRY(CheckEntryChangeable(caller, directory, parent.name, MoveOf(file), EntryAct::kLink));
  if (file.is_directory()) return Errno{EPERM};
  TRY(CheckChangeable(file, "link"));  // A second name would be a way round its protection.

  Watches& watches = caller.view.watches();
  caller.view.WillChange({&directory, &file});
  TRY(directory.Link(parent.name, file));
  NoteNewName("link", file, directory, parent.name);
  watches.OnSelf(file, IN_ATTRIB);
  watches.OnEntry(directory, parent.name, IN_CREATE);
  return Ok{};
}

Result<> Unlink(const Caller& caller, const Parent& parent) {
  if (!parent.ordinary()) return Errno{EISDIR};
  TRY(CheckMountWritable(*parent.directory));
  const NodePtr child = TRY(caller.view.Child(parent.directory, parent.name));
  if (parent.trailing_slash) return Errno{child->is_directory() ? EISDIR : ENOTDIR};
  const EntryChange change = child->is_directory() ? EntryChange::kEmptyDirectory : MoveOf(*child);
  TRY(CheckRemovable(caller, *parent.directory, *child, change));
  if (child->is_directory()) return Errno{EISDIR};
  return Remove(caller, *parent.directory, *child);
}

Result<> RemoveDirectory(const Caller& caller, const Parent& parent) {
  if (parent.name.empty()) return Errno{EBUSY};
  if (!parent.ordinary()) return Errno{parent.name == "." ? EINVAL : ENOTEMPTY};
  TRY(CheckMountWritable(*parent.directory));
  const NodePtr child = TRY(caller.view.Child(parent.directory, parent.name));
  TRY(CheckRemovable(caller, *parent.directory, *child, EntryChange::kEmptyDirectory));
  if (!child->is_directory()) return Errno{ENOTDIR};
  return Remove(caller, *parent.directory, *child);
}

Result<> Rename(const Caller& caller, const Parent& from, const Parent& to, unsigned flags) {
  if (&from.directory->mount() != &to.directory->mount()) return Errno{EXDEV};
  if (!from.ordinary()) return Errno{EBUSY};
  if (!to.ordinary()) return Errno{(flags & RENAME_NOREPLACE) != 0 ? EEXIST : EBUSY};
  TRY(CheckMountWritable(*from.directory));
  NodePtr source = TRY(caller.view.Child(from.directory, from.name));
  const Result<NodePtr> found = caller.view.Child(to.directory, to.name);
  const NodePtr target = found.Is(ENOENT) ? nullptr : TRY(found);
  TRY(CheckRenameShape(from, *source, to, target.get(), flags));
  if (target && TRY(target->StatRecent()).key() == TRY(source->StatRecent()).key()) return Ok{};
  const bool exchange = (flags & RENAME_EXCHANGE) != 0;
  const std::optional<std::string> config =
      exchange ? std::nullopt : PlainGitConfig(*source, *to.directory, to.name);
  TRY(CheckRenameAllowed(caller, from, *source, to, target.get(), exchange,
                         config ? EntryAct::kMoveGitConfig : EntryAct::kMove));
  if (config) source = TRY(Renew(caller, from, *source, *config));

  Watches& watches = caller.view.watches();
  caller.view.WillChange({from.directory.get(), source.get(), to.directory.get(), target.get()});
  if (target && !exchange) KeepReachable(caller, *target);
  TRY(from.directory->Rename(*source, *to.directory, to.name, target.get(), exchange));
  NoteNewName(exchange ? "exchange" : "rename", *source, *to.directory, to.name);
  caller.view.Moved(*source, to.directory, to.name);
  watches.OnMoved(*source, *from.directory, from.name, exchange ? nullptr : target.get());
  if (exchange) {
    caller.view.Moved(*target, from.directory, from.name);
    watches.OnMoved(*target, *to.directory, to.name, nullptr);
  }
  return Ok{};
}

}  // namespace picket::fs
