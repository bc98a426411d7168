// System V shared memory. Run natively, these share the host's keys with other runs, so a key comes
// from the probe's own folder, and every segment is removed.

#include <sys/shm.h>
#include <sys/stat.h>

#include <cstring>

#include "tests/probes/harness/identity.h"
#include "tests/probes/harness/tasks.h"

namespace picket::probes {
namespace {

constexpr size_t kSize = 5000;

key_t OwnKey() {
  struct stat folder {};
  MUST(stat(".", &folder));
  return static_cast<key_t>(folder.st_ino * 4099 + getpid()) | 1;
}

// Says whether it could, and detaches again.
std::string TryAttach(int id, int flags) {
  const void* at = shmat(id, nullptr, flags);
  return reinterpret_cast<intptr_t>(at) == -1 ? Error() : Outcome(shmdt(at));
}

std::string Describe(int id) {
  shmid_ds status{};
  if (shmctl(id, IPC_STAT, &status) < 0) return Error();
  const ipc_perm& owners = status.shm_perm;
  return Join({Octal(owners.mode), Outcome(owners.uid), Outcome(owners.gid), Outcome(owners.cuid),
               Outcome(owners.cgid), Outcome(status.shm_segsz), Outcome(status.shm_nattch),
               status.shm_cpid == getpid() ? "ours" : "another's"});
}

int Change(int id, uid_t user, gid_t group, unsigned mode) {
  shmid_ds status{};
  status.shm_perm.uid = user;
  status.shm_perm.gid = group;
  status.shm_perm.mode = mode;
  return shmctl(id, IPC_SET, &status);
}

PROBE(shm_keys) {
  const key_t key = OwnKey();
  SHOW(shmget(key, kSize, 0600));
  SHOW(shmget(key, 0, IPC_CREAT | 0600));
  const int id = MUST(shmget(key, kSize, IPC_CREAT | IPC_EXCL | 0640));
  SHOW(shmget(key, 0, 0) == id);
  SHOW(shmget(key, kSize, IPC_CREAT | 0600) == id);
  SHOW(shmget(key, kSize + 1, 0));
  SHOW(shmget(key, kSize + 1, IPC_CREAT | IPC_EXCL));
  SHOW(shmget(key, kSize, 0700));
  SHOW(Describe(id));
  SHOW(shmctl(id, IPC_STAT, nullptr));
  SHOW(shmctl(id, IPC_SET, nullptr));
  SHOW(shmctl(id, 99, nullptr));
  SHOW(Describe(id + 32768));
  shmid_ds status{};
  SHOW(shmctl(id % 32768, SHM_STAT, &status) == id);
  SHOW(shmctl(id, IPC_RMID, nullptr));
  SHOW(shmget(key, 0, 0));
  SHOW(Describe(id));
  SHOW(TryAttach(id, 0));
  SHOW(TryAttach(-1, 0));
}

PROBE(shm_lasts_until_the_last_detach) {
  const int id = MUST(shmget(IPC_PRIVATE, kSize, 0600));
  auto* bytes = static_cast<char*>(shmat(id, nullptr, 0));
  SHOW(shmctl(id, IPC_RMID, nullptr));
  InChild([id] {
    std::memcpy(shmat(id, nullptr, 0), "shared", 7);
    SHOW(Describe(id));
  });
  SHOW(std::string(bytes));
  SHOW(Describe(id));
  SHOW(shmdt(bytes + 1));
  SHOW(shmdt(bytes));
  SHOW(Describe(id));
}

PROBE(root_shm_owners) {
  const int id = MUST(shmget(IPC_PRIVATE, kSize, 0640));
  shmat(id, nullptr, 0);
  MUST(shmctl(id, IPC_RMID, nullptr));
  SHOW(Change(id, -1, kStaff, 0640));
  SHOW(Change(id, kAlice, kStaff, 0640));
  for (const auto& [user, group] : {std::pair{kAlice, kGuests}, {kBob, kStaff}, {kBob, kGuests}}) {
    const Context context(Join({Outcome(user), Outcome(group)}));
    InChild([id, user = user, group = group] {
      Become(user, group);
      SHOW(Describe(id));
      SHOW(TryAttach(id, 0));
      SHOW(TryAttach(id, SHM_RDONLY));
      SHOW(Change(id, kAlice, kStaff, 0640));
      SHOW(shmctl(id, IPC_RMID, nullptr));
      const int own = MUST(shmget(IPC_PRIVATE, 1, 0600));
      SHOW(Describe(own));
      SHOW(shmctl(own, IPC_RMID, nullptr));
    });
  }
}

}  // namespace
}  // namespace picket::probes
