// Users, groups and capabilities, and the prctl options that are about them.

#include <linux/capability.h>
#include <linux/securebits.h>
#include <sys/prctl.h>

#include "sentry/calls/calls.h"
#include "sentry/kernel.h"

namespace picket::sentry {
namespace {

using CapabilityHeader = __user_cap_header_struct;
using CapabilityWords = std::array<__user_cap_data_struct, 2>;

NewId Given(int id) { return id == -1 ? NewId() : NewId(id); }

// Returns how many words each set has. An unknown version is answered with ours.
Result<size_t> WordsOf(Task& task, GuestBuffer address, const CapabilityHeader& header) {
  if (header.version == _LINUX_CAPABILITY_VERSION_1) return size_t{1};
  if (header.version == _LINUX_CAPABILITY_VERSION_2 ||
      header.version == _LINUX_CAPABILITY_VERSION_3) {
    return size_t{2};
  }
  TRY(task.memory().Write(GuestPtr<uint32_t>{address.address}, _LINUX_CAPABILITY_VERSION_3));
  return Errno{EINVAL};
}

Result<int> CapabilityNumber(uint64_t raw) {
  if (raw > kLastCapability) return Errno{EINVAL};
  return static_cast<int>(raw);
}

Result<int64_t> Zero(Result<> result) {
  TRY(result);
  return int64_t{0};
}

Result<int64_t> Truth(bool value) { return int64_t{value ? 1 : 0}; }

Result<int64_t> Ambient(Task& task, uint64_t operation, uint64_t capability) {
  if (operation == PR_CAP_AMBIENT_CLEAR_ALL && capability == 0) {
    task.ChangeIdentity().LowerAmbient(~uint64_t{0});
    return int64_t{0};
  }
  const int number = TRY(CapabilityNumber(capability));
  switch (operation) {
    case PR_CAP_AMBIENT_IS_SET:
      return Truth((task.identity().capabilities().ambient >> number & 1) != 0);
    case PR_CAP_AMBIENT_RAISE:
      return Zero(task.ChangeIdentity().RaiseAmbient(number));
    case PR_CAP_AMBIENT_LOWER:
      task.ChangeIdentity().LowerAmbient(uint64_t{1} << number);
      return int64_t{0};
    default:
      return Errno{EINVAL};
  }
}

}  // namespace

template <IdKind kKind>
Result<int64_t> SysGetId(Task& task) {
  return int64_t{task.identity().ids(kKind).real};
}

template <IdKind kKind>
Result<int64_t> SysGetEffectiveId(Task& task) {
  return int64_t{task.identity().ids(kKind).effective};
}

template <IdKind kKind>
Result<> SysGetResId(Task& task, IdPtr real, IdPtr effective, IdPtr saved) {
  const Ids& ids = task.identity().ids(kKind);
  TRY(task.memory().Write(real, ids.real));
  TRY(task.memory().Write(effective, ids.effective));
  return task.memory().Write(saved, ids.saved);
}

template <IdKind kKind>
Result<> SysSetId(Task& task, int id) {
  return task.ChangeIdentity().SetId(kKind, Given(id));
}

template <IdKind kKind>
Result<> SysSetReId(Task& task, int real, int effective) {
  return task.ChangeIdentity().SetRealEffective(kKind, Given(real), Given(effective));
}

template <IdKind kKind>
Result<> SysSetResId(Task& task, int real, int effective, int saved) {
  return task.ChangeIdentity().SetRealEffectiveSaved(kKind, Given(real), Given(effective),
                                                     Given(saved));
}

template <IdKind kKind>
Result<int64_t> SysSetFsId(Task& task, int id) {
  return int64_t{task.ChangeIdentity().SetFileSystemId(kKind, Given(id))};
}

#define PICKET_ID_CALLS(kind)                                      \
  template Result<int64_t> SysGetId<kind>(Task&);                  \
  template Result<int64_t> SysGetEffectiveId<kind>(Task&);         \
  template Result<> SysGetResId<kind>(Task&, IdPtr, IdPtr, IdPtr); \
  template Result<> SysSetId<kind>(Task&, int);                    \
  template Result<> SysSetReId<kind>(Task&, int, int);             \
  template Result<> SysSetResId<kind>(Task&, int, int, int);       \
  template Result<int64_t> SysSetFsId<kind>(Task&, int)

PICKET_ID_CALLS(IdKind::kUser);
PICKET_ID_CALLS(IdKind::kGroup);

Result<int64_t> SysGetgroups(Task& task, int size, IdPtr out) {
  const std::vector<gid_t>& groups = task.identity().ForFiles().groups;
  if (size != 0) {
    if (size < std::ssize(groups)) return Errno{EINVAL};
    TRY(task.memory().WriteExact(out.address, std::as_bytes(std::span(groups))));
  }
  return int64_t{std::ssize(groups)};
}

Result<> SysSetgroups(Task& task, int size, IdPtr list) {
  if (!task.identity().Has(CAP_SETGID)) return Errno{EPERM};
  if (static_cast<size_t>(size) > kMaxGroups) return Errno{EINVAL};
  std::vector<gid_t> groups(size);
  TRY(task.memory().ReadExact(list.address, std::as_writable_bytes(std::span(groups))));
  return task.ChangeIdentity().SetGroups(std::move(groups));
}

Result<> SysCapget(Task& task, GuestBuffer header, GuestBuffer data) {
  const auto request = TRY(task.memory().Read(GuestPtr<const CapabilityHeader>{header.address}));
  const Result<size_t> words = WordsOf(task, header, request);
  if (data.null() && (words.ok() || words.Is(EINVAL))) return Ok{};  // It asks for the version.
  TRY(words);
  if (request.pid < 0) return Errno{EINVAL};
  const Task* subject = request.pid == 0 ? &task : task.kernel().FindByGuestTid(request.pid);
  if (subject == nullptr) return Errno{ESRCH};

  const Capabilities& sets = subject->identity().capabilities();
  CapabilityWords out{};
  for (size_t i = 0; i < out.size(); ++i) {
    const auto word = [i](uint64_t set) { return static_cast<uint32_t>(set >> (32 * i)); };
    out[i] = {word(sets.effective), word(sets.permitted), word(sets.inheritable)};
  }
  return task.memory().WriteExact(data.address, std::as_bytes(std::span(out).first(*words)));
}

Result<> SysCapset(Task& task, GuestBuffer header, GuestBuffer data) {
  const auto request = TRY(task.memory().Read(GuestPtr<const CapabilityHeader>{header.address}));
  const size_t words = TRY(WordsOf(task, header, request));
  if (request.pid != 0 && request.pid != task.guest_tid()) return Errno{EPERM};
  CapabilityWords in{};
  TRY(task.memory().ReadExact(data.address, std::as_writable_bytes(std::span(in).first(words))));
  const auto set = [&in](uint32_t __user_cap_data_struct::*field) {
    return uint64_t{in[1].*field} << 32 | in[0].*field;
  };
  return task.ChangeIdentity().SetCapabilities(set(&__user_cap_data_struct::effective),
                                               set(&__user_cap_data_struct::permitted),
                                               set(&__user_cap_data_struct::inheritable));
}

// Only options that are not on the direct list come here.
Result<int64_t> SysPrctl(Task& task, int option, uint64_t second, uint64_t third, uint64_t fourth,
                         uint64_t fifth) {
  const Identity& identity = task.identity();
  switch (option) {
    case PR_GET_DUMPABLE:
      return Truth(task.dumpable());
    case PR_SET_DUMPABLE:  // The real one would hide the guest's memory from the sentry.
      if (second > 1) return Errno{EINVAL};
      task.process().dumpable_at = second == 1 ? std::optional(identity.changes()) : std::nullopt;
      return int64_t{0};
    case PR_GET_KEEPCAPS:
      return Truth((identity.secure_bits() & SECBIT_KEEP_CAPS) != 0);
    case PR_SET_KEEPCAPS:
      if (second > 1) return Errno{EINVAL};
      return Zero(task.ChangeIdentity().SetKeepCapabilities(second == 1));
    case PR_GET_SECUREBITS:
      return int64_t{identity.secure_bits()};
    case PR_SET_SECUREBITS:
      return Zero(task.ChangeIdentity().SetSecureBits(second));
    case PR_CAPBSET_READ:
      return Truth((identity.capabilities().bounding >> TRY(CapabilityNumber(second)) & 1) != 0);
    case PR_CAPBSET_DROP:
      return Zero(task.ChangeIdentity().DropBounding(TRY(CapabilityNumber(second))));
    case PR_CAP_AMBIENT:
      if ((fourth | fifth) != 0) return Errno{EINVAL};
      return Ambient(task, second, third);
    case PR_GET_NO_NEW_PRIVS:
      if ((second | third | fourth | fifth) != 0) return Errno{EINVAL};
      return Truth(identity.no_new_privileges());
    case PR_SET_NO_NEW_PRIVS:
      if (second != 1 || (third | fourth | fifth) != 0) return Errno{EINVAL};
      task.ChangeIdentity().SetNoNewPrivileges();
      return int64_t{0};
    default:
      return Errno{EINVAL};
  }
}

}  // namespace picket::sentry
