#include "tests/support/testbed.h"

#include <utility>

#include "tests/support/stage.h"

namespace picket::test {
namespace {

using testing::AllOf;
using testing::Field;

void Append(Words& words, const Words& more) {
  words.insert(words.end(), more.begin(), more.end());
}

}  // namespace

Testbed::Testbed(const Variant& variant)
    : variant_(variant),
      workspace_(variant.User()),
      home_(variant.User()),
      state_(variant.User()),
      outside_(variant.User()) {}

Command Testbed::Native(Words argv) const {
  return {.argv = std::move(argv),
          .environment = {{"HOME", home_.path()}},
          .directory = workspace_.path(),
          .user = variant_.User()};
}

Command Testbed::Picket(const Words& arguments) const {
  Command command = Native({PicketPath()});
  Append(command.argv, arguments);
  if (!FastLaneIsOn() && !arguments.empty() && (arguments[0] == "run" || arguments[0] == "start"))
    command.argv.insert(command.argv.begin() + 2, "--no-fast-lane");
  command.environment["PICKET_STATE_DIR"] = state_.path();
  return command;
}

Command Testbed::Sandboxed(const Words& argv, const Words& options) const {
  Command command = Picket({"run"});
  Append(command.argv, variant_.Options());
  Append(command.argv, options);
  command.argv.emplace_back("--");
  Append(command.argv, argv);
  return command;
}

void VariantTest::SetUp() {
  if (const auto obstacle = GetParam().Obstacle()) GTEST_SKIP() << *obstacle;
  bed_ = std::make_unique<Testbed>(GetParam());
}

Words Shell(const std::string& script) { return {"sh", "-ec", script}; }

Words Python(const std::string& script) { return {"/usr/bin/python3", "-ISuc", script}; }

testing::Matcher<Outcome> Succeeds() { return Field("exit_code", &Outcome::exit_code, 0); }

testing::Matcher<Outcome> Prints(const testing::Matcher<std::string>& output) {
  return AllOf(Succeeds(), Field("output", &Outcome::output, output));
}

testing::Matcher<Outcome> FailsWith(const std::string& message) {
  return AllOf(Field("exit_code", &Outcome::exit_code, testing::Gt(0)),
               Field("errors", &Outcome::errors, testing::HasSubstr(message)));
}

}  // namespace picket::test
