// Terminals. They are all of the sandbox's own devpts, at /dev/pts.
#pragma once

#include "fs/node.h"
#include "fs/synthetic.h"
#include "sentry/arguments.h"

namespace picket::sentry {

class Descriptor;
class Kernel;
class Task;

// /dev/tty.
fs::NodePtr MakeControllingTerminalNode(Kernel& kernel, const fs::SyntheticFs& dev);

// Hands over an open character device, with what opening a terminal implies.
Outcome GiveDevice(Task& task, fs::OpenNode device, int flags);

// TIOCGPTPEER.
Outcome OpenPeerTerminal(Task& task, const Descriptor& master, int flags);

// Gives the terminal of `master` to `owner`, and returns its node.
Result<fs::NodePtr> ClaimTerminal(Kernel& kernel, int master, const fs::Credentials& owner);

}  // namespace picket::sentry
