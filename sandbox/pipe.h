#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <array>

#include "base/fd.h"
#include "base/result.h"

namespace picket::sandbox {

struct Pipe {
  OwnedFd reader;
  OwnedFd writer;
};

inline Result<Pipe> MakePipe(int flags = 0) {
  std::array<int, 2> ends{};
  TRY(Succeeded(pipe2(ends.data(), O_CLOEXEC | flags)));
  return Pipe{OwnedFd(ends[0]), OwnedFd(ends[1])};
}

}  // namespace picket::sandbox
