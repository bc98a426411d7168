// What the readers of each package manager's settings (registries.cc) have in common.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "sandbox/registries.h"
#include "sandbox/url.h"

namespace picket::sandbox {

// The only way from a tool's settings to the host's files and to the policy.
class RegistrySetup {
 public:
  RegistrySetup(std::string tool, const HostSettings& host, wire::NetworkPolicy& rules,
                GuestSettings& guest)
      : tool_(std::move(tool)), host_(host), rules_(rules), guest_(guest) {}

  const HostSettings& host() const { return host_; }
  GuestSettings& guest() { return guest_; }

  std::string Variable(std::string_view name) const { return ValueOf(host_.environment, name); }
  // These give an absolute path, or an empty one, at which there is nothing to read.
  std::string InHome(std::string_view relative) const;
  std::string InConfigHome(std::string_view relative) const;
  std::string InSystem(std::string_view relative) const;
  // The real path of a program on PATH, outside the guest's reach.
  std::string FindProgram(std::string_view name) const;
  // `pattern` is a glob, beneath `directory`. Sorted.
  std::vector<std::string> Matches(const std::string& directory, std::string_view pattern) const;

  // Empty if the file is missing or, with a warning, if a guest could have written it.
  absl::StatusOr<std::string> Read(const std::string& path) const;

  // Allows the host and port of `text`, which `setting` holds. Returns the URL for the guest, which
  // has another host if the registry is on the host's loopback.
  absl::StatusOr<Url> Allow(std::string_view setting, std::string_view text);
  // Gives the guest the certificates in the file at `path`, and nothing else that is in it. Returns
  // the guest's path, which is empty if there are none.
  absl::StatusOr<std::string> CopyCertificates(const std::string& path, std::string_view name);

  absl::Status Error(std::string_view problem) const;
  absl::Status NoneFound(std::string_view where) const;

 private:
  std::string tool_;
  const HostSettings& host_;
  wire::NetworkPolicy& rules_;
  GuestSettings& guest_;
};

// Whether the URL came from Allow, and stands for the host's loopback.
bool IsLoopbackStandIn(const Url& url);

// `name = value` lines, by "section.name" under a [section]. An indented line continues a value if
// `continuations` is set. Later values replace those in `values`.
using Ini = std::map<std::string, std::string>;
void ReadIni(std::string_view text, std::string_view separators, bool continuations, Ini& values);

// The certificates in a PEM file, and nothing else that is in it.
std::string CertificatesIn(std::string_view text);

std::vector<std::string> WordsOf(std::string_view text);

// The text between `before` and `after`, at the first `before`. Empty if there is none.
std::string Between(std::string_view text, std::string_view before, std::string_view after);

}  // namespace picket::sandbox
