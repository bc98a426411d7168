// Declaring probes and reporting what they see.
//
// A probe makes system calls and prints facts that are the same on every run: results, errno names
// and contents, never a process id, an inode number or a time. It asserts nothing: the differential
// test compares what it prints natively with what it prints in the sandbox. Calls whose outcome
// depends on the kernel's version or a sysctl are left out, since the sentry has only one answer.
//
// A probe starts in a folder that holds only the seed (seed.h), with umask 022, descriptors 0 to
// 2 and default signal handling. It is a process of its own, so it need not close or undo anything.
//
// The name says where a probe can run: `root_*` needs root, `*setid*` needs set-id bits, and
// `*acls*` needs a tree that keeps ACLs.
#pragma once

#include <cerrno>
#include <string>
#include <type_traits>
#include <vector>

namespace picket::probes {

struct Probe {
  Probe(const char* probe_name, void (*probe_body)()) noexcept;

  static const Probe* first;
  const char* name;
  void (*body)();
  const Probe* next;
};

// A place in a probe's source.
struct Site {
  const char* file;
  int line;
  const char* text;
};

// While it lives, reports carry its label. It tells the rounds of a loop apart.
class Context {
 public:
  explicit Context(const std::string& label);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

 private:
  size_t outer_size_;
};

// Makes later reports say `name` where a value holds `text`, which differs from run to run.
void Mask(const std::string& text, const std::string& name);

// Prints one line, unbuffered, so that children can report too.
void Report(const Site& site, const std::string& value);

// The name of the current errno.
std::string Error();
// A call's result, or the name of errno if it is -1.
std::string Outcome(long result);
std::string Octal(unsigned long value);
std::string Hex(unsigned long value);
std::string Join(const std::vector<std::string>& words);
// Leaves out empty pieces.
std::vector<std::string> Split(const std::string& text, const char* separators);

template <typename T>
void Show(const Site& site, const T& value) {
  if constexpr (std::is_same_v<T, bool>) {
    Report(site, value ? "true" : "false");
  } else if constexpr (std::is_integral_v<T>) {
    Report(site, Outcome(static_cast<long>(value)));
  } else {
    Report(site, value);
  }
}

[[noreturn]] void GiveUp(const Site& site);

template <typename T>
T Must(const Site& site, T result) {
  if (result < 0) GiveUp(site);
  return result;
}

// Has the kernel kill this process some seconds from now. A probe that takes long calls it again
// as it goes. It uses no signal that a probe could block or handle, and is not inherited.
void ArmWatchdog();

}  // namespace picket::probes

// Defines a probe, as in PROBE(name) { ... }.
#define PROBE(name)                                  \
  namespace name {                                   \
  void Body();                                       \
  const ::picket::probes::Probe kProbe(#name, Body); \
  }                                                  \
  void name::Body()

// Prints an expression and its value.
#define SHOW(...) ::picket::probes::Show({__FILE__, __LINE__, #__VA_ARGS__}, (__VA_ARGS__))

// Yields the result of a call that only sets the scene, or ends the process if it failed.
#define MUST(...) ::picket::probes::Must({__FILE__, __LINE__, #__VA_ARGS__}, (__VA_ARGS__))
