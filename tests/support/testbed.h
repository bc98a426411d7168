// A user's machine in small, for tests of the real `picket`:
//
//   using GreetingTest = VariantTest;
//   PICKET_INSTANTIATE(GreetingTest, AllVariants());
//
//   TEST_P(GreetingTest, ReadsTheWorkspace) {
//     bed().workspace().Write("greeting", "hello\n");
//     EXPECT_THAT(Execute(bed().Sandboxed({"cat", "greeting"})), Prints("hello\n"));
//   }
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <memory>
#include <string>

#include "tests/support/process.h"
#include "tests/support/scratch.h"
#include "tests/support/variant.h"

namespace picket::test {

// Four separate folders, which belong to the variant's user. The commands that it describes run as
// that user, in the workspace; change them as needed, then pass them to Execute or Process.
class Testbed {
 public:
  explicit Testbed(const Variant& variant = {});

  const Variant& variant() const { return variant_; }
  const Scratch& workspace() const { return workspace_; }
  const Scratch& home() const { return home_; }        // $HOME.
  const Scratch& state() const { return state_; }      // $PICKET_STATE_DIR.
  const Scratch& outside() const { return outside_; }  // Not shown to the guest.

  Command Native(Words argv) const;
  // picket ARGUMENTS
  Command Picket(const Words& arguments) const;
  // picket run VARIANT OPTIONS -- ARGV
  Command Sandboxed(const Words& argv, const Words& options = {}) const;

 private:
  Variant variant_;
  Scratch workspace_;
  Scratch home_;
  Scratch state_;
  Scratch outside_;
};

// A test that runs once for each variant, skipping those that cannot run here.
class VariantTest : public testing::TestWithParam<Variant> {
 protected:
  void SetUp() override;
  const Testbed& bed() const { return *bed_; }

 private:
  std::unique_ptr<Testbed> bed_;
};

// sh -ec SCRIPT
Words Shell(const std::string& script);
// The system's Python, unbuffered, and without the user's or the site's modules.
Words Python(const std::string& script);

testing::Matcher<Outcome> Succeeds();
// Exits with 0, having written this output.
testing::Matcher<Outcome> Prints(const testing::Matcher<std::string>& output);
// Exits with anything but 0, and its errors contain `message`.
testing::Matcher<Outcome> FailsWith(const std::string& message);

}  // namespace picket::test

#define PICKET_INSTANTIATE(suite, ...)                              \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::ValuesIn(__VA_ARGS__), \
                           testing::PrintToStringParamName())
