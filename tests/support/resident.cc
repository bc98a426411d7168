#include "tests/support/resident.h"

namespace picket::test {

void ResidentTest::TearDown() {
  if (!IsSkipped()) Picket({"rm", "--force", "box"});
}

Command ResidentTest::Starting(const Words& options) const {
  Command command = bed().Picket({"start", "--name", "box"});
  for (const Words& more : {GetParam().Options(), options}) {
    command.argv.insert(command.argv.end(), more.begin(), more.end());
  }
  return command;
}

Command ResidentTest::Inside(const std::string& script, const Words& options) const {
  Command command = bed().Picket({"exec", "box"});
  for (const Words& more : {options, Words{"--"}, Shell(script)}) {
    command.argv.insert(command.argv.end(), more.begin(), more.end());
  }
  return command;
}

pid_t ResidentTest::Monitor() const {
  const std::string shown = Picket({"show", "box"}).output;
  return std::stoi(shown.substr(shown.find("\nmonitor ") + 8));
}

}  // namespace picket::test
