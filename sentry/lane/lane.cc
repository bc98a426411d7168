#include "sentry/lane/lane.h"

#include <algorithm>

#include "platform/lane_code.h"
#include "sentry/elf.h"

namespace picket::sentry {
namespace {

using wire::lane::Context;
using wire::lane::Memory;

bool IsNamedAsLibc(const std::string& name) {
  return name == "libc.so.6" || name.starts_with("libc-2.");
}

Context ContextOfTask(const Task& task) {
  const FsContext& place = task.context();
  const Identity& who = task.identity();
  return {.directory = place.root || place.spans_processes ? 0 : place.directory->Serial(),
          .uid = who.users().real,
          .euid = who.users().effective,
          .gid = who.groups().real,
          .egid = who.groups().effective};
}

}  // namespace

Result<std::unique_ptr<FastLane>> FastLane::Create(fs::View& view, const OpenFiles& files) {
  const uint64_t clock_offset = TRY(platform::ClockOffsetInVdso());
  std::unique_ptr<FastLane> lane(new FastLane(TRY(Board::Create(view.host())), view, files));
  lane->board_.Write([&](Memory& memory) { memory.clock_offset = clock_offset; });
  view.on_changing = std::bind_front(&Publisher::OnChanging, &lane->publisher_);
  view.host().on_change_reported = std::bind_front(&Publisher::ExpireAll, &lane->publisher_);
  return lane;
}

bool FastLane::PublishSites(const OpenFile& file, int fd, bool is_linker) {
  const fs::HostFile* backing = file.node->Backing();
  if (backing == nullptr || backing->id() != file.id) return false;
  const fs::Stamp stamp = fs::Stamp::Of(backing->info());
  const auto* const known = std::ranges::find(libraries_, stamp, &Library::stamp);
  if (known != libraries_.end()) return known->has_sites;

  const Result<ElfFile> elf = ReadElf(fd);
  const Result<std::vector<uint32_t>> sites =
      elf.ok() ? platform::FindSites(fd, elf->image, is_linker) : elf.error();
  wire::lane::Library library{file.id.device, file.id.inode, static_cast<int64_t>(stamp.size)};
  if (sites.ok()) {
    std::copy_n(sites->begin(), std::min(sites->size(), library.sites.size()),
                library.sites.begin());
  }
  const size_t slot = next_library_++ % libraries_.size();
  libraries_[slot] = {stamp, library.sites[0] != 0};
  board_.Write([&](Memory& memory) { memory.libraries[slot] = library; });
  return libraries_[slot].has_sites;
}

void FastLane::OfferLibrary(const OpenFile& file, int fd) {
  if (IsNamedAsLibc(file.node->name())) PublishSites(file, fd, false);
}

Result<OwnedFd> FastLane::OfferLinker(const OpenFile& file, int fd) {
  return PublishSites(file, fd, true) ? board_.Share() : Errno{ENOSYS};
}

// The lane cannot tell which of an address space's threads is calling, so they must all agree.
Context FastLane::ContextOf(AddressSpace& space) {
  Context context = ContextOfTask(**space.users.begin());
  space.divided = false;
  for (const Task* task : space.users) {
    publisher_.Admit(task->identity().ForFiles());
    publisher_.Admit(task->identity().ForAccess());
    space.divided = space.divided || ContextOfTask(*task) != context;
  }
  if (space.divided) {
    context = {0, 0, Context::kUnknown, Context::kUnknown, Context::kUnknown, Context::kUnknown};
  }
  if (space.takes_locks) context.directory = 0;
  context.closed = space.debugged ? 1 : 0;
  context.not_before = space.told.not_before;
  return context;
}

void FastLane::Begin(Task& task, platform::loader::Plan& plan,
                     GuestPtr<platform::loader::Plan> address) {
  if (plan.has_lane == 0) return;
  AddressSpace& space = *task.space();
  space.context = {address.address + offsetof(platform::loader::Plan, lane)};
  space.told.not_before = publisher_.StartAfresh();
  plan.lane = space.told = ContextOf(space);
}

void FastLane::OnClone(Task& parent, Task& child) {
  if (child.context().spans_processes) Update(*parent.space());
  // Another thread may have changed the context after the kernel had copied the memory.
  const bool copied_among_others =
      child.space() != parent.space() && parent.space()->users.size() > 1;
  if (copied_among_others) child.space()->told.uid = Context::kUnknown - 1;
  if (copied_among_others || child.context().spans_processes) Update(*child.space());
}

void FastLane::Update(AddressSpace& space) {
  if (space.context.null() || space.users.empty()) return;
  const Context context = ContextOf(space);
  if (context == std::exchange(space.told, context)) return;
  // A thread that has exited no longer leads to the memory. A guest that has unmapped it gets
  // wrong answers from its own lane, and no others.
  for (const Task* task : space.users) {
    if (task->memory().Write(space.context, context).ok()) return;
  }
}

}  // namespace picket::sentry
