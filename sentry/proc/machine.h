// The machine as the guest sees it: the host's, cut down to the sandbox's limits of the moment.
#pragma once

#include <sys/sysinfo.h>

#include <string>
#include <vector>

#include "base/result.h"
#include "sentry/host_facts.h"

namespace picket::sentry {

// Those of its cpuset; under a quota, only as many as that could keep busy. It still runs on any.
std::vector<size_t> VisibleCpus(const HostFacts& facts);

Result<std::string> CpuInfoText(const HostFacts& facts);
Result<std::string> StatText(const HostFacts& facts);
Result<std::string> MemInfoText(const HostFacts& facts);
Result<struct sysinfo> SystemInfo(const HostFacts& facts);

}  // namespace picket::sentry
