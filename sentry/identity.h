// A task's users, groups and capabilities, by Linux's rules.
//
// They exist only in the sentry, and decide only what the sentry grants. On the host every guest
// task is the same unprivileged user.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/result.h"
#include "fs/attributes.h"

namespace picket::sentry {

inline constexpr int kLastCapability = 40;
inline constexpr size_t kMaxGroups = 65536;

// A task's user ids, or its group ids.
struct Ids {
  uint32_t real = 0;
  uint32_t effective = 0;
  uint32_t saved = 0;
  uint32_t file_system = 0;

  bool Has(uint32_t id) const { return id == real || id == effective || id == saved; }
};

// An id to set, or nothing to leave it.
using NewId = std::optional<uint32_t>;
enum class IdKind : uint8_t { kUser, kGroup };

// The effective ids that a program's set-id bits give.
struct SetIds {
  NewId user;
  NewId group;
};

struct Capabilities {
  uint64_t effective = 0;
  uint64_t permitted = 0;
  uint64_t inheritable = 0;
  uint64_t bounding = 0;
  uint64_t ambient = 0;
};

class Identity {
 public:
  // User 0 gets the capabilities that container engines give by default.
  Identity(uint32_t uid, uint32_t gid, std::vector<gid_t> groups);
  // Takes these, as far as they are consistent, whatever it had.
  void Endow(const Capabilities& capabilities);

  const Ids& ids(IdKind kind) const { return kind == IdKind::kUser ? users_ : groups_; }
  const Ids& users() const { return users_; }
  const Ids& groups() const { return groups_; }
  const Capabilities& capabilities() const { return capabilities_; }
  uint32_t secure_bits() const { return secure_bits_; }
  bool no_new_privileges() const { return no_new_privileges_; }
  // How often the effective or file system ids have changed.
  uint64_t changes() const { return changes_; }
  bool Has(int capability) const { return files_.Has(capability); }
  // Whether all the other's ids are this one's real ones.
  bool IsWholly(const Identity& other) const;

  const fs::Credentials& ForFiles() const { return files_; }
  // For access(2), which asks about the real user.
  fs::Credentials ForAccess() const;

  Result<> SetId(IdKind kind, NewId id);
  Result<> SetRealEffective(IdKind kind, NewId real, NewId effective);
  Result<> SetRealEffectiveSaved(IdKind kind, NewId real, NewId effective, NewId saved);
  // Returns the former id, whether or not it changed.
  uint32_t SetFileSystemId(IdKind kind, NewId id);
  Result<> SetGroups(std::vector<gid_t> groups);

  Result<> SetCapabilities(uint64_t effective, uint64_t permitted, uint64_t inheritable);
  Result<> DropBounding(int capability);
  Result<> RaiseAmbient(int capability);
  void LowerAmbient(uint64_t capabilities) { capabilities_.ambient &= ~capabilities; }
  Result<> SetSecureBits(uint64_t bits);
  Result<> SetKeepCapabilities(bool keep);
  void SetNoNewPrivileges() { no_new_privileges_ = true; }

  // File capabilities have no effect.
  void OnExec(const SetIds& set_ids = {});

 private:
  bool MaySet(IdKind kind) const;
  void Commit(IdKind kind, const Ids& ids);
  void Publish();

  Ids users_;
  Ids groups_;
  Capabilities capabilities_;
  uint64_t changes_ = 0;
  uint32_t secure_bits_ = 0;
  bool no_new_privileges_ = false;
  fs::Credentials files_;  // Holds the supplementary groups; Publish keeps the rest current.
};

}  // namespace picket::sentry
