// A program on an interface's way in, by traffic control.
//
// Such a filter outlives whoever set it, so it is only a call through an array, which the kernel
// empties when its descriptor closes. If we are killed, what stays behind lets all pass, and the
// next of ours replaces it.
#pragma once

#include "base/fd.h"
#include "base/result.h"

namespace picket::sandbox {

class IngressFilter {
 public:
  static Result<IngressFilter> Attach(int interface, int program);
  IngressFilter(IngressFilter&&) = default;
  ~IngressFilter();

 private:
  IngressFilter(int interface, OwnedFd array) : interface_(interface), array_(std::move(array)) {}

  int interface_;
  OwnedFd array_;
};

}  // namespace picket::sandbox
