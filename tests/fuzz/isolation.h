// Keeps a fuzz target from the machine that it runs on, whatever fault it finds.
#pragma once

#include <string>

#include "base/result.h"

namespace picket::fuzz {

// A small tmpfs of the process's own, in which test::Scratch then makes its folders.
inline constexpr const char* kScratchRoot = "/dev/shm";

// Moves this process, which has one thread, into namespaces of its own. It is root there, has no
// network but a loopback, and can write only in kScratchRoot and, if given, the folder `kept`.
// As in the sentry, its working directory is /proc. Descriptors from 3 on are closed, and those
// that the gate expects are set aside.
Result<> Isolate(const std::string& kept = "");

}  // namespace picket::fuzz
