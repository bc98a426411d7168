#include "platform/tether.h"

#include <sched.h>
#include <unistd.h>

#include <cstring>

namespace picket::platform {
namespace {

// More than a small program needs to start.
constexpr int kLeastStreak = 8;
constexpr absl::Duration kLongestGap = absl::Milliseconds(1);
constexpr absl::Duration kLongestTie = absl::Milliseconds(20);

cpu_set_t Only(int cpu) {
  cpu_set_t cpus{};
  CPU_SET(cpu, &cpus);
  return cpus;
}

// Empty if the thread has gone, or the host has more CPUs than fit.
cpu_set_t CpusOf(pid_t thread) {
  cpu_set_t cpus{};
  sched_getaffinity(thread, sizeof cpus, &cpus);
  return cpus;
}

bool Confine(pid_t thread, const cpu_set_t& cpus) {
  return sched_setaffinity(thread, sizeof cpus, &cpus) == 0;
}

// The kernel remembers the mask, so a narrower one would outlast a change of the cpuset.
void AllowAllCpus(pid_t thread) {
  cpu_set_t all;
  std::memset(&all, 0xff, sizeof all);
  Confine(thread, all);
}

}  // namespace

Tether::Tether(EventLoop& loop) : loop_(loop), cpus_(sysconf(_SC_NPROCESSORS_ONLN)) {}

void Tether::Enlist() {
  const absl::MutexLock lock(&mu_);
  servers_.push_back(gettid());
}

void Tether::OnCall(Tid tid) {
  const absl::MutexLock lock(&mu_);
  if (tid == caller_) return;
  Untie();
  caller_ = tid;
}

void Tether::OnGift(Tid tid) {
  const absl::MutexLock lock(&mu_);
  if (tied_to_ || tid != caller_) return;
  const absl::Time now = MonotonicNow();
  if (now - std::exchange(last_gift_, now) > kLongestGap) streak_ = 0;
  if (++streak_ >= kLeastStreak) Tie(tid);
}

void Tether::Tie(Tid tid) {
  // An affinity that somebody chose is left alone.
  const auto is_free = [this](pid_t thread) {
    const cpu_set_t cpus = CpusOf(thread);
    return CPU_COUNT(&cpus) == cpus_;
  };
  const int cpu = sched_getcpu();
  if (cpus_ < 2 || cpu < 0 || spared_.contains(tid) || !is_free(0) || !is_free(HostPid(tid)) ||
      !Confine(HostPid(tid), Only(cpu))) {
    streak_ = 0;
    return;
  }
  for (const pid_t server : servers_) Confine(server, Only(cpu));
  tied_to_ = cpu;
  tied_since_stop_.insert(tid);
  loop_.Post([this, tie = ++ties_] {
    loop_.After(kLongestTie, [this, tie] {
      const absl::MutexLock lock(&mu_);
      if (tie == ties_) Untie();
    });
  });
}

void Tether::Untie() {
  streak_ = 0;
  if (!tied_to_) return;
  const cpu_set_t given = Only(*std::exchange(tied_to_, std::nullopt));
  const cpu_set_t now = CpusOf(HostPid(caller_));
  if (CPU_EQUAL(&now, &given)) AllowAllCpus(HostPid(caller_));
  for (const pid_t server : servers_) AllowAllCpus(server);
}

void Tether::Cut() {
  const absl::MutexLock lock(&mu_);
  Untie();
}

bool Tether::OnStop(Tid tid) {
  const absl::MutexLock lock(&mu_);
  // One that stops in the middle of its run, as for O_PATH, is tied again at its next gift.
  const int streak = tid == caller_ ? streak_ : 0;
  Untie();
  streak_ = streak;
  return tied_since_stop_.erase(tid) > 0;
}

void Tether::Spare(Tid tid) {
  const absl::MutexLock lock(&mu_);
  Untie();
  spared_.insert(tid);
}

void Tether::Free(Tid parent, Tid child) const {
  const cpu_set_t cpus = CpusOf(HostPid(parent));
  if (CPU_COUNT(&cpus) == cpus_ || !Confine(HostPid(child), cpus)) AllowAllCpus(HostPid(child));
}

void Tether::OnExit(Tid tid) {
  const absl::MutexLock lock(&mu_);
  tied_since_stop_.erase(tid);
  spared_.erase(tid);
}

}  // namespace picket::platform
