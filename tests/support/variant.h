// The ways of starting a sandbox that must all behave alike.
#pragma once

#include <sys/types.h>

#include <optional>
#include <ostream>
#include <string>
#include <vector>

namespace picket::test {

inline constexpr uid_t kNobody = 65534;

enum class Starter {
  kUser,  // kNobody when root runs the tests, else whoever does.
  kRoot,
};

// False if PICKET_TEST_NO_FAST_LANE is set, which gives every sandbox --no-fast-lane.
bool FastLaneIsOn();

struct Variant {
  std::string platform = "notify";
  bool trap_all = false;
  Starter starter = Starter::kUser;
  bool landlock = false;  // The containment.

  // Such as "ptrace_all_root": fit for a test's name.
  std::string Name() const;
  // For `picket run`.
  std::vector<std::string> Options() const;
  // Whom to become, if not ourselves.
  std::optional<uid_t> User() const;
  // Why it cannot run here, if it cannot.
  std::optional<std::string> Obstacle() const;
};

std::ostream& operator<<(std::ostream& stream, const Variant& variant);

// Each platform, with and without `--trap all`, by each starter.
std::vector<Variant> AllVariants();

// The default platform by each starter, for what does not depend on how calls are caught.
std::vector<Variant> EachStarter();

// Each platform, by a user.
std::vector<Variant> LandlockVariants();

}  // namespace picket::test
