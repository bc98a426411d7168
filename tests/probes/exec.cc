// Executing programs and scripts.

#include <elf.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <cstddef>
#include <cstdio>
#include <cstring>

#include "tests/probes/harness/files.h"
#include "tests/probes/harness/tasks.h"

namespace picket::probes {
namespace {

std::string RunScript(const std::string& text) {
  MakeFile("script", text, 0755);
  return Run("./script");
}

void ExecAt(int directory, const char* path, int flags, int line = __builtin_LINE()) {
  const Context context("line " + std::to_string(line));
  InChild([&] {
    SHOW(syscall(SYS_execveat, directory, path, Pointers({"zero"}).data(),
                 Pointers({"TOPIC=arguments"}).data(), flags));
  });
}

// `program`, with one change to its bytes.
std::string RunAltered(size_t offset, const std::string& bytes) {
  MakeFile("altered", Content("program").replace(offset, bytes.size(), bytes), 0755);
  return Run("./altered");
}

PROBE(exec_each_kind) {
  for (const std::string kind : {"static", "static-pie", "pie", "no-pie", "exec-stack"}) {
    const Context context(kind);
    InstallProgram(kind, kind);
    SHOW(Run(kind, "image"));
    SHOW(Run(kind, "image", {"an", "odd", "count"}));
    SHOW(Run("./" + kind, "names", {"zero", "", "two words"}));
    SHOW(Run(kind, "inherited"));
  }
}

PROBE(exec_names) {
  MUST(symlink("../program", "seed/a-link-with-a-long-name"));
  SHOW(Run("seed/../seed/a-link-with-a-long-name", "names"));
  MUST(link("program", "second"));
  SHOW(Run("second", "names"));
  SHOW(Run("/bin/sh", "", {"sh", "-c", "exec ./program from a shell"}));
  SHOW(Run("/lib64/ld-linux-x86-64.so.2", "arguments", {"ld.so", "./program", "by hand"}));
  InChild([] { SHOW(syscall(SYS_execve, "program", nullptr, nullptr)); });
}

PROBE(exec_path_errors) {
  MUST(mkfifo("seed/fifo", 0755));
  for (const char* path : {"", "missing", "seed", "seed/file", "seed/fifo", "seed/dangling",
                           "seed/loop", "program/", "program/x", "/dev/null"}) {
    const Context context(path);
    SHOW(Exec(path));
  }
  SHOW(Exec(std::string(256, 'n')));
  SHOW(syscall(SYS_execve, Bad(), nullptr, nullptr));
  SHOW(syscall(SYS_execve, "program", Bad(), nullptr));
  char* const good[] = {AtPageEnd({"zero", sizeof "zero"}), nullptr};
  char* const unterminated[] = {AtPageEnd("zero"), nullptr};
  SHOW(syscall(SYS_execve, "program", unterminated, good));
  SHOW(syscall(SYS_execve, "program", good, unterminated));
  SHOW(syscall(SYS_execve, "program", good, Bad()));
  MUST(chmod("program", 0644));
  SHOW(Exec("program"));
  SHOW(open("seed/file", O_RDONLY));
}

PROBE(exec_format_errors) {
  SHOW(RunScript(""));
  SHOW(RunScript("echo no first line\n"));
  SHOW(RunScript(ELFMAG));
  SHOW(RunScript(Content("program").substr(0, sizeof(Elf64_Ehdr))));
  SHOW(RunAltered(offsetof(Elf64_Ehdr, e_type), {ET_REL, 0}));
  SHOW(RunAltered(offsetof(Elf64_Ehdr, e_machine), "\xff\x7f"));
  SHOW(RunAltered(offsetof(Elf64_Ehdr, e_phentsize), {1, 0}));
  SHOW(RunAltered(offsetof(Elf64_Ehdr, e_phnum), std::string(2, '\0')));
  const size_t interpreter = Content("program").find("/lib64/ld-linux");
  MakeFile("short", "x", 0755);
  MakeFile("text", std::string(kPageSize, 'x'), 0755);
  MUST(symlink("/lib64/ld-linux-x86-64.so.2", "loader"));
  for (const std::string path : {"missing", "seed", "seed/file", "short", "text", "loader"}) {
    const Context context(path);
    SHOW(RunAltered(interpreter, path + '\0'));
  }
}

PROBE(exec_argument_sizes) {
  constexpr size_t kLongest = 32 * kPageSize - 1;
  rlimit stack{};
  MUST(getrlimit(RLIMIT_STACK, &stack));
  stack.rlim_cur = 4 << 20;  // A quarter of it is for arguments.
  MUST(setrlimit(RLIMIT_STACK, &stack));
  SHOW(Run("program", "sizes", {std::string(kLongest, 'x')}));
  SHOW(Run("program", "sizes", {std::string(kLongest + 1, 'x')}));
  SHOW(Run("program", "sizes", std::vector<std::string>(7, std::string(kLongest, 'x'))));
  SHOW(Run("program", "sizes", std::vector<std::string>(9, std::string(kLongest, 'x'))));
  SHOW(Run("program", "sizes", std::vector<std::string>(20'000, "word")));
  SHOW(Run("program", std::string(kLongest, 'x')));
}

PROBE(exec_busy_text) {
  int input[2];
  int output[2];
  MUST(pipe2(input, O_CLOEXEC));
  MUST(pipe2(output, O_CLOEXEC));
  const pid_t child = Fork([&] {
    dup2(input[0], STDIN_FILENO);
    dup2(output[1], STDOUT_FILENO);
    Exec("program", "echo");
  });
  close(output[1]);
  SHOW((Put(input[1], "x"), Get(output[0])));
  SHOW(Opened(open("program", O_WRONLY)));
  SHOW(truncate("program", StatusOf("program").st_size));
  const std::string exe = "/proc/" + std::to_string(child) + "/exe";
  SHOW((rename("program", "moved"), Target(exe)));
  SHOW((link("moved", "kept"), unlink("moved"), Target(exe)));
  SHOW(Run(exe));
  close(input[1]);
  SHOW(Wait(child));
  SHOW(Opened(open("kept", O_WRONLY)));
  SHOW(Run("kept"));
}

PROBE(exec_by_descriptor) {
  MUST(symlink("../program", "seed/link"));
  MakeFile("seed/script", "#!./program\n", 0755);
  const int seed = MUST(open("seed", O_RDONLY));
  ExecAt(seed, "link", 0);
  ExecAt(seed, "link", AT_SYMLINK_NOFOLLOW);
  ExecAt(seed, "script", 0);
  ExecAt(seed, "", AT_EMPTY_PATH);
  ExecAt(seed, "link", 1 << 20);
  ExecAt(kClosedFd, "link", 0);
  ExecAt(open("program", O_RDONLY), "", 0);
  ExecAt(open("program", O_RDONLY | O_CLOEXEC), "", AT_EMPTY_PATH);
  ExecAt(open("program", O_PATH), "", AT_EMPTY_PATH);
  ExecAt(open("seed/link", O_PATH | O_NOFOLLOW), "", AT_EMPTY_PATH);
  ExecAt(open("seed/script", O_RDONLY), "", AT_EMPTY_PATH);
  ExecAt(open("seed/script", O_RDONLY | O_CLOEXEC), "", AT_EMPTY_PATH);
  const int memory = MUST(memfd_create("image", MFD_CLOEXEC));
  MUST(Put(memory, Content("program")));
  ExecAt(memory, "", AT_EMPTY_PATH);
  const int fd = MUST(open("program", O_RDONLY));
  MUST(lseek(fd, 5, SEEK_SET));
  MUST(unlink("program"));
  InChild([&] { SHOW(fexecve(fd, Pointers({"unlinked"}).data(), Pointers({}).data())); });
  SHOW(Run(ProcFd(fd), "names"));
  SHOW(lseek(fd, 0, SEEK_CUR));
}

PROBE(exec_inheritance) {
  InChild([] {
    for (const char* path : {"seed/file", "seed/dir"}) {
      for (const int flags : {O_CLOEXEC, 0, O_PATH | O_CLOEXEC, O_PATH}) MUST(open(path, flags));
    }
    MUST(dup2(STDIN_FILENO, 1000));
    (void)signal(SIGUSR1, SIG_IGN);
    CountSignal(SIGUSR2, 0);
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGTERM);
    sigaddset(&blocked, SIGTRAP);
    MUST(sigprocmask(SIG_BLOCK, &blocked, nullptr));
    MUST(raise(SIGTERM));
    MUST(prctl(PR_SET_PDEATHSIG, SIGHUP));
    MUST(prctl(PR_SET_DUMPABLE, 0));
    MUST(chdir("seed/dir"));
    umask(027);
    SHOW(Exec("missing"));
    SHOW(fcntl(3, F_GETFD));
    SHOW(Exec("../../program", "inherited"));
  });
  InChild([] {
    InstallProgram("static", "static");
    const rlimit limit{.rlim_cur = 16, .rlim_max = 16};
    MUST(setrlimit(RLIMIT_NOFILE, &limit));
    while (open("seed/file", O_RDONLY | O_CLOEXEC) >= 0) {
    }
    SHOW(Exec("static"));
  });
}

PROBE(exec_from_threads) {
  InChild([] {
    StartThread(SleepForever);
    InThread([] { SHOW(Exec("program", "inherited")); });
  });
  InChild([] {
    for (int count = 0; count < 3; ++count) {
      StartThread([] {
        while (true) MUST(access("seed/file", R_OK));
      });
    }
    SHOW(Exec("program", "inherited"));
  });
  InChild([] {
    // No thread can be made while another is in exec.
    Event all_started;
    for (int count = 0; count < 3; ++count) {
      StartThread([&all_started] {
        all_started.Await();
        Exec("program");
      });
    }
    for (int count = 0; count < 3; ++count) all_started.Post();
    SleepForever();
  });
}

PROBE(exec_spawn) {
  const auto spawn = [](const char* path, const posix_spawn_file_actions_t* actions) {
    pid_t child = 0;
    errno = posix_spawn(&child, path, actions, nullptr, Pointers({"spawned"}).data(),
                        Pointers({}).data());
    return errno != 0 ? Error() : Wait(child);
  };
  SHOW(spawn("program", nullptr));
  SHOW(spawn("seed/script", nullptr));
  SHOW(spawn("missing", nullptr));
  SHOW(spawn("seed/file", nullptr));
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addchdir_np(&actions, "seed");
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "file", O_WRONLY | O_APPEND, 0);
  SHOW(spawn("../program", &actions));
  SHOW(Content("seed/file"));
  // The child borrows this memory until its exec, which must leave the arguments as they were.
  char path[] = "program";
  char* const arguments[] = {path, nullptr};
  const pid_t child = vfork();  // NOLINT(bugprone-unsafe-functions)
  if (child == 0) {
    execve(path, arguments, &arguments[1]);
    _exit(1);
  }
  SHOW(Wait(child));
  SHOW(std::string(arguments[0]));
}

PROBE(exec_script_lines) {
  for (const char* line :
       {"#!./program\n", "#!program", "#! \t./program \t one \t two \t \n", "#!./program \n",
        "#!./program\r\n", "#!./program one\r\nsecond line", "#!\n", "#!  \n", "#", "#!missing\n",
        "#!seed\n", "#!seed/file\n", "#!./script\n", " #!./program\n"}) {
    const Context context(line);
    SHOW(RunScript(line));
  }
  SHOW(RunScript(std::string("#!./program one") + '\0' + "two\n"));
  SHOW(RunScript("#!./program " + std::string(300, 'a') + "\n"));
  SHOW(RunScript("#!." + std::string(245, '/') + "program\n"));
  SHOW(RunScript("#!." + std::string(246, '/') + "program\n"));
  SHOW(RunScript("#!/bin/sh -e\nprintf '%s\\n' \"$0\" \"$@\"\nexit 3\n"));
  SHOW(Run("seed/script"));
}

PROBE(exec_script_chains) {
  std::string interpreter = "program";
  for (int depth = 1; depth <= 6; ++depth) {
    const std::string script = "level" + std::to_string(depth);
    MakeFile(script, Join({"#!./" + interpreter, "option", std::to_string(depth), "\n"}), 0755);
    SHOW(Run("./" + script, "names"));
    interpreter = script;
  }
  SHOW(Run("level1", "arguments", {}));
  MUST(chdir("seed"));
  SHOW(Run("../level1"));
}

}  // namespace
}  // namespace picket::probes
