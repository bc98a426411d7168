#include "netstack/packet/tcp/scoreboard.h"

#include <algorithm>

namespace picket::packet {

void Scoreboard::Add(Range range, Time now) {
  flights_.push_back({range, now, ++last_order_});
  bytes_[kInFlight] += range.size();
}

Scoreboard::Delivery Scoreboard::Acknowledge(Position ack, const Ranges& sacks, size_t most_flights,
                                             Time now) {
  Delivery delivery;
  SplitAt(ack);
  const size_t done = IndexOf(ack);
  for (size_t i = 0; i < done; ++i) {
    Deliver(flights_[i], now, delivery);
    bytes_[kSacked] -= flights_[i].size();
  }
  flights_.erase(flights_.begin(), flights_.begin() + done);
  if (flights_.empty() && flights_.capacity() > most_flights) flights_.shrink_to_fit();

  Ranges ascending = sacks;
  std::ranges::sort(ascending, {}, &Range::begin);
  for (const Range& sack : ascending) {
    if (flights_.size() < most_flights) {
      SplitAt(sack.begin);
      SplitAt(sack.end);
    }
    for (size_t i = IndexOf(sack.begin); i < flights_.size() && flights_[i].end <= sack.end; ++i) {
      if (flights_[i].begin >= sack.begin) Deliver(flights_[i], now, delivery);
    }
  }
  return delivery;
}

void Scoreboard::Deliver(Flight& flight, Time now, Delivery& delivery) {
  if (flight.fate == kSacked) return;
  SetFate(flight, kSacked);
  delivery.bytes += flight.size();
  const Duration trip = now - flight.sent;
  // So soon, it must have been the first copy that arrived.
  const bool first_copy = flight.repeated && trip < least_trip_;
  reorders_ |= flight.end < farthest_ && (!flight.repeated || first_copy);
  farthest_ = std::max(farthest_, flight.end);
  if (first_copy) return;
  if (!flight.repeated) {
    delivery.round_trip = trip;
    least_trip_ = std::min(least_trip_, trip);
  }
  if (std::pair(flight.order, flight.end) > latest_) {
    latest_ = {flight.order, flight.end};
    latest_trip_ = trip;
  }
}

Time Scoreboard::FindLosses(Time now, bool impatient) {
  const Duration slack = impatient && !reorders_ ? Duration() : least_trip_ / 4;
  Time again = kNever;
  for (Flight& flight : flights_) {
    if (flight.fate != kInFlight || std::pair(flight.order, flight.end) >= latest_) continue;
    const Time due = flight.sent + latest_trip_ + slack;
    if (due <= now) {
      SetFate(flight, kLost);
    } else {
      again = std::min(again, due);
    }
  }
  return again;
}

void Scoreboard::LoseFirst(size_t size) {
  if (flights_.empty()) return;
  if (flights_.front().size() > size) SplitAt(flights_.front().begin + static_cast<Position>(size));
  SetFate(flights_.front(), kLost);
}

void Scoreboard::LoseAll() {
  for (Flight& flight : flights_) SetFate(flight, kLost);
}

Range Scoreboard::RepeatLost(size_t size, Time now) {
  const size_t first = std::ranges::find(flights_, kLost, &Flight::fate) - flights_.begin();
  if (flights_[first].size() > size) SplitAt(flights_[first].begin + static_cast<Position>(size));
  return Repeat(flights_[first], now);
}

Range Scoreboard::RepeatLast(size_t size, Time now) {
  if (flights_.back().size() > size) SplitAt(flights_.back().end - static_cast<Position>(size));
  return Repeat(flights_.back(), now);
}

Range Scoreboard::Repeat(Flight& flight, Time now) {
  SetFate(flight, kInFlight);
  flight.sent = now;
  flight.order = ++last_order_;
  flight.repeated = true;
  return {flight.begin, flight.end};
}

size_t Scoreboard::IndexOf(Position position) const {
  return std::ranges::upper_bound(flights_, position, {}, &Flight::end) - flights_.begin();
}

void Scoreboard::SplitAt(Position position) {
  const size_t index = IndexOf(position);
  if (index == flights_.size() || flights_[index].begin >= position) return;
  Flight second = flights_[index];
  flights_[index].end = second.begin = position;
  flights_.insert(flights_.begin() + index + 1, second);
}

void Scoreboard::SetFate(Flight& flight, Fate fate) {
  bytes_[flight.fate] -= flight.size();
  bytes_[flight.fate = fate] += flight.size();
}

}  // namespace picket::packet
