// /proc. Process ids and measurements are compared with what the calls say, never printed.

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>

#include <algorithm>
#include <cstdio>

#include "tests/probes/harness/files.h"
#include "tests/probes/harness/tasks.h"

namespace picket::probes {
namespace {

std::string Self() { return std::to_string(getpid()); }

bool Has(const std::vector<std::string>& words, const std::string& word) {
  return std::find(words.begin(), words.end(), word) != words.end();
}

// Numbered as in proc(5), from the state at 3.
std::string StatField(const std::string& path, size_t number) {
  const std::string text = Content(path);
  const auto fields = Split(text.substr(text.rfind(')') + 1), " \n");
  return number - 3 < fields.size() ? fields[number - 3] : "no such field";
}

PROBE(proc_self) {
  SHOW(Target("/proc/self") == Self());
  InThread([] {
    SHOW(Target("/proc/self") == Self());
    SHOW(Target("/proc/thread-self") == Self() + "/task/" + std::to_string(gettid()));
    SHOW(Field("/proc/thread-self/status", "Pid") == std::to_string(gettid()));
    SHOW(Field("/proc/thread-self/status", "Tgid") == Self());
    SHOW(Has(Names("/proc/self/task"), std::to_string(gettid())));
    SHOW(Names("/proc/self/task").size());
    SHOW(Has(Names("/proc"), std::to_string(gettid())));
    SHOW(Mode("/proc/" + std::to_string(gettid())));
    SHOW(Target("/proc/thread-self/cwd"));
  });
  SHOW(Has(Names("/proc"), Self()));
  SHOW(StatusOf("/proc/self/").st_uid == geteuid());
  for (const char* name :
       {"",        "/",     "/cmdline",   "/comm",    "/cwd",    "/environ", "/exe",
        "/fd",     "/maps", "/mountinfo", "/mounts",  "/root",   "/stat",    "/statm",
        "/status", "/task", "/missing",   "/status/", "/task/0", "/fd/00"}) {
    const Context context(name);
    SHOW(Mode(std::string("/proc/self") + name));
  }
  SHOW(Mode("/proc/0" + Self()));
  SHOW(Target("/proc/self/root"));
  SHOW(Content("/proc/self/root" + Cwd() + "/seed/file"));
  MakeFile("/proc/self/cwd/made");
  SHOW(Describe("made"));
  SHOW(mkdir("/proc/self/new", 0755) < 0);
  SHOW(chmod("/proc/self/status", 0600));
  MUST(chdir("/proc/self/fd"));
  SHOW(Cwd() == "/proc/" + Self() + "/fd");
  SHOW(Content("../../self/comm"));
}

PROBE(proc_descriptors) {
  int pipe_ends[2];
  int sockets[2];
  MUST(pipe(pipe_ends));
  MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets));
  const int file = MUST(open("seed/to-file", O_RDONLY | O_CLOEXEC));
  const int memory = MUST(memfd_create("name", 0));
  for (const int fd :
       {file, open("seed/other", O_WRONLY | O_APPEND), open("seed/linked2", O_RDWR),
        open("seed/to-sub", O_RDONLY), open("seed/loop", O_PATH | O_NOFOLLOW), memory}) {
    SHOW(Target(ProcFd(fd)) + " " + Mode(ProcFd(fd)));
    SHOW(Field("/proc/self/fdinfo/" + std::to_string(fd), "flags"));
  }
  SHOW(Target(ProcFd(pipe_ends[0])) ==
       "pipe:[" + std::to_string(StatusOf(pipe_ends[0]).st_ino) + "]");
  SHOW(Target(ProcFd(sockets[0])).starts_with("socket:["));
  SHOW(Content(ProcFd(sockets[0])));
  SHOW(List("/proc/self/fd"));
  SHOW(List("/proc/self/fdinfo"));
  SHOW((Get(file, 4), Field("/proc/self/fdinfo/" + std::to_string(file), "pos")));
  SHOW((Put(memory, "bytes"), Content(ProcFd(memory))));
  SHOW(Opened(open(ProcFd(file).c_str(), O_RDONLY | O_NOFOLLOW)));
  SHOW(Opened(open((ProcFd(file) + "/").c_str(), O_RDONLY)));
  SHOW(Opened(open(ProcFd(file).c_str(), O_WRONLY | O_TRUNC)));
  SHOW(Describe("seed/file"));
  close(file);
  SHOW(Target(ProcFd(file)));
}

PROBE(proc_status_and_stat) {
  umask(027);
  MUST(prctl(PR_SET_NAME, "a) b"));
  StartThread(SleepForever);
  for (const char* name : {"Name", "Umask", "Uid", "Gid", "Threads", "SigBlk", "CapEff"}) {
    const Context context(name);
    SHOW(Field("/proc/self/status", name));
  }
  SHOW(Field("/proc/self/status", "TracerPid"));
  SHOW(Field("/proc/self/status", "State"));
  SHOW(Field("/proc/self/status", "Pid") == Self());
  SHOW(Field("/proc/self/status", "PPid") == std::to_string(getppid()));
  SHOW(Field("/proc/self/status", "VmRSS").ends_with(" kB"));
  SHOW(Content("/proc/self/stat").starts_with(Self() + " (a) b) "));
  SHOW(StatField("/proc/self/stat", 4) == std::to_string(getppid()));
  SHOW(StatField("/proc/self/stat", 5) == std::to_string(getpgrp()));
  SHOW(StatField("/proc/self/stat", 6) == std::to_string(getsid(0)));
  SHOW(StatField("/proc/self/stat", 20));
  SHOW(StatField("/proc/self/stat", 52));
  SHOW(Split(Content("/proc/self/statm"), " ").size());
  SHOW(Put(open("/proc/self/comm", O_WRONLY), "written"));
  SHOW(Content("/proc/self/comm"));
}

