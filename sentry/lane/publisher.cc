#include "sentry/lane/publisher.h"

#include <unistd.h>

#include <algorithm>
#include <bit>

#include "absl/strings/ascii.h"
#include "base/event_loop.h"
#include "fs/path_rules.h"

namespace picket::sentry {
namespace {

using wire::lane::Directory;
using wire::lane::kDirectories;
using wire::lane::Kind;
using wire::lane::kLease;
using wire::lane::Knowledge;
using wire::lane::Memory;
using wire::lane::Nanoseconds;

// A trap costs as much as a look at six files. Whoever asks about two tends to go on, so we bet
// more.
constexpr size_t kEntriesPerMiss = 32;
// More could not be used within a lease.
constexpr size_t kMaxEntries = 1024;
constexpr uint64_t kMaxDirectorySize = 65536;
// In a streak one miss is enough, but not always, or we would never see it end.
constexpr unsigned kLeastStreak = 2;
constexpr unsigned kLongestStreak = 32;

// File times move in ticks, of up to 10 ms or on some file systems a second, so a change in the
// same tick as the last would not show.
bool IsSettled(fs::Time changed) {
  const fs::Time now = fs::Time::Now();
  if (changed.seconds < now.seconds - 2) return true;
  if (changed.seconds > now.seconds || changed.nanoseconds == 0) return false;
  constexpr int64_t kTwoTicks = 20'000'000;
  return (now.seconds - changed.seconds) * 1'000'000'000 + now.nanoseconds - changed.nanoseconds >
         kTwoTicks;
}

// The view trusts a directory or symlink for a while, which a lease must not be added to.
bool IsNamedNow(fs::Node& node) {
  fs::HostFile* source = node.EventSource();
  return (source == nullptr || source->IsNamedNow()) && (node.is_mount_root() || node.IsCurrent());
}

bool AllowsAnyone(fs::Node& node, int access) {
  const Result<fs::Attributes> attributes = node.StatRecent();
  return attributes.ok() && attributes->acl.empty() && (~attributes->mode & access * 0111) == 0;
}

Kind KindOf(const fs::Node* node) {
  if (node == nullptr) return Kind::kMissing;
  if (node->is_directory()) return Kind::kDirectory;
  return node->is_symlink() ? Kind::kSymlink : Kind::kOther;
}

Knowledge Updated(const Knowledge& old, wire::lane::Ticket ticket, int granted) {
  return {ticket, granted | (old.ticket == ticket ? old.granted : 0)};
}

}  // namespace

Publisher::Publisher(Board& board, fs::View& view, const OpenFiles& files)
    : board_(board), view_(view), files_(files) {
  board_.Write([&](Memory& memory) { memory.root = view.root()->Serial(); });
}

Nanoseconds Publisher::Now() const { return absl::ToUnixNanos(view_.host().call_began()); }

void Publisher::Admit(const fs::Credentials& credentials) {
  if (!credentials_) credentials_ = credentials;
  if (several_users_ || credentials == *credentials_) return;
  several_users_ = true;
  Erase();
}

Nanoseconds Publisher::StartAfresh() { return fresh_since_ = absl::ToUnixNanos(MonotonicNow()); }

void Publisher::ExpireAll() {
  board_.Write([now = StartAfresh()](Memory& memory) { memory.not_before = now; });
}

void Publisher::Erase() {
  board_.Erase();
  held_.clear();
  serials_.clear();
  last_child_ = nullptr;
}

void Publisher::Drop(uint64_t serial) {
  if (board_.FindDirectory(serial) == nullptr) return;
  board_.WithdrawDirectory(serial);
  Held& held = held_.at(serial % kDirectories);
  serials_.erase(held.key);
  held.node = nullptr;
}

void Publisher::OnChanging(fs::Node& node) {
  if (node.is_directory()) Drop(node.Serial());
  const Result<fs::Attributes> attributes = node.StatRecent();
  if (!attributes.ok()) return ExpireAll();
  // By its numbers too: it may be shown in two places.
  board_.Withdraw(attributes->key());
  if (const auto other = serials_.find(attributes->key()); other != serials_.end()) {
    Drop(other->second);
  }
}

bool Publisher::Permits(fs::Node& directory, int access) const {
  if (!several_users_) return fs::CheckAccess({view_, *credentials_}, directory, access).ok();
  for (fs::Node* up = directory.parent().get(); up != nullptr; up = up->parent().get()) {
    if (!AllowsAnyone(*up, X_OK)) return false;
  }
  return AllowsAnyone(directory, access);
}

wire::lane::Ticket Publisher::PostStatus(fs::Node& node) {
  const Result<wire::lane::Status> status = StatusOf(node);
  return status.ok() ? board_.Post(*status, Now()) : 0;
}

const Directory* Publisher::Enter(const fs::NodePtr& directory) {
  if (board_.Crowded()) Erase();
  const Directory* posted = board_.FindDirectory(directory->Serial());
  if (posted != nullptr && posted->checked_at >= std::max(Now() - kLease / 2, fresh_since_)) {
    return posted;
  }
  posted = Renew(directory);
  if (posted == nullptr) Drop(directory->Serial());
  return posted;
}

const Directory* Publisher::Renew(const fs::NodePtr& directory) {
  fs::Node& node = *directory;
  if (!node.IsSteady() || node.removed() || !IsNamedNow(node) || fs::IsHidden(node) ||
      !Permits(node, X_OK)) {
    return nullptr;
  }
  const Result<wire::lane::Status> status = StatusOf(node);
  if (!status.ok()) return nullptr;
  const fs::FileKey key{status->file.st_dev, status->file.st_ino};
  const fs::HostFile* source = node.EventSource();
  const fs::Stamp stamp = source != nullptr ? fs::Stamp::Of(source->info()) : fs::Stamp{};

  const uint64_t serial = node.Serial();
  const Directory& slot = board_.memory().directories[serial % kDirectories];
  Held& held = held_[serial % kDirectories];
  Directory next = slot;
  if (slot.serial != serial || !held.settled || held.stamp != stamp || held.key != key) {
    if (slot.serial != 0) Drop(slot.serial);
    if (const auto other = serials_.find(key); other != serials_.end()) Drop(other->second);
    serials_[key] = serial;
    const size_t entries = held.serial == serial ? held.entries : 0;
    held = {directory, serial, key, stamp, IsSettled(stamp.changed), entries};
    next = {.serial = serial, .edition = ++last_edition_};
  }
  held.misses = 0;
  next.parent = node.parent() ? node.parent()->Serial() : serial;
  next.checked_at = Now();
  next.known = Updated(next.known, board_.Post(*status, Now()), 0);
  board_.Write([&](Memory& memory) { memory.directories[serial % kDirectories] = next; });
  return &slot;
}

uint32_t Publisher::PostName(uint64_t edition, std::string_view name, fs::Node* node) {
  const wire::lane::Name entry{
      .edition = edition,
      .serial = node != nullptr && node->is_directory() ? node->Serial() : 0,
      .kind = KindOf(node)};
  if (const uint32_t at = board_.FindName(edition, name); at != 0) {
    const wire::lane::Name& posted = board_.memory().names[at];
    if (posted.kind == entry.kind && posted.serial == entry.serial) return at;
  }
  if (node == nullptr) return board_.AddName(entry, name, {});
  // What a directory holds is judged when it is entered.
  if (fs::IsHidden(*node) || (!node->is_directory() && !node->IsSteady())) return 0;
  if (!node->is_symlink()) return board_.AddName(entry, name, {});
  const Result<std::string> target = IsNamedNow(*node) ? node->ReadLink() : Errno{ESTALE};
  if (!target.ok() || target->empty() || target->size() > wire::lane::kMaxTarget) return 0;
  return board_.AddName(entry, name, *target);
}

Result<fs::NodePtr> Publisher::Child(const fs::NodePtr& directory, std::string_view name) {
  const Directory* posted = Enter(directory);
  Result<fs::NodePtr> child = view_.Child(directory, name);
  last_child_ = nullptr;
  if (posted == nullptr || !(child.ok() || child.Is(ENOENT))) return child;
  last_name_ = PostName(posted->edition, name, child.ok() ? child->get() : nullptr);
  if (last_name_ != 0 && child.ok()) last_child_ = child->get();
  return child;
}

void Publisher::PostFile(uint32_t name, fs::Node& file, int granted) {
  if (file.is_regular()) {
    // A write would change it without our knowing.
    const fs::HostFile* backing = file.Backing();
    if (backing != nullptr && files_.MayBeWritten(backing->id())) return;
  } else if (!file.is_symlink()) {
    return;
  }
  const Knowledge known = Updated(board_.memory().names[name].known, PostStatus(file), granted);
  board_.Write([&](Memory& memory) { memory.names[name].known = known; });
}

void Publisher::OnExamined(const fs::NodePtr& node, int granted) {
  if (several_users_) granted = 0;
  if (std::exchange(last_child_, nullptr) == node.get() && !node->is_directory()) {
    PostFile(last_name_, *node, granted);
    return ReadAheadIfDue(node->parent());
  }
  const Directory* posted = node->is_directory() ? Enter(node) : nullptr;
  if (posted == nullptr) return;
  const Knowledge known = Updated(posted->known, PostStatus(*node), granted);
  board_.Write(
      [&](Memory& memory) { memory.directories[posted->serial % kDirectories].known = known; });
}

void Publisher::OnHeld(const OpenFile& file) {
  fs::Node& node = *file.node;
  wire::lane::Opened opened{file.id.device, file.id.inode};
  if (node.is_directory()) {
    if (Enter(file.node) != nullptr) opened.directory = node.Serial();
    if (!file.listing.entries.empty()) {
      opened.end = static_cast<int64_t>(file.listing.entries.back().first);
    }
  } else if (node.is_regular() && file.stand_in.empty() && node.IsSteady() && !node.removed() &&
             node.Backing() != nullptr && node.Backing()->id() == file.id &&
             (!several_users_ || (node.parent() && Permits(*node.parent(), X_OK)))) {
    opened.ticket = PostStatus(node);
  } else {
    return;
  }
  board_.Write(
      [&](Memory& memory) { memory.opened[opened.inode % memory.opened.size()] = opened; });
}

// Tries one name in the other case, which is how a file system's option or a flag would show.
bool Publisher::IgnoresCase(const fs::NodePtr& directory,
                            const std::vector<DirectoryEntry>& entries) {
  for (const DirectoryEntry& entry : entries) {
    std::string other = absl::AsciiStrToUpper(entry.name);
    if (other == entry.name) absl::AsciiStrToLower(&other);
    if (other != entry.name) return !view_.Child(directory, other).Is(ENOENT);
  }
  return true;
}

void Publisher::ReadAheadIfDue(const fs::NodePtr& directory) {
  const Directory* posted = board_.FindDirectory(directory->Serial());
  if (posted == nullptr) return;
  Held& held = held_.at(posted->serial % kDirectories);
  if (Now() - read_ahead_at_ > kLease / 4 || streak_ > kLongestStreak) streak_ = 0;
  const size_t misses = ++held.misses;
  const auto worthwhile = [&] {
    return held.entries <= std::min(kMaxEntries, misses * kEntriesPerMiss);
  };
  // Each doubling gets one try, or a file that cannot be published would cause one at every call.
  if (misses < (streak_ < kLeastStreak ? 2U : 1U) || !std::has_single_bit(misses) ||
      !worthwhile() || held.stamp.size > kMaxDirectorySize || !Permits(*directory, R_OK)) {
    return;
  }
  const Result<std::vector<DirectoryEntry>> entries = fs::View::List(*directory);
  if (!entries.ok()) return;
  held.entries = entries->size();
  if (!worthwhile()) return;

  bool complete = true;
  for (const DirectoryEntry& entry : *entries) {
    const Result<fs::NodePtr> child = view_.Child(directory, entry.name);
    const uint32_t name = child.ok() ? PostName(posted->edition, entry.name, child->get()) : 0;
    if (name != 0) PostFile(name, **child, 0);
    complete = complete && name != 0;
  }
  if (complete && posted->complete == 0 && !IgnoresCase(directory, *entries)) {
    board_.Write(
        [&](Memory& memory) { memory.directories[posted->serial % kDirectories].complete = 1; });
  }
  held.misses = kMaxEntries + 1;  // Once is enough for this lease.
  ++streak_;
  read_ahead_at_ = Now();
}

}  // namespace picket::sentry
