// Core files. The host must write its own as `core`, in the working directory.

#include <elf.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <cstddef>

#include "tests/probes/harness/files.h"
#include "tests/probes/harness/tasks.h"

namespace picket::probes {
namespace {

// Runs `prepare` in a child that then dies of `signal`. It leaves a word in its memory that is in
// no file, and has a second thread.
template <typename Prepare>
pid_t Crashing(int signal, Prepare prepare) {
  return Fork([=] {
    const rlimit large{1 << 30, 1 << 30};
    MUST(setrlimit(RLIMIT_CORE, &large));
    // For the core file to hold. NOLINTNEXTLINE(bugprone-unused-local-non-trivial-variable)
    const std::string word = std::string(20, 'Q') + std::to_string(6 * 7);
    StartThread(SleepForever);
    prepare();
    (void)raise(signal);
  });
}

std::string TakeCoreFile() {
  std::string core = Content("core");
  if (!core.starts_with(ELFMAG)) return core;
  const bool has_word = core.find(std::string(20, 'Q') + "42") != std::string::npos;
  std::string summary =
      Join({Mode("core"), Outcome(core[offsetof(Elf64_Ehdr, e_type)]), Outcome(has_word)});
  MUST(unlink("core"));
  return summary;
}

std::string StatusOfEnd(pid_t child) {
  int status = 0;
  MUST(waitpid(child, &status, 0));
  return Hex(status);
}

PROBE(core_files) {
  for (const int signal : {SIGABRT, SIGSEGV, SIGTERM}) {
    const Context context(Outcome(signal));
    MakeFile("core", "older");
    SHOW(StatusOfEnd(Crashing(signal, [] {})));
    SHOW(TakeCoreFile());
  }
  MUST(unlink("core"));
  SHOW(StatusOfEnd(Crashing(SIGQUIT, [] { CountSignal(SIGQUIT, 0); })));
  SHOW(StatusOfEnd(Crashing(SIGQUIT, [] { MUST(prctl(PR_SET_DUMPABLE, 0)); })));
  SHOW(StatusOfEnd(Crashing(SIGQUIT, [] { MUST(chdir("/proc")); })));
  SHOW(StatusOfEnd(Crashing(SIGQUIT, [] {
    const rlimit none{};
    MUST(setrlimit(RLIMIT_CORE, &none));
  })));
  SHOW(TakeCoreFile());

  // The limit counts what is written, and so the stack beyond a vast mapping is still there.
  SHOW(StatusOfEnd(Crashing(SIGABRT, [] {
    void* vast = mmap(nullptr, size_t{2} << 30, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    *static_cast<char*>(vast) = 1;
  })));
  SHOW(StatusOf("core").st_size > off_t{2} << 30);

  const pid_t child = Crashing(SIGBUS, [] {});
  for (const int options : {WEXITED | WNOWAIT, WEXITED}) {
    siginfo_t info{};
    SHOW(waitid(P_PID, child, &info, options));
    SHOW(Join({Outcome(info.si_code), Outcome(info.si_status)}));
  }
}

}  // namespace
}  // namespace picket::probes
