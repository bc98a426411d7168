// `linux.seccomp`, read as runc and libseccomp read it.

#include <algorithm>
#include <array>
#include <cerrno>
#include <set>

#include "base/strings.h"
#include "runsc-shim/bundle/sections.h"

namespace picket::oci {
namespace {

using Profile = wire::SeccompProfile;

constexpr uint64_t kLastErrno = 4095;
constexpr uint64_t kLastArgument = 5;

struct NamedAction {
  std::string_view name;
  Profile::Action::Kind kind;
};

constexpr auto kActions = std::to_array<NamedAction>({
    {"SCMP_ACT_ALLOW", Profile::Action::ALLOW},
    {"SCMP_ACT_ERRNO", Profile::Action::FAIL},
    {"SCMP_ACT_KILL", Profile::Action::KILL_THREAD},
    {"SCMP_ACT_KILL_PROCESS", Profile::Action::KILL_PROCESS},
    {"SCMP_ACT_KILL_THREAD", Profile::Action::KILL_THREAD},
    {"SCMP_ACT_LOG", Profile::Action::ALLOW},
    {"SCMP_ACT_TRACE", Profile::Action::FAIL},
    {"SCMP_ACT_TRAP", Profile::Action::TRAP},
});

struct NamedOperator {
  std::string_view name;
  Profile::Test::Operator comparison;
  bool masked = false;
};

constexpr auto kOperators = std::to_array<NamedOperator>({
    {"SCMP_CMP_EQ", Profile::Test::EQ},
    {"SCMP_CMP_GE", Profile::Test::GE},
    {"SCMP_CMP_GT", Profile::Test::GT},
    {"SCMP_CMP_LE", Profile::Test::LE},
    {"SCMP_CMP_LT", Profile::Test::LT},
    {"SCMP_CMP_MASKED_EQ", Profile::Test::EQ, true},
    {"SCMP_CMP_NE", Profile::Test::NE},
});

Profile::Action ReadAction(const Field& name, const Field& error) {
  Profile::Action action;
  const std::string text = name.Required().Text();
  const NamedAction* known = FindNamed(kActions, text);
  if (known == nullptr) {
    name.Refuse(Cat("the action ", text, " is not supported"));
    return action;
  }
  action.set_kind(known->kind);
  if (text == "SCMP_ACT_ERRNO")
    action.set_error(error.present() ? error.Number(kLastErrno) : EPERM);
  if (text == "SCMP_ACT_TRACE") action.set_error(ENOSYS);  // As with no tracer.
  if (text == "SCMP_ACT_LOG") name.Warn("these calls are allowed, but not logged");
  return action;
}

Profile::Test ReadTest(const Field& item) {
  Profile::Test test;
  const Field name = item["op"];
  const NamedOperator* known = FindNamed(kOperators, name.Required().Text());
  if (known == nullptr) {
    name.Refuse(Cat("there is no operator named ", name.Text()));
    return test;
  }
  test.set_argument(item["index"].Number(kLastArgument));
  test.set_comparison(known->comparison);
  test.set_mask(known->masked ? item["value"].Number() : UINT64_MAX);
  test.set_value(item[known->masked ? "valueTwo" : "value"].Number() & test.mask());
  return test;
}

void ReadRule(const Field& item, Profile& profile) {
  Profile::Rule rule;
  *rule.mutable_action() = ReadAction(item["action"], item["errnoRet"]);
  for (std::string& name : item["names"].Texts()) rule.add_names(std::move(name));
  std::vector<Profile::Test> tests;
  std::set<uint32_t> arguments;
  for (const Field& test : item["args"].Items()) {
    arguments.insert(tests.emplace_back(ReadTest(test)).argument());
  }
  if (arguments.size() == tests.size()) {
    rule.mutable_all_of()->Add(tests.begin(), tests.end());
    *profile.add_rules() = std::move(rule);
    return;
  }
  // Where one argument is tested twice, any one of the tests is enough.
  for (const Profile::Test& test : tests) {
    Profile::Rule& alternative = *profile.add_rules() = rule;
    *alternative.add_all_of() = test;
  }
}

}  // namespace

Names SeccompActionNames() { return NamesOf(kActions); }
Names SeccompOperatorNames() { return NamesOf(kOperators); }

// None of them changes which calls are allowed.
Names SeccompFlagNames() {
  return {"SECCOMP_FILTER_FLAG_LOG", "SECCOMP_FILTER_FLAG_SPEC_ALLOW", "SECCOMP_FILTER_FLAG_TSYNC",
          "SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV"};
}

Profile ReadSeccomp(const Field& seccomp) {
  Profile profile;
  seccomp["listenerPath"].RefuseIfFilled("a seccomp listener is not supported");
  for (const Field& flag : seccomp["flags"].Items()) {
    if (std::ranges::count(SeccompFlagNames(), flag.Text()) == 0)
      flag.Refuse("is not a known flag");
  }
  // The rules always hold for x86-64, and the calls of every other architecture always fail.
  for (const Field& name : seccomp["architectures"].Items()) {
    if (!name.Text().starts_with("SCMP_ARCH_")) name.Refuse("is not an architecture");
  }
  // Engines write an empty action for "no profile".
  if (seccomp["defaultAction"].Text().empty() && !seccomp["syscalls"].filled()) return profile;
  *profile.mutable_otherwise() = ReadAction(seccomp["defaultAction"], seccomp["defaultErrnoRet"]);
  for (const Field& item : seccomp["syscalls"].Items()) ReadRule(item, profile);
  return profile;
}

}  // namespace picket::oci
