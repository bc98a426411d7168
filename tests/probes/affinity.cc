// A thread's CPUs, right after a run of opens: see platform/tether.h.

#include <sched.h>
#include <sys/wait.h>

#include <thread>

#include "tests/probes/harness/files.h"

namespace picket::probes {
namespace {

cpu_set_t Cpus() {
  cpu_set_t cpus{};
  MUST(sched_getaffinity(0, sizeof cpus, &cpus));
  return cpus;
}

bool CpusAre(const cpu_set_t& expected) {
  const cpu_set_t cpus = Cpus();
  return CPU_EQUAL(&cpus, &expected);
}

std::string CpusInProc() {
  const std::string status = Content("/proc/self/status");
  const size_t start = status.find("Cpus_allowed_list");
  return status.substr(start, status.find('\n', start) - start);
}

void OpenMany() {
  for (int i = 0; i < 50; ++i) MUST(Opened(open("file", O_RDONLY)));
}

void ShowThatTheyStay(const char* label) {
  const Context context(label);
  const cpu_set_t before = Cpus();
  const std::string listed = CpusInProc();
  OpenMany();
  SHOW(CpusAre(before));
  OpenMany();
  SHOW(CpusInProc() == listed);
  OpenMany();
  std::thread([&] { SHOW(CpusAre(before)); }).join();
  OpenMany();
  if (MUST(fork()) == 0) _exit(CpusAre(before) ? 0 : 1);
  int status = -1;
  MUST(wait(&status));
  SHOW(status);
}

PROBE(affinity_after_many_opens) {
  MakeFile("file");
  ShowThatTheyStay("as started");
  OpenMany();
  cpu_set_t one{};
  CPU_SET(MUST(sched_getcpu()), &one);
  SHOW(sched_setaffinity(0, sizeof one, &one));
  SHOW(CpusAre(one));
  ShowThatTheyStay("pinned");
}

PROBE(affinity_of_a_process_that_keeps_opening) {
  MakeFile("file");
  const cpu_set_t all = Cpus();
  cpu_set_t one{};
  CPU_SET(MUST(sched_getcpu()), &one);
  const pid_t worker = MUST(fork());
  if (worker == 0) {
    OpenMany();
    MakeFile("running");
    while (access("pinned", F_OK) != 0) OpenMany();
    if (MUST(fork()) == 0) _exit(CpusAre(one) ? 0 : 1);
    int status = -1;
    MUST(wait(&status));
    _exit(status == 0 ? 0 : 1);
  }
  while (access("running", F_OK) != 0) usleep(1000);
  int narrowed = 0;
  for (int i = 0; i < 200; ++i) {
    cpu_set_t cpus{};
    MUST(sched_getaffinity(worker, sizeof cpus, &cpus));
    narrowed += CPU_EQUAL(&cpus, &all) ? 0 : 1;
  }
  SHOW(narrowed);
  SHOW(sched_setaffinity(worker, sizeof one, &one));
  MakeFile("pinned");
  int status = -1;
  MUST(wait(&status));
  SHOW(status);
}

}  // namespace
}  // namespace picket::probes
