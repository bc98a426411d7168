#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/fd.h"
#include "base/result.h"
#include "sentry/limits.h"

namespace picket::sentry {

// The few files of the host's /proc and /sys that the guest's own are made from. They describe the
// hardware and the kernel that the guest really runs on, and name no process, path or address.
class HostFacts {
 public:
  // Before the sentry is confined. A file that this host lacks is left out.
  static HostFacts Gather(const wire::Limits& limits);

  // Paths are the host's.
  Result<std::string> Read(std::string_view path) const;
  // Those that were read once.
  const std::map<std::string, std::string, std::less<>>& settings() const { return settings_; }
  // The host's version numbers, without its distribution's suffix.
  const std::string& release() const { return release_; }
  const Limits& limits() const { return limits_; }

 private:
  std::map<std::string, OwnedFd, std::less<>> live_;
  std::map<std::string, std::string, std::less<>> settings_;
  std::string release_;
  Limits limits_;
};

inline constexpr std::string_view kKernelVersion = "#1 SMP Picket";

}  // namespace picket::sentry
