// Checks that a target's hostile names and modes have stayed where they belong.
#pragma once

#include <string>

#include "base/fd.h"
#include "tests/support/scratch.h"

namespace picket::fuzz {

// A folder "canary", with a file "file", beside every test::Scratch. When this ends, both must be
// untouched, and nothing else may be left beside them.
class Canary {
 public:
  Canary();
  Canary(const Canary&) = delete;
  Canary& operator=(const Canary&) = delete;
  ~Canary();

  static std::string Path();

 private:
  std::string before_;
};

void RequireNoSetId(const test::Scratch& folder);

OwnedFd OpenScratch(const test::Scratch& folder);

}  // namespace picket::fuzz
