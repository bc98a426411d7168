#include "tests/probes/harness/probe.h"

#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstring>
#include <ctime>
#include <utility>

namespace picket::probes {
namespace {

constexpr time_t kWatchdogSeconds = 20;

std::string context;
std::vector<std::pair<std::string, std::string>> masks;

std::string Masked(std::string value) {
  for (const auto& [text, name] : masks) {
    for (size_t at = value.find(text); at != std::string::npos;
         at = value.find(text, at + name.size())) {
      value.replace(at, text.size(), name);
    }
  }
  return value;
}

std::string Escaped(const std::string& text) {
  std::string escaped;
  for (const char byte : text) {
    if (byte == '\n') {
      escaped += "\\n";
    } else if (byte < ' ' || byte > '~') {
      escaped += "\\" + Octal(static_cast<unsigned char>(byte));
    } else {
      escaped += byte;
    }
  }
  return escaped;
}

std::string Formatted(const char* format, unsigned long value) {
  char text[32];
  return {text, static_cast<size_t>(snprintf(text, sizeof text, format, value))};
}

}  // namespace

const Probe* Probe::first = nullptr;

Probe::Probe(const char* probe_name, void (*probe_body)()) noexcept
    : name(probe_name), body(probe_body), next(first) {
  first = this;
}

Context::Context(const std::string& label) : outer_size_(context.size()) {
  context += "[" + label + "] ";
}

Context::~Context() { context.resize(outer_size_); }

void Mask(const std::string& text, const std::string& name) { masks.emplace_back(text, name); }

void Report(const Site& site, const std::string& value) {
  const std::string place = std::string(basename(site.file)) + ":" + std::to_string(site.line);
  const std::string line =
      Escaped(place + " " + context + site.text + " -> " + Masked(value)) + "\n";
  for (size_t done = 0; done < line.size();) {
    const ssize_t count = write(STDOUT_FILENO, line.data() + done, line.size() - done);
    if (count < 0 && errno != EINTR) _exit(1);
    if (count > 0) done += count;
  }
}

std::string Error() {
  const char* name = strerrorname_np(errno);
  return name != nullptr ? name : "errno " + std::to_string(errno);
}

std::string Outcome(long result) { return result == -1 ? Error() : std::to_string(result); }
std::string Octal(unsigned long value) { return Formatted("%03lo", value); }
std::string Hex(unsigned long value) { return Formatted("%#lx", value); }

std::string Join(const std::vector<std::string>& words) {
  std::string joined;
  for (const std::string& word : words) joined += (joined.empty() ? "" : " ") + word;
  return joined;
}

std::vector<std::string> Split(const std::string& text, const char* separators) {
  std::vector<std::string> pieces;
  for (size_t start = text.find_first_not_of(separators); start != std::string::npos;) {
    const size_t end = text.find_first_of(separators, start);
    pieces.push_back(text.substr(start, end - start));
    start = text.find_first_not_of(separators, end);
  }
  return pieces;
}

void GiveUp(const Site& site) {
  Report(site, Error() + ", so the probe cannot go on");
  _exit(1);
}

void ArmWatchdog() {
  static timer_t timer;
  static pid_t owner = 0;
  if (owner != getpid()) {
    sigevent event{.sigev_signo = SIGKILL, .sigev_notify = SIGEV_SIGNAL};
    MUST(timer_create(CLOCK_MONOTONIC, &event, &timer));
    owner = getpid();
  }
  const itimerspec deadline{.it_value = {.tv_sec = kWatchdogSeconds}};
  MUST(timer_settime(timer, 0, &deadline, nullptr));
}

}  // namespace picket::probes
