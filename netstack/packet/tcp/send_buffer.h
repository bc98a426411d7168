// The bytes that have been given to a connection and not yet acknowledged. They never move, so
// frames can point at them, and an idle connection holds nothing.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "netstack/packet/tcp/budget.h"
#include "netstack/packet/tcp/segment.h"

namespace picket::packet {

class SendBuffer {
 public:
  static constexpr size_t kMaxBytes = size_t{4} << 20;
  static constexpr size_t kLeastRoom = 4096;

  explicit SendBuffer(Budget& budget) : share_(budget) {}

  // Where the next bytes go: room for `wanted` of them, or for kLeastRoom if that is less. Empty if
  // the buffer is full.
  std::span<char> Room(size_t wanted);
  // Returns how many it took. Those that lie in Room already are not copied.
  size_t Append(std::string_view bytes);
  void DropBefore(Position position);
  // Adds those bytes to its tail.
  void Lend(Range range, Frame& frame) const;

  Position end() const { return end_; }
  size_t footprint() const { return share_.bytes(); }

 private:
  struct Block {
    Position end() const { return begin + static_cast<Position>(size); }

    Position begin = 0;
    size_t size = 0;
    size_t capacity = 0;
    std::unique_ptr<char[]> bytes;
  };

  Budget::Share share_;
  std::vector<Block> blocks_;
  Position end_ = 1;
};

}  // namespace picket::packet
