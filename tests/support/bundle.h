// An OCI bundle of busybox, for tests of the real `picket-oci`:
//
//   using GreetingTest = BundleTest;
//
//   TEST_F(GreetingTest, SeesItsHostName) {
//     bundle().Patch(R"({"hostname": "box"})");
//     EXPECT_THAT(Execute(bundle().Run("hostname")), Prints("box\n"));
//   }
//
// With PICKET_TEST_RUNTIME set to a program, such as runc, that is run instead.
#pragma once

#include <gtest/gtest.h>

#include <memory>
#include <string>

#include "tests/support/process.h"
#include "tests/support/scratch.h"

namespace picket::test {

// It holds one container at a time, which is deleted with it.
class TestBundle {
 public:
  // From what `picket-oci spec` writes, with a writable root, no terminal, Docker's capabilities
  // and a cgroup beneath our own. The root has /bin, /tmp, and the users root and app (1000).
  TestBundle();
  TestBundle(const TestBundle&) = delete;
  TestBundle& operator=(const TestBundle&) = delete;
  ~TestBundle();

  const std::string& id() const { return id_; }
  // Has config.json, rootfs/ and state/, and takes a test's own files.
  const Scratch& folder() const { return folder_; }

  // Changes config.json by a JSON merge patch (RFC 7386), in which null removes.
  void Patch(const std::string& json) const;
  // Adds to the array at a JSON pointer, such as "/mounts".
  void Append(const std::string& pointer, const std::string& json) const;
  // Sets process.args to `sh -ec SCRIPT`.
  void SetScript(const std::string& script) const;

  // Global flags for every command from here on.
  void AddFlags(const Words& flags);
  // picket-oci FLAGS ARGUMENTS, in the bundle's folder.
  Command Oci(const Words& arguments) const;
  // `run`, of this script.
  Command Run(const std::string& script) const;
  // `exec`, of this script.
  Command Exec(const std::string& script, const Words& options = {}) const;
  // Runs a command that leaves a process behind, which must not hold our pipes: it has no input,
  // and appends all its output to the file "output". If it fails, `errors` is that file.
  Outcome Detached(const Words& arguments) const;

  // A string or a number of what `state` prints. Empty if that fails.
  std::string State(const std::string& field = "status") const;

 private:
  Scratch folder_;
  std::string id_;
  Words flags_;
};

// Skips without root.
class BundleTest : public testing::Test {
 protected:
  void SetUp() override;
  TestBundle& bundle() { return *bundle_; }

 private:
  std::unique_ptr<TestBundle> bundle_;
};

// The value at a JSON pointer: a string as it is, anything else as JSON. Empty if there is none.
std::string JsonAt(const std::string& json, const std::string& pointer);

}  // namespace picket::test
