#include "sentry/segments.h"

#include <sys/sysinfo.h>

namespace picket::sentry {
namespace {

constexpr uint64_t kPageSize = 4096;

}  // namespace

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
  const auto found = slots_.find(id % kSlots);
  if (found == slots_.end() || found->second.id != id) return Errno{EINVAL};
  return &found->second;
}

Result<Segments::Segment*> Segments::Find(int id) {
  Segment* segment = TRY(FindInSlot(id));  // The host looks only at the slot's bits.
  if (segment->id != id) return Errno{EINVAL};
  return segment;
}

}  // namespace picket::sentry
