#include "platform/loader/lane_reader.h"

#include <linux/limits.h>

#include <algorithm>
#include <cerrno>
#include <ctime>

namespace picket::platform::loader {
namespace {

using wire::lane::Directory;
using wire::lane::Kind;

// Fewer than Linux follows: the sentry finds the loops.
constexpr size_t kMaxLinks = 8;

std::string_view Take(std::string_view& text, bool slashes) {
  size_t size = 0;
  while (size < text.size() && (text[size] == '/') == slashes) ++size;
  const std::string_view taken(text.data(), size);
  text.remove_prefix(size);
  return taken;
}

bool IsDots(std::string_view name, size_t count) {
  return name.size() == count && name.front() == '.' && name.back() == '.';
}

}  // namespace

LaneReader::LaneReader(const Lane& lane)
    : memory_(*lane.memory), sequence_(__atomic_load_n(&memory_.sequence, __ATOMIC_ACQUIRE)) {
  timespec now{};
  lane.clock(CLOCK_MONOTONIC, &now);
  oldest_ = std::max({now.tv_sec * 1'000'000'000 + now.tv_nsec - wire::lane::kLease,
                      memory_.not_before, lane.context->not_before});
}

bool LaneReader::Undisturbed() const {
  __atomic_thread_fence(__ATOMIC_ACQUIRE);
  return sequence_ % 2 == 0 && __atomic_load_n(&memory_.sequence, __ATOMIC_RELAXED) == sequence_;
}

const Directory* LaneReader::DirectoryOf(uint64_t serial) const {
  const Directory& slot = memory_.directories[serial % memory_.directories.size()];
  return serial != 0 && slot.serial == serial && slot.checked_at >= oldest_ ? &slot : nullptr;
}

const wire::lane::Status* LaneReader::StatusOf(wire::lane::Ticket ticket) const {
  const wire::lane::Status& slot = memory_.statuses[ticket % memory_.statuses.size()];
  return ticket != 0 && slot.ticket == ticket && slot.checked_at >= oldest_ ? &slot : nullptr;
}

const wire::lane::Opened* LaneReader::OpenedAs(const struct stat& real) const {
  const wire::lane::Opened& slot = memory_.opened[real.st_ino % memory_.opened.size()];
  return slot.inode == real.st_ino && slot.device == real.st_dev ? &slot : nullptr;
}

LaneReader::Found LaneReader::Child(const Directory& directory, std::string_view name) const {
  if (name.size() > NAME_MAX) return {};
  bool sure = false;
  if (const uint32_t at = FindName(memory_, directory.edition, name, sure); at != 0) {
    const wire::lane::Name& entry = memory_.names[at];
    return {entry.kind == Kind::kMissing ? -ENOENT : 0, &entry, &entry.known};
  }
  // Some file systems have other spellings for a name outside ASCII.
  const bool plain = std::ranges::all_of(name, [](char letter) { return letter > 0; });
  return {sure && plain && directory.complete != 0 ? -ENOENT : kNoAnswer};
}

LaneReader::Found LaneReader::Resolve(uint64_t start, std::string_view path, bool follow) const {
  // What is left of the path, and of each symlink, that led to the one being walked.
  std::array<std::string_view, kMaxLinks> outer;
  size_t depth = 0;
  size_t links = 0;
  const Directory* at = DirectoryOf(Take(path, true).empty() ? start : memory_.root);
  while (at != nullptr) {
    while (path.empty() && depth > 0) path = outer[--depth];
    Take(path, true);
    if (path.empty() && depth > 0) continue;
    if (path.empty()) return {0, nullptr, &at->known};

    const std::string_view name = Take(path, false);
    if (IsDots(name, 1)) continue;
    if (IsDots(name, 2)) {
      at = DirectoryOf(at->parent);
      continue;
    }
    const Found found = Child(*at, name);
    if (found.error != 0) return found;
    const bool last = path.empty() && depth == 0;
    if (found.name->kind == Kind::kDirectory) {
      at = DirectoryOf(found.name->serial);
    } else if (found.name->kind != Kind::kSymlink || (last && !follow)) {
      return last ? found : Found{-ENOTDIR};
    } else {
      if (++links > kMaxLinks) return {};
      if (!path.empty()) outer[depth++] = path;
      path = {found.name->target().data(),
              std::min<size_t>(found.name->target_size, wire::lane::kMaxTarget)};
      if (!Take(path, true).empty()) at = DirectoryOf(memory_.root);
    }
  }
  return {};
}

}  // namespace picket::platform::loader