PROBE(proc_of_another_process) {
  const Event ready;
  const pid_t child = Fork([&] {
    MUST(chdir("seed/dir"));
    MUST(dup2(open("inner", O_RDONLY), 20));
    umask(077);
    ready.Post();
    SleepForever();
  });
  const std::string folder = "/proc/" + std::to_string(child);
  ready.Await();
  SHOW(Target(folder + "/cwd"));
  SHOW(List(folder + "/fd"));
  SHOW(Content(folder + "/fd/20"));
  SHOW(Field(folder + "/status", "Umask"));
  SHOW(Field(folder + "/status", "PPid") == Self());
  SHOW(Content(folder + "/cmdline") == Content("/proc/self/cmdline"));
  SHOW(Target(folder + "/exe") == Target("/proc/self/exe"));
  const int handle = MUST(open(folder.c_str(), O_RDONLY));
  siginfo_t info{};
  MUST(kill(child, SIGKILL));
  MUST(waitid(P_PID, child, &info, WEXITED | WNOWAIT));
  SHOW(StatField(folder + "/stat", 3));
  SHOW(Content(folder + "/cmdline"));
  SHOW(Wait(child));
  SHOW(Mode(folder));
  SHOW(openat(handle, "stat", O_RDONLY) < 0);
}

PROBE(proc_maps_names) {
  const auto name_at = [](const void* address) -> std::string {
    for (const std::string& line : Split(Content("/proc/self/maps"), "\n")) {
      const std::vector<std::string> words = Split(line, " ");
      if (strtoul(line.c_str(), nullptr, 16) != reinterpret_cast<uintptr_t>(address)) continue;
      return words[1] + " " + Join({words.begin() + 5, words.end()});
    }
    return "not mapped";
  };
  const void* old = mmap(nullptr, 1, PROT_READ, MAP_PRIVATE, open("seed/file", O_RDONLY), 0);
  const void* written = mmap(nullptr, 1, PROT_WRITE, MAP_SHARED, open("seed/other", O_RDWR), 0);
  SHOW(name_at(old));
  SHOW(name_at(written));
  MUST(rename("seed/other", "new name"));
  MUST(unlink("seed/file"));
  SHOW(name_at(old));
  SHOW(name_at(written));
  const std::vector<std::string> words = Split(Content("/proc/self/maps"), " \n");
  SHOW(Has(words, "[stack]") && Has(words, "[vdso]"));
  SHOW(Has(words, Target("/proc/self/exe")));
}

PROBE(proc_rewinding) {
  for (const char* path : {"/proc/meminfo", "/proc/stat", "/proc/uptime", "/proc/loadavg"}) {
    const Context context(path);
    const int fd = MUST(open(path, O_RDONLY));
    const std::string first = Get(fd, 1) + Rest(fd);
    SHOW(Get(fd));
    SHOW(lseek(fd, 0, SEEK_SET));
    SHOW(Split(Rest(fd), "\n").size() == Split(first, "\n").size());
    SHOW(Describe(fd));
  }
  for (const char* path : {"/proc/uptime", "/proc/stat"}) {
    const Context context(path);
    const int fd = MUST(open(path, O_RDONLY));
    const std::string first = Rest(fd);
    usleep(50'000);
    SHOW((lseek(fd, 0, SEEK_SET), Rest(fd) != first));
  }
  const int status = MUST(open("/proc/self/status", O_RDONLY));
  Rest(status);
  MUST(prctl(PR_SET_NAME, "renamed"));
  SHOW((lseek(status, 0, SEEK_SET), Get(status, 14)));
}

PROBE(proc_system_shape) {
  utsname names{};
  SHOW(uname(&names));
  SHOW(Join({names.sysname, names.machine}));
  SHOW(Content("/proc/sys/kernel/osrelease") == std::string(names.release) + "\n");
  SHOW(Content("/proc/sys/kernel/hostname") == std::string(names.nodename) + "\n");
  SHOW(strtol(names.release, nullptr, 10) >= 4);
  SHOW(uname(Bad<utsname>()));
  struct sysinfo info {};
  SHOW(sysinfo(&info));
  SHOW(info.totalram > 0 && info.freeram <= info.totalram && info.procs > 0);
  SHOW(Field("/proc/meminfo", "MemTotal") ==
       std::to_string(info.totalram * info.mem_unit / 1024) + " kB");
  SHOW(sysinfo(Bad<struct sysinfo>()));
  SHOW(Field("/proc/meminfo", "MemAvailable").ends_with(" kB"));
  SHOW(Split(Split(Content("/proc/stat"), "\n").at(0), " ").size());
  SHOW(Split(Content("/proc/loadavg"), " /").size());
  SHOW(Split(Content("/proc/uptime"), " .").size());
  SHOW(Content("/proc/cpuinfo").starts_with("processor\t: 0\n"));
  SHOW(Content("/proc/sys/kernel/ngroups_max"));
  SHOW(Has(Split(Content("/proc/mounts"), " "), "/proc"));
  SHOW(Has(Split(Content("/proc/self/mountinfo"), " "), "/dev/shm"));
  SHOW(sysconf(_SC_NPROCESSORS_ONLN) > 0);
}

}  // namespace
}  // namespace picket::probes
