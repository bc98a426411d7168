// The receiving half of an open connection: puts bytes in order, and offers the window.
//
// Bytes that come in order are borrowed from their frame until Settle, so a reader that keeps up
// costs no copy. The window's edge never moves back, and what has been reported is never dropped.
#pragma once

#include <list>
#include <map>

#include "netstack/packet/tcp/budget.h"
#include "netstack/packet/tcp/segment.h"

namespace picket::packet {

class Receiver {
 public:
  // The window starts small, and doubles while the reader keeps up.
  static constexpr size_t kFirstCapacity = size_t{256} * 1024;
  static constexpr size_t kMaxCapacity = size_t{4} << 20;
  static constexpr uint8_t kWindowShift = 7;
  // Pieces that lie beyond a gap.
  static constexpr size_t kMaxIslands = 512;

  explicit Receiver(Budget& budget) : share_(budget) {}

  uint16_t FirstWindow() const { return share_.spent() ? Budget::kGranted : 0xffff; }
  // `offered` is the window of our SYN.
  void Start(uint8_t shift, size_t offered);

  // False if it was out of the ordinary, which the peer is to hear of at once.
  bool Take(Position position, std::string_view bytes, bool fin);
  void Settle();

  // Some of what is in order, valid until the next call. Empty if there is none.
  std::string_view Read(size_t limit, bool peek);
  void Discard();

  // For a segment's header. It moves the edge.
  uint16_t OfferWindow();
  // Whether the peer may be waiting for that.
  bool CanOfferMuchMore() const;
  // What came twice (RFC 2883), then the islands, the newest first.
  Ranges TakeSacks();

  Position next() const { return next_; }
  Position edge() const { return std::max(edge_, next_); }
  size_t unread() const { return unread_; }
  bool ended() const { return fin_ && next_ > *fin_; }

 private:
  struct Piece {
    std::string_view bytes() const { return borrowed.empty() ? owned : borrowed; }

    std::string_view borrowed;
    std::string owned;
  };
  struct Island {
    std::string bytes;
    uint64_t arrival = 0;
  };

  size_t Room() const;
  void Append(Piece piece);
  void AddIsland(Position position, std::string_view bytes);
  void JoinIslands();
  void DropRead();

  Budget::Share share_;
  std::list<Piece> pieces_;
  size_t read_of_first_ = 0;
  size_t unread_ = 0;
  std::map<Position, Island> islands_;  // None overlap.
  uint64_t arrivals_ = 0;
  std::optional<Range> duplicate_;

  Position next_ = 1;
  Position edge_ = 1;
  std::optional<Position> fin_;
  uint8_t shift_ = 0;
  size_t capacity_ = kFirstCapacity;
  size_t read_since_growth_ = 0;
};

}  // namespace picket::packet
