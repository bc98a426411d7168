#include "netstack/packet/tcp/cookie.h"

#include <algorithm>

#include "netstack/packet/bytes.h"

namespace picket::packet {
namespace {

// The low byte holds the options: an index of this, whether there is SACK, and the window's shift.
constexpr std::array<uint16_t, 8> kCookieSizes = {256, 536, 1220, 1340, 1400, 1440, 1460, 8940};
constexpr int kSizeAt = 5;
constexpr uint8_t kSackBit = 0x10;
constexpr uint8_t kNoShift = 0xf;
constexpr Duration kCookiePeriod = std::chrono::minutes(1);

uint32_t Sealed(const Context& context, const Tuple& tuple, uint32_t sequence, uint8_t options,
                int periods_ago) {
  std::string facts = tuple.Bytes();
  Put32(facts, sequence);
  Put32(facts, context.now.time_since_epoch() / kCookiePeriod - periods_ago);
  Put8(facts, options);
  return context.Keyed(facts) << 8 | options;
}

}  // namespace

uint32_t CookieFor(const Context& context, const Tuple& tuple, const Segment& syn) {
  const auto sizes = std::ranges::upper_bound(kCookieSizes, syn.mss.value_or(536));
  const int size = std::max<int>(sizes - kCookieSizes.begin() - 1, 0);
  const int shift = syn.window_shift ? std::min<int>(*syn.window_shift, kNoShift - 1) : kNoShift;
  return Sealed(context, tuple, syn.sequence,
                size << kSizeAt | (syn.sack_permitted ? kSackBit : 0) | shift, 0);
}

std::optional<Segment> SynOfCookie(const Context& context, const Tuple& tuple, const Segment& ack) {
  const uint32_t cookie = ack.ack - 1;
  const auto options = static_cast<uint8_t>(cookie);
  Segment syn{.sequence = ack.sequence - 1,
              .flags = kSyn,
              .timestamps = ack.timestamps,
              .mss = kCookieSizes[options >> kSizeAt],
              .sack_permitted = (options & kSackBit) != 0};
  if (const uint8_t shift = options & kNoShift; shift != kNoShift) syn.window_shift = shift;
  for (const int periods_ago : {0, 1}) {
    if (Sealed(context, tuple, syn.sequence, options, periods_ago) == cookie) return syn;
  }
  return std::nullopt;
}

}  // namespace picket::packet
