#include "netstack/packet/tcp/send_buffer.h"

#include <algorithm>
#include <cstring>

namespace picket::packet {
namespace {

constexpr size_t kLargestBlock = size_t{256} * 1024;

}  // namespace

std::span<char> SendBuffer::Room(size_t wanted) {
  const auto left = [this] { return blocks_.back().capacity - blocks_.back().size; };
  if (blocks_.empty() || left() < std::clamp<size_t>(wanted, 1, kLeastRoom)) {
    const size_t most = share_.spent() ? Budget::kGranted : kMaxBytes;
    if (footprint() + kLeastRoom > most) return {};
    const size_t capacity =
        std::clamp(wanted, kLeastRoom, std::min(kLargestBlock, most - footprint()));
    blocks_.push_back({end_, 0, capacity, std::make_unique_for_overwrite<char[]>(capacity)});
    share_.Set(footprint() + capacity);
  }
  return {blocks_.back().bytes.get() + blocks_.back().size, left()};
}

size_t SendBuffer::Append(std::string_view bytes) {
  size_t taken = 0;
  while (taken < bytes.size()) {
    // What is left of a block is used up first, since `bytes` may lie in it.
    const bool has_room = !blocks_.empty() && blocks_.back().size < blocks_.back().capacity;
    const std::span<char> room = Room(has_room ? 1 : bytes.size() - taken);
    if (room.empty()) break;
    const std::string_view part = bytes.substr(taken, room.size());
    if (part.data() != room.data()) memmove(room.data(), part.data(), part.size());
    blocks_.back().size += part.size();
    end_ += static_cast<Position>(part.size());
    taken += part.size();
  }
  return taken;
}

void SendBuffer::DropBefore(Position position) {
  auto kept = blocks_.begin();
  for (; kept != blocks_.end() && kept->end() <= position; ++kept) {
    share_.Set(footprint() - kept->capacity);
  }
  blocks_.erase(blocks_.begin(), kept);
}

void SendBuffer::Lend(Range range, Frame& frame) const {
  auto block = std::ranges::upper_bound(blocks_, range.begin, {}, &Block::end);
  for (; block != blocks_.end() && block->begin < range.end; ++block) {
    const Range part{std::max(range.begin, block->begin), std::min(range.end, block->end())};
    frame.tail.emplace_back(block->bytes.get() + (part.begin - block->begin), part.size());
  }
}

}  // namespace picket::packet
