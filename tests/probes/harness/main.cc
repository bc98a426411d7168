// picket-probe: runs one probe.

#include <sys/resource.h>

#include <csignal>
#include <cstdio>

#include "tests/probes/harness/files.h"
#include "tests/probes/harness/identity.h"
#include "tests/probes/harness/probe.h"
#include "tests/probes/harness/seed.h"

namespace picket::probes {
namespace {

constexpr char kUsage[] = R"(Usage:
  picket-probe --list             Name the probes
  picket-probe --seed DIR [NAME]  Make the seed in DIR, then run a probe there
  picket-probe NAME               Run a probe in the current folder, which holds a fresh seed
)";

// Removes what the caller's own state could add to a probe's output.
void StartAfresh() {
  ArmWatchdog();
  umask(022);
  closefrom(STDERR_FILENO + 1);
  for (int number = 1; number < NSIG; ++number) (void)signal(number, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  MUST(sigprocmask(SIG_SETMASK, &none, nullptr));
  rlimit core_files{};
  MUST(getrlimit(RLIMIT_CORE, &core_files));
  core_files.rlim_cur = 0;
  MUST(setrlimit(RLIMIT_CORE, &core_files));
  if (geteuid() == 0) LimitRoot();
}

int RunProbe(const std::string& name) {
  const Probe* probe = Probe::first;
  while (probe != nullptr && probe->name != name) probe = probe->next;
  if (probe == nullptr) {
    (void)fprintf(stderr, "There is no probe named %s. See --list.\n", name.c_str());
    return 2;
  }
  if (access("seed", F_OK) != 0) {
    perror("The current folder needs a seed (see --seed)");
    return 2;
  }
  Mask(Cwd(), "$START");
  probe->body();
  return 0;
}

int Main(const std::vector<std::string>& arguments) {
  const size_t count = arguments.size();
  if (count == 1 && arguments[0] == "--list") {
    for (const Probe* probe = Probe::first; probe != nullptr; probe = probe->next)
      puts(probe->name);
    return 0;
  }
  StartAfresh();
  if ((count == 2 || count == 3) && arguments[0] == "--seed") {
    if (access(arguments[1].c_str(), F_OK) != 0) MakeDirectory(arguments[1]);
    MUST(chdir(arguments[1].c_str()));
    MakeSeed();
    return count == 3 ? RunProbe(arguments[2]) : 0;
  }
  if (count == 1 && !arguments[0].starts_with("-")) return RunProbe(arguments[0]);
  (void)fputs(kUsage, stderr);
  return 2;
}

}  // namespace
}  // namespace picket::probes

int main(int argc, char** argv) { return picket::probes::Main({argv + 1, argv + argc}); }
