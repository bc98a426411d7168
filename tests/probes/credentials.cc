// Users, groups and capabilities: changing them, and what that does to files and to exec.

#include <grp.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>

#include "tests/probes/harness/files.h"
#include "tests/probes/harness/identity.h"
#include "tests/probes/harness/tasks.h"

namespace picket::probes {
namespace {

std::string Users() {
  uid_t ids[3];
  MUST(getresuid(&ids[0], &ids[1], &ids[2]));
  return Join({Outcome(ids[0]), Outcome(ids[1]), Outcome(ids[2]), Outcome(setfsuid(-1))});
}

std::string Groups() {
  gid_t ids[3];
  MUST(getresgid(&ids[0], &ids[1], &ids[2]));
  return Join({Outcome(ids[0]), Outcome(ids[1]), Outcome(ids[2]), Outcome(setfsgid(-1))});
}

// Effective, permitted, inheritable.
std::string Capabilities() {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  __user_cap_data_struct sets[2] = {};
  MUST(syscall(SYS_capget, &header, sets));
  return Join({Hex(sets[0].effective), Hex(sets[0].permitted), Hex(sets[0].inheritable)});
}

std::string After(long result) {
  const std::string outcome = Outcome(result);
  return outcome + "; users " + Users() + "; groups " + Groups() + "; " + Capabilities();
}

int Ambient(int operation, int capability) {
  return prctl(PR_CAP_AMBIENT, operation, capability, 0, 0);
}

PROBE(credentials_as_started) {
  SHOW(After(0));
  SHOW(Join({Outcome(getuid()), Outcome(geteuid()), Outcome(getgid()), Outcome(getegid())}));
  SHOW(getresuid(Bad<uid_t>(), Bad<uid_t>(), Bad<uid_t>()));
  SHOW(syscall(SYS_getgroups, -1, nullptr));
  SHOW(After(setuid(getuid())));
  SHOW(After(setuid(-1)));
  SHOW(After(setresuid(-1, -1, -1)));
  SHOW(After(setgroups(0, nullptr)));
  SHOW(After(setgid(kStaff)));
  SHOW(After(setuid(kAlice)));
  SHOW(After(SetCapabilities(Bit(CAP_CHOWN), Bit(CAP_CHOWN), 0)));
  __user_cap_header_struct header{.version = 1};
  __user_cap_data_struct sets[2] = {};
  SHOW(syscall(SYS_capget, &header, nullptr));
  SHOW(Hex(header.version));
  header.version = 1;
  SHOW(syscall(SYS_capget, &header, sets));
  SHOW(syscall(SYS_capget, &header, Bad()));
  SHOW(syscall(SYS_capget, Bad(), sets));
  header.pid = -1;
  SHOW(syscall(SYS_capget, &header, sets));
  header.pid = getpid() + 1;
  SHOW(syscall(SYS_capset, &header, sets));
  SHOW(prctl(PR_CAPBSET_READ, 99));
}

// Every call with every argument, from states with and without privilege.
PROBE(root_credentials_transitions) {
  constexpr int kIds[] = {-1, 0, kAlice, kBob, 7};
  const int starts[][3] = {{0, 0, 0}, {0, kAlice, kBob}, {kAlice, kBob, 0}, {kAlice, kBob, 7}};
  const auto attempt = [](const char* name, long number, int one, int two, int three) {
    const Context context(
        Join({name, std::to_string(one), std::to_string(two), std::to_string(three)}));
    // Raw calls change only the calling thread.
    InThread([&] { SHOW(After(syscall(number, one, two, three))); });
  };
  for (const auto& ids : starts) {
    const Context context(Join({"from", Outcome(ids[0]), Outcome(ids[1]), Outcome(ids[2])}));
    InChild([&] {
      MUST(setresgid(ids[0], ids[1], ids[2]));
      MUST(setresuid(ids[0], ids[1], ids[2]));
      for (const int one : kIds) {
        attempt("setuid", SYS_setuid, one, 0, 0);
        attempt("setgid", SYS_setgid, one, 0, 0);
        attempt("setfsuid", SYS_setfsuid, one, 0, 0);
        attempt("setfsgid", SYS_setfsgid, one, 0, 0);
        for (const int two : kIds) {
          attempt("setreuid", SYS_setreuid, one, two, 0);
          attempt("setregid", SYS_setregid, one, two, 0);
          attempt("setresuid", SYS_setresuid, one, two, one);
          attempt("setresgid", SYS_setresgid, -1, one, two);
        }
      }
    });
  }
}

PROBE(root_credentials_groups) {
  const gid_t wanted[] = {kGuests, 5, kStaff, 5};
  gid_t got[4] = {};
  SHOW(setgroups(4, wanted));
  SHOW(getgroups(0, nullptr));
  SHOW(getgroups(3, got));
  SHOW(getgroups(4, Bad<gid_t>()));
  SHOW(getgroups(4, got));
  SHOW(Join({Outcome(got[0]), Outcome(got[1]), Outcome(got[2]), Outcome(got[3])}));
  SHOW(setgroups(1, Bad<gid_t>()));
  SHOW(syscall(SYS_setgroups, 65'537, Bad()));
  const gid_t invalid = -1;
  SHOW(setgroups(1, &invalid));
  MUST(setresgid(1, 2, 3));
  MUST(setresuid(4, 0, 6));
  for (const char* name :
       {"Uid", "Gid", "Groups", "CapEff", "CapPrm", "CapInh", "CapBnd", "CapAmb"}) {
    SHOW(name + (" " + Field("/proc/self/status", name)));
  }
}

PROBE(root_credentials_capabilities) {
  constexpr uint64_t kChown = Bit(CAP_CHOWN);
  SHOW(After(SetCapabilities(kRootCapabilities, kChown, 0)));
  SHOW(After(SetCapabilities(0, kRootCapabilities | Bit(CAP_SYS_ADMIN), 0)));
  SHOW(After(SetCapabilities(0, kRootCapabilities, Bit(CAP_SYS_ADMIN))));
  SHOW(After(SetCapabilities(0, kRootCapabilities, 0)));
  SHOW(prctl(PR_CAPBSET_DROP, CAP_KILL));
  SHOW(After(setuid(kAlice)));
  SHOW(Ambient(PR_CAP_AMBIENT_RAISE, CAP_CHOWN));
  SHOW(After(SetCapabilities(kRootCapabilities, kRootCapabilities, kChown)));
  SHOW(Ambient(PR_CAP_AMBIENT_RAISE, CAP_CHOWN));
  SHOW(Ambient(PR_CAP_AMBIENT_IS_SET, CAP_CHOWN));
  SHOW(Ambient(PR_CAP_AMBIENT_IS_SET, 99));
  SHOW(prctl(PR_CAPBSET_DROP, CAP_KILL));
  SHOW(prctl(PR_CAPBSET_READ, CAP_KILL));
  SHOW(prctl(PR_SET_KEEPCAPS, 2));
  SHOW(prctl(PR_SET_KEEPCAPS, 1));
  SHOW(prctl(PR_GET_SECUREBITS));
  SHOW(After(setuid(kAlice)));
  SHOW(Ambient(PR_CAP_AMBIENT_IS_SET, CAP_CHOWN));
  SHOW(prctl(PR_GET_DUMPABLE));
  SHOW(After(SetCapabilities(kChown, kChown, kChown)));
  SHOW(chown("seed/file", kBob, kGuests));
}

PROBE(root_credentials_and_files) {
  MUST(chdir("seed"));
  MUST(chmod("file", 0600));
  MUST(chmod("empty", 0777));
  MUST(chown("other", kBob, kGuests));
  MUST(chmod("other", 0));
  const auto look = [](const char* label) {
    const Context context(label);
    SHOW(Content("file"));
    SHOW(Content("other"));
    SHOW(access("file", R_OK));
    SHOW(faccessat(AT_FDCWD, "file", R_OK, AT_EACCESS));
    SHOW(access("other", R_OK));
    SHOW(chmod("other", 0));
    SHOW(chown("other", kBob, -1));
    SHOW((Opened(creat("empty/made", 0644)), Describe("empty/made")));
    unlink("empty/made");
  };
  InChild([&] { seteuid(kAlice), look("effective user"); });
  InChild([&] { setresuid(kAlice, 0, 0), look("real user"); });
  InChild([&] { setfsgid(kStaff), setfsuid(kAlice), look("file system user"); });
  for (const int capability : {CAP_CHOWN, CAP_DAC_OVERRIDE, CAP_FOWNER}) {
    MUST(SetCapabilities(Bit(capability), kRootCapabilities, 0));
    look(("only capability " + std::to_string(capability)).c_str());
  }
}

PROBE(root_credentials_across_exec) {
  const auto run = [](const char* label, void (*prepare)()) {
    const Context context(label);
    InChild([&] {
      prepare();
      SHOW(Exec("./program", "credentials"));
    });
  };
  run("root", [] {});
  run("root without effective capabilities", [] { SetCapabilities(0, kRootCapabilities, 0); });
  run("bounded", [] { prctl(PR_CAPBSET_DROP, CAP_KILL); });
  run("user", [] { Become(kAlice, kStaff, {1, 2}); });
  run("saved root", [] { setresuid(kAlice, kAlice, 0); });
  run("effective user", [] { seteuid(kAlice); });
  run("real user", [] { setresuid(kAlice, 0, 0); });
  run("kept", [] { prctl(PR_SET_KEEPCAPS, 1), Become(kAlice, kStaff); });
  run("ambient", [] {
    MUST(prctl(PR_SET_KEEPCAPS, 1));
    Become(kAlice, kStaff);
    MUST(SetCapabilities(0, kRootCapabilities, Bit(CAP_CHOWN) | Bit(CAP_KILL)));
    MUST(Ambient(PR_CAP_AMBIENT_RAISE, CAP_CHOWN));
  });
  MUST(chmod("program", 0700));
  run("not permitted", [] { Become(kAlice, kStaff); });
  MUST(chmod("program", 0711));
  run("not readable", [] { Become(kAlice, kStaff); });
}

}  // namespace
}  // namespace picket::probes
