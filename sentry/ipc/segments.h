// The guest's System V shared memory segments.
//
// They are the host's, in an IPC namespace that holds only the sandbox's and ends with it. To the
// host all guest tasks are one user, so the sentry keeps each segment's owners and mode. Segments
// outlive processes, so it also keeps to the limits below, which an unprivileged user cannot set on
// the namespace itself before Linux 6.9.
#pragma once

#include <sys/shm.h>

#include <cstdint>
#include <map>

#include "sentry/ipc/id_table.h"

namespace picket::sentry {

class Segments {
 public:
  static constexpr int kMaxCount = 4096;
  // Of all together: half of the machine's memory, as for a tmpfs.
  static uint64_t MaxBytes();
  static uint64_t MaxPages();
  // Whether another of this size may be made. If not, fails as shmget does.
  static Result<> CheckRoom(uint64_t size);

  struct Segment : IpcObject {
    uint64_t size = 0;
    pid_t creator = 0;

    // Puts what is kept here into a status that the host has given.
    void Mend(shmid_ds& status) const;
  };

  void Add(const Segment& segment) { slots_[segment.id % kIpcSlots] = segment; }
  // EINVAL if there is none. The pointer lasts as long as the kernel's lock is held.
  Result<Segment*> Find(int id);
  Result<Segment*> FindInSlot(int slot);
  std::map<int, shmid_ds> List();  // By id.

 private:
  // Nothing tells us when a segment goes, so an entry stays until its slot is reused.
  std::map<int, Segment> slots_;
};

}  // namespace picket::sentry
