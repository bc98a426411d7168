#include "netstack/packet/tcp/receiver.h"

#include <algorithm>
#include <utility>

namespace picket::packet {
namespace {

// Shorter ones are joined, so that tiny segments cannot cost a record each.
constexpr size_t kShortPiece = 4096;
constexpr size_t kCostOfRecord = 128;
// The edge moves by no less (RFC 9293, 3.8.6.2.2).
constexpr Position kLeastStep = 4096;

Position EndOf(Position position, std::string_view bytes) {
  return position + static_cast<Position>(bytes.size());
}

}  // namespace

void Receiver::Start(uint8_t shift, size_t offered) {
  shift_ = shift;
  edge_ = next_ + static_cast<Position>(offered);
}

bool Receiver::Take(Position position, std::string_view bytes, bool fin) {
  const Position end = EndOf(position, bytes);
  const bool ordinary = position == next_ && islands_.empty();
  if (position < next_ && !bytes.empty()) duplicate_ = {position, std::min(end, next_)};
  if (ended() || end < next_) return false;
  if (position < next_) bytes.remove_prefix(next_ - std::exchange(position, next_));

  Position limit = std::min(edge(), fin_.value_or(edge()));
  if (share_.spent()) limit = std::min(limit, next_ + static_cast<Position>(Room()));
  if (fin && end <= limit && islands_.lower_bound(end) == islands_.end()) fin_ = end;
  bytes = bytes.substr(0, std::max<Position>(limit - position, 0));
  if (!bytes.empty()) {
    if (position == next_) {
      Append({.borrowed = bytes});
      JoinIslands();
    } else if (!share_.spent()) {
      AddIsland(position, bytes);
    }
  }
  const bool whole = next_ == end;
  if (fin_ && next_ >= *fin_) {
    fin_ = next_++;
    islands_.clear();
  }
  return ordinary && whole;
}

void Receiver::Append(Piece piece) {
  next_ = EndOf(next_, piece.bytes());
  unread_ += piece.bytes().size();
  pieces_.push_back(std::move(piece));
}

void Receiver::AddIsland(Position position, std::string_view bytes) {
  auto after = islands_.upper_bound(position);
  Island* adjoining = nullptr;
  if (after != islands_.begin()) {
    auto& [begin, before] = *std::prev(after);
    const Position covered = EndOf(begin, before.bytes) - position;
    if (covered >= 0) {
      before.arrival = ++arrivals_;
      if (std::cmp_greater_equal(covered, bytes.size())) {
        duplicate_ = {position, EndOf(position, bytes)};
        return;
      }
      bytes.remove_prefix(covered);
      position += covered;
      adjoining = &before;
    }
  }
  while (after != islands_.end() &&
         EndOf(after->first, after->second.bytes) <= EndOf(position, bytes)) {
    after = islands_.erase(after);
  }
  if (after != islands_.end()) bytes = bytes.substr(0, after->first - position);
  if (adjoining != nullptr) {
    adjoining->bytes += bytes;
  } else if (islands_.size() < kMaxIslands) {
    islands_.emplace_hint(after, position, Island{std::string(bytes), ++arrivals_});
  }
}

void Receiver::JoinIslands() {
  while (!islands_.empty() && islands_.begin()->first <= next_) {
    auto island = islands_.extract(islands_.begin());
    std::string& bytes = island.mapped().bytes;
    bytes.erase(0, next_ - island.key());
    if (!bytes.empty()) Append({.owned = std::move(bytes)});
  }
}

void Receiver::Settle() {
  DropRead();
  size_t cost = 0;
  for (auto piece = pieces_.begin(); piece != pieces_.end();) {
    if (piece != pieces_.begin() && piece->bytes().size() < kShortPiece) {
      if (std::string& before = std::prev(piece)->owned; before.size() < kShortPiece) {
        cost -= before.capacity();
        before += piece->bytes();
        cost += before.capacity();
        piece = pieces_.erase(piece);
        continue;
      }
    }
    if (!piece->borrowed.empty()) piece->owned = std::exchange(piece->borrowed, {});
    cost += kCostOfRecord + piece++->owned.capacity();
  }
  for (const auto& [position, island] : islands_) cost += kCostOfRecord + island.bytes.capacity();
  share_.Set(cost);

  if (unread_ == 0 && read_since_growth_ >= capacity_ && share_.ample()) {
    capacity_ = std::min(2 * capacity_, kMaxCapacity);
    read_since_growth_ = 0;
  }
}

std::string_view Receiver::Read(size_t limit, bool peek) {
  DropRead();
  if (pieces_.empty()) return {};
  const std::string_view bytes = pieces_.front().bytes().substr(read_of_first_, limit);
  if (peek) return bytes;
  read_of_first_ += bytes.size();
  unread_ -= bytes.size();
  read_since_growth_ += bytes.size();
  return bytes;
}

void Receiver::DropRead() {
  if (pieces_.empty() || read_of_first_ < pieces_.front().bytes().size()) return;
  pieces_.pop_front();
  read_of_first_ = 0;
}

void Receiver::Discard() {
  pieces_.clear();
  islands_.clear();
  read_of_first_ = unread_ = 0;
  share_.Set(0);
}

size_t Receiver::Room() const {
  const size_t capacity = share_.spent() ? Budget::kGranted : capacity_;
  return std::min(capacity - std::min(capacity, unread_), size_t{0xffff} << shift_);
}

uint16_t Receiver::OfferWindow() {
  const Position unit = Position{1} << shift_;
  const Position wanted = next_ + static_cast<Position>(Room()) / unit * unit;
  if (wanted >= edge() + kLeastStep) edge_ = wanted;
  // Rounding up each time would let the edge creep on for ever. Linux shrinks the same way.
  return (edge() - next_) / unit;
}

bool Receiver::CanOfferMuchMore() const {
  const Position left = edge() - next_;
  return !ended() && static_cast<Position>(Room()) >= 2 * (left + kLeastStep);
}

Ranges Receiver::TakeSacks() {
  std::vector<std::pair<uint64_t, Range>> runs;
  for (const auto& [position, island] : islands_) {
    if (runs.empty() || runs.back().second.end != position) runs.push_back({0, {position}});
    runs.back().first = std::max(runs.back().first, island.arrival);
    runs.back().second.end = EndOf(position, island.bytes);
  }
  std::ranges::sort(runs, std::greater(), &std::pair<uint64_t, Range>::first);
  Ranges sacks;
  if (duplicate_) sacks.push_back(*std::exchange(duplicate_, std::nullopt));
  for (size_t i = 0; i < runs.size() && sacks.size() < kMaxSacks; ++i) {
    sacks.push_back(runs[i].second);
  }
  return sacks;
}

}  // namespace picket::packet
