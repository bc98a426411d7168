// A cgroup that is made and changed through the cgroup file systems.
#pragma once

#include "sandbox/cgroup/cgroup.h"

namespace picket::sandbox {

class DirectCgroup : public Cgroup {
 public:
  explicit DirectCgroup(std::vector<CgroupDirectory> directories)
      : directories_(std::move(directories)) {}

  std::string Save() const override;
  absl::Status Create(pid_t pid, const Resources& resources) override;
  absl::Status Update(const Resources& resources) override;
  absl::Status Freeze(bool frozen) override;
  bool IsFrozen() const override;
  void Describe(wire::Spec& spec) const override;
  absl::Status Destroy() override;
  const std::vector<CgroupDirectory>& directories() const override { return directories_; }

 protected:
  absl::Status CheckUnused() const;
  // Create, without that check.
  absl::Status Enter(pid_t pid, const Resources& resources);

 private:
  const CgroupDirectory* Freezer() const;

  std::vector<CgroupDirectory> directories_;
};

// `cgroup` is from the hierarchy's mount: "/a/b".
CgroupDirectory DirectoryIn(const Hierarchy& hierarchy, const std::string& cgroup);
bool MayCreate(const CgroupDirectory& directory);
// `pid` is as for Cgroup::Create.
Result<> MoveInto(const std::string& path, bool unified, pid_t pid);

// The first line of Save's text. The others have fields between tabs, of which the first is a tag.
inline constexpr std::string_view kSavedCgroupVersion = "cgroup 1";

}  // namespace picket::sandbox
