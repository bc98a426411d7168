#include "sentry/ipc/segments.h"

#include <sys/sysinfo.h>

#include <algorithm>

#include "platform/abi.h"
#include "platform/thread_facts.h"

namespace picket::sentry {

using platform::kPageSize;

uint64_t Segments::MaxPages() {
  struct sysinfo machine {};
  if (sysinfo(&machine) < 0) return 0;
  return machine.totalram * machine.mem_unit / kPageSize / 2;
}

uint64_t Segments::MaxBytes() { return MaxPages() * kPageSize; }

Result<> Segments::CheckRoom(uint64_t size) {
  if (size == 0 || size > MaxBytes()) return Errno{EINVAL};
  shm_info used{};
  TRY(Succeeded(shmctl(0, SHM_INFO, reinterpret_cast<shmid_ds*>(&used))));
  const uint64_t pages = (size + kPageSize - 1) / kPageSize;
  if (used.used_ids >= kMaxCount || used.shm_tot + pages > MaxPages()) return Errno{ENOSPC};
  return Ok{};
}

Result<Segments::Segment*> Segments::FindInSlot(int slot) {
  shmid_ds status{};
  const int id = TRY(Checked(shmctl(slot, SHM_STAT_ANY, &status)));
  const auto found = slots_.find(id % kIpcSlots);
  if (found == slots_.end() || found->second.id != id) return Errno{EINVAL};
  return &found->second;
}

void Segments::Segment::Mend(shmid_ds& status) const {
  status.shm_perm.uid = permissions.uid;
  status.shm_perm.gid = permissions.gid;
  status.shm_perm.cuid = permissions.cuid;
  status.shm_perm.cgid = permissions.cgid;
  status.shm_perm.mode = (status.shm_perm.mode & ~kIpcModeBits) | permissions.mode;
  status.shm_ctime = std::max(status.shm_ctime, changed);
  status.shm_cpid = creator;
}

std::map<int, shmid_ds> Segments::List() {
  std::map<int, shmid_ds> all;
  for (const auto& [slot, segment] : slots_) {
    shmid_ds status{};
    if (shmctl(slot, SHM_STAT_ANY, &status) != segment.id) continue;
    segment.Mend(status);
    status.shm_lpid = platform::GuestNumberOf(platform::Tid{status.shm_lpid});
    all[segment.id] = status;
  }
  return all;
}

Result<Segments::Segment*> Segments::Find(int id) {
  Segment* segment = TRY(FindInSlot(id));  // The host looks only at the slot's bits.
  if (segment->id != id) return Errno{EINVAL};
  return segment;
}

}  // namespace picket::sentry
