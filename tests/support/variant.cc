#include "tests/support/variant.h"

#include <unistd.h>

#include <cstdlib>

#include "base/strings.h"
#include "platform/landlock.h"

namespace picket::test {

bool FastLaneIsOn() { return std::getenv("PICKET_TEST_NO_FAST_LANE") == nullptr; }

std::string Variant::Name() const {
  return Cat(platform, trap_all ? "_all" : "", starter == Starter::kRoot ? "_root" : "_user",
             landlock ? "_landlock" : "");
}

std::vector<std::string> Variant::Options() const {
  std::vector<std::string> options = {"--platform", platform, "--trap", trap_all ? "all" : "names"};
  if (landlock) options.insert(options.end(), {"--containment", "landlock"});
  return options;
}

std::optional<uid_t> Variant::User() const {
  if (starter == Starter::kUser && geteuid() == 0) return kNobody;
  return std::nullopt;
}

std::optional<std::string> Variant::Obstacle() const {
  if (starter == Starter::kRoot && geteuid() != 0) {
    return "Picket is to be started by root here, and the tests were not.";
  }
  if (landlock && platform::Landlock::Version() < platform::Landlock::kLeastVersion) {
    return "This kernel lacks the Landlock of Linux 6.12.";
  }
  return std::nullopt;
}

std::ostream& operator<<(std::ostream& stream, const Variant& variant) {
  return stream << variant.Name();
}

std::vector<Variant> AllVariants() {
  std::vector<Variant> variants;
  for (const char* platform : {"notify", "ptrace"}) {
    for (const bool trap_all : {false, true}) {
      variants.push_back({platform, trap_all, Starter::kUser});
      variants.push_back({platform, trap_all, Starter::kRoot});
    }
  }
  return variants;
}

std::vector<Variant> EachStarter() {
  return {{.starter = Starter::kUser}, {.starter = Starter::kRoot}};
}

std::vector<Variant> LandlockVariants() {
  return {{.platform = "notify", .landlock = true}, {.platform = "ptrace", .landlock = true}};
}

}  // namespace picket::test
