// For tests of a sandbox that stays up. It is called "box", and ends with the test.
#pragma once

#include <string>

#include "tests/support/testbed.h"

namespace picket::test {

class ResidentTest : public VariantTest {
 protected:
  void TearDown() override;

  Outcome Picket(const Words& arguments) const { return Execute(bed().Picket(arguments)); }
  Command Starting(const Words& options = {}) const;
  // picket exec box OPTIONS -- sh -ec SCRIPT
  Command Inside(const std::string& script, const Words& options = {}) const;
  Outcome Do(const std::string& script, const Words& options = {}) const {
    return Execute(Inside(script, options));
  }
  // Whether a process in it has exactly this name.
  bool Runs(const std::string& name) const { return Do("pgrep -x " + name).exit_code == 0; }
  pid_t Monitor() const;
};

}  // namespace picket::test
