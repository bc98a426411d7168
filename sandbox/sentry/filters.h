// The sentry's and the guest's filters, compiled when Picket is built: libseccomp would take
// milliseconds at every start. filters_main.cc writes the definitions.
#pragma once

#include <linux/filter.h>

#include <array>
#include <span>

#include "sentry/table/guest_filter.h"

namespace picket::sandbox {

// A sentry::Trapping is nothing but flags, and there is a filter for each combination of them.
using TrappingFlags = std::array<bool, sizeof(sentry::Trapping)>;

// Trapping::GuestFilter and SentryFilter.
std::span<const sock_filter> CompiledGuestFilter(const sentry::Trapping& trapping);
std::span<const sock_filter> CompiledSentryFilter(bool container);

}  // namespace picket::sandbox
