// A layer over a folder, shown as the sentry shows a workspace.
#pragma once

#include <memory>

#include "fs/view.h"
#include "fs/walk.h"
#include "tests/support/scratch.h"

namespace picket::fuzz {

// The working directory must be /proc. A failure here throws.
class LayerView {
 public:
  LayerView(const test::Scratch& lower, const test::Scratch& layer);

  fs::View& view() { return view_; }
  // Begins a call by someone who may do anything.
  fs::Caller Call();

 private:
  const fs::Credentials almighty_{.capabilities = ~uint64_t{0}};
  std::unique_ptr<fs::Host> host_;
  fs::View view_;
};

}  // namespace picket::fuzz
