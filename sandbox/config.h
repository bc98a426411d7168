// What a sandbox is asked to be, however the request arrived.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "policy/workspace.h"
#include "sandbox/environment.h"
#include "sandbox/uplink/choice.h"

namespace picket::sandbox {

using Mode = policy::Mode;
enum class Platform { kNotify, kPtrace };

// How much of the host kernel the guest reaches.
enum class Profile { kStandard, kStrict };
inline const char* NameOf(Profile profile) {
  return profile == Profile::kStrict ? "strict" : "standard";
}

// What the second wall is made of.
enum class Containment { kNamespaces, kLandlock };

// A host file or folder that the guest is shown.
struct Share {
  std::string host;   // May be relative, and pass through symlinks.
  std::string guest;  // Absolute; or empty, for the host's own path.
};

struct UserIds {
  uid_t uid = 0;
  gid_t gid = 0;

  bool operator==(const UserIds&) const = default;
};

// Who the guest is with Config::anonymous.
inline constexpr UserIds kAnonymousIds = {1000, 1000};
inline constexpr const char* kAnonymousName = "user";
inline constexpr const char* kAnonymousHome = "/home/user";

enum class Registry { kNpm, kPip, kApt, kCargo, kGo };

struct PublishedPort {
  uint16_t host = 0;
  uint16_t guest = 0;
};

// What is added to the policy's network section.
struct NetworkConfig {
  std::vector<std::string> allowed_hosts;  // As policy::Target::Parse takes them.
  std::vector<std::string> denied_hosts;
  bool closed = false;  // Nothing is allowed, whatever the policy and the rest of this say.
  std::vector<Registry> registries;
  std::vector<PublishedPort> published;
  std::vector<std::string> name_servers;  // ADDRESS[:PORT], in place of the host's.
  UplinkChoice uplink;
};

struct Config {
  std::vector<std::string> command;
  std::optional<std::string> name;

  Mode mode = Mode::kReview;
  Share workspace = {.host = "."};
  std::string repo_ref;  // If not empty, the guest is shown a checkout of this instead.
  std::vector<Share> read_only;
  std::vector<Share> writable;
  std::optional<std::string> rootfs;  // In place of the host's programs.
  // These three are set by UseSnapshot.
  Environment image_environment;
  std::string snapshot;
  std::string saved_root;  // What lies under the root's layer, beside the host's programs.

  Environment environment;      // Added to what the guest gets anyway.
  std::optional<UserIds> user;  // In place of the caller.
  // The guest is shown nothing of the caller: no name, variable, toolchain or git identity.
  bool anonymous = false;
  std::optional<uint32_t>
      host_id;  // The user and group that the guest and the gate are on the host.

  bool reserve_disk = false;  // See Volume::Pack.

  // Only for the record.
  std::string policy_file;  // Absolute.
  std::vector<std::string> secrets;

  NetworkConfig network;

  Containment containment = Containment::kNamespaces;
  Platform platform = Platform::kNotify;
  std::optional<Profile> profile;  // By default that of the sandbox's last run, else standard.
  bool trap_all = false;
  bool no_fast_lane = false;
  bool stats = false;
};

}  // namespace picket::sandbox
