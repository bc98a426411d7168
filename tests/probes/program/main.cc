// The program that probes execute. It prints what it started with, on the subject that $TOPIC
// names. It uses only the C library, so that it links statically and stays small.

#include <elf.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

// The linker defines these.
extern "C" const Elf64_Ehdr kElfHeader asm("__ehdr_start");
extern "C" void Entry() asm("_start");

namespace {

constexpr unsigned kWatchdogSeconds = 20;

thread_local int initialized_per_thread = 42;
char zeroed[3 * 4096 + 100];

void Fact(const char* what, long value) { printf("  %s: %ld\n", what, value); }

void PrintFile(const char* path) {
  char bytes[512];
  const int fd = open(path, O_RDONLY);
  const ssize_t size = read(fd, bytes, sizeof bytes);
  close(fd);
  printf("  %s: ", path);
  for (ssize_t at = 0; at < size; ++at) putchar(bytes[at] < ' ' ? '|' : bytes[at]);
  putchar('\n');
}

void PrintLastName(const char* link) {
  char target[PATH_MAX] = {};
  if (readlink(link, target, sizeof target - 1) < 0) printf("  %s is unreadable\n", link);
  printf("  %s: %s\n", link, basename(target));
}

// The auxiliary vector holds addresses as numbers.
const char* AuxiliaryBytes(unsigned long type) {
  return reinterpret_cast<const char*>(getauxval(type));  // NOLINT(performance-no-int-to-ptr)
}

void PrintArguments(char** argv) {
  printf("  arguments:");
  for (char** argument = argv; *argument != nullptr; ++argument) printf(" <%s>", *argument);
  putchar('\n');
}

void PrintNames(char** argv) {
  PrintArguments(argv);
  char name[16] = {};
  prctl(PR_GET_NAME, name);
  printf("  name: %s\n  AT_EXECFN: %s\n", name, AuxiliaryBytes(AT_EXECFN));
  for (char** entry = environ; *entry != nullptr; ++entry) printf("  environment: %s\n", *entry);
  PrintFile("/proc/self/comm");
  PrintFile("/proc/self/cmdline");
  PrintFile("/proc/self/environ");
  PrintLastName("/proc/self/exe");
}

void PrintSizes(char** argv) {
  long count = 0;
  size_t bytes = 0;
  for (; argv[count] != nullptr; ++count) bytes += strlen(argv[count]);
  Fact("arguments", count);
  Fact("bytes", static_cast<long>(bytes));
}

void PrintMapping(const char* what, uintptr_t address) {
  FILE* maps = fopen("/proc/self/maps", "r");
  if (maps == nullptr) return;
  char line[PATH_MAX + 128];
  while (fgets(line, sizeof line, maps) != nullptr) {
    char* rest = nullptr;
    const uintptr_t start = strtoul(line, &rest, 16);
    const uintptr_t end = strtoul(rest + 1, &rest, 16);
    if (address < start || address >= end) continue;
    const char* name = strpbrk(rest, "/[");
    printf("  %s:%.5s %s", what, rest, name != nullptr ? basename(name) : "\n");
  }
  (void)fclose(maps);
}

bool ProcAgreesOnAuxiliaryVector() {
  const int fd = open("/proc/self/auxv", O_RDONLY);
  int agreed = 0;
  for (Elf64_auxv_t entry{}; read(fd, &entry, sizeof entry) == sizeof entry;) {
    const uint64_t type = entry.a_type;
    if (type == AT_PHDR || type == AT_PHNUM || type == AT_ENTRY || type == AT_BASE) {
      agreed += entry.a_un.a_val == getauxval(type) ? 1 : 0;
    }
  }
  close(fd);
  return agreed == 4;
}

// Uses about `kilobytes` of stack.
int Descend(int kilobytes) {  // NOLINT(misc-no-recursion)
  volatile char frame[1024] = {1};
  return kilobytes == 0 ? 0 : Descend(kilobytes - 1) + frame[0];
}

void PrintImage(char** argv) {
  const auto header = reinterpret_cast<uintptr_t>(&kElfHeader);
  const auto entry = reinterpret_cast<uintptr_t>(&Entry);
  Fact("ELF type", kElfHeader.e_type);
  Fact("AT_PHDR is right", getauxval(AT_PHDR) == header + kElfHeader.e_phoff);
  Fact("AT_PHNUM is right", getauxval(AT_PHNUM) == kElfHeader.e_phnum);
  Fact("AT_ENTRY is right", getauxval(AT_ENTRY) == entry);
  Fact("AT_BASE is an ELF header",
       getauxval(AT_BASE) != 0 && memcmp(AuxiliaryBytes(AT_BASE), ELFMAG, SELFMAG) == 0);
  Fact("AT_RANDOM is there", getauxval(AT_RANDOM) != 0);
  Fact("AT_SYSINFO_EHDR is there", getauxval(AT_SYSINFO_EHDR) != 0);
  const int constants[] = {AT_PHENT, AT_PAGESZ, AT_CLKTCK, AT_FLAGS, AT_SECURE};
  for (const int type : constants) {
    printf("  auxiliary %d: %lu\n", type, getauxval(type));
  }
  printf("  AT_PLATFORM: %s\n", AuxiliaryBytes(AT_PLATFORM));
  Fact("/proc/self/auxv agrees", ProcAgreesOnAuxiliaryVector());
  Fact("stack alignment", static_cast<long>(reinterpret_cast<uintptr_t>(argv - 1) % 16));
  Fact("thread-local data", initialized_per_thread);
  long sum = 0;
  for (const char byte : zeroed) sum |= byte;
  Fact("zeroed data", sum);
  Fact("the heap grows", brk(static_cast<char*>(sbrk(0)) + (64 << 20)) == 0);
  Fact("the stack grows", Descend(2048));
  PrintMapping("code", entry);
  PrintMapping("stack", reinterpret_cast<uintptr_t>(&sum));
}

void PrintInherited(char** /*argv*/) {
  for (int fd = 3; fd < 1024; ++fd) {
    if (fcntl(fd, F_GETFD) >= 0) Fact("open descriptor", fd);
  }
  sigset_t blocked;
  sigset_t pending;
  sigprocmask(SIG_SETMASK, nullptr, &blocked);
  sigpending(&pending);
  for (int number = 1; number <= SIGSYS; ++number) {
    struct sigaction action {};
    sigaction(number, nullptr, &action);
    if (action.sa_handler != SIG_DFL) Fact("ignored signal", number);
    if (sigismember(&blocked, number) == 1) Fact("blocked signal", number);
    if (sigismember(&pending, number) == 1) Fact("pending signal", number);
  }
  int parent_death_signal = 0;
  prctl(PR_GET_PDEATHSIG, &parent_death_signal);
  Fact("parent death signal", parent_death_signal);
  Fact("dumpable", prctl(PR_GET_DUMPABLE));
  Fact("umask", umask(0));
  Fact("is the main thread", gettid() == getpid());
  struct stat tasks {};
  stat("/proc/self/task", &tasks);
  Fact("threads", static_cast<long>(tasks.st_nlink) - 2);
  Fact("is in seed/dir", access("inner", F_OK) == 0);
}

void PrintCredentials(char** /*argv*/) {
  uid_t users[3];
  gid_t groups[3];
  getresuid(&users[0], &users[1], &users[2]);
  getresgid(&groups[0], &groups[1], &groups[2]);
  printf("  users: %u %u %u\n", users[0], users[1], users[2]);
  printf("  groups: %u %u %u\n", groups[0], groups[1], groups[2]);
  printf("  auxiliary vector: %lu %lu %lu %lu, secure %lu\n", getauxval(AT_UID), getauxval(AT_EUID),
         getauxval(AT_GID), getauxval(AT_EGID), getauxval(AT_SECURE));
  Fact("file system user", syscall(SYS_setfsuid, -1));
  Fact("supplementary groups", getgroups(0, nullptr));
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  __user_cap_data_struct sets[2] = {};
  syscall(SYS_capget, &header, sets);
  printf("  capabilities: effective %x, permitted %x, inheritable %x\n", sets[0].effective,
         sets[0].permitted, sets[0].inheritable);
  Fact("ambient CAP_CHOWN", prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_IS_SET, CAP_CHOWN, 0, 0));
  Fact("keeps capabilities", prctl(PR_GET_KEEPCAPS));
}

void Echo(char** /*argv*/) {
  char byte = 0;
  while (read(STDIN_FILENO, &byte, 1) == 1 && write(STDOUT_FILENO, &byte, 1) == 1) {
  }
}

constexpr struct {
  const char* name;
  void (*print)(char** argv);
} kTopics[] = {
    {"arguments", PrintArguments},
    {"names", PrintNames},
    {"sizes", PrintSizes},
    {"image", PrintImage},
    {"inherited", PrintInherited},
    {"credentials", PrintCredentials},
    {"echo", Echo},
};

}  // namespace

int main(int /*argc*/, char** argv) {
  alarm(kWatchdogSeconds);
  const char* wanted = getenv("TOPIC");
  if (wanted == nullptr) wanted = "arguments";
  for (const auto& topic : kTopics) {
    if (strcmp(topic.name, wanted) == 0) topic.print(argv);
  }
  return 7;  // Unlike a child whose exec failed.
}
