// Two of Picket's own stacks send each other a stream, over a wire that a seed disturbs.
// PICKET_TEST_SEEDS sets how many seeds are tried.

#include <gmock/gmock.h>

#include <random>

#include "tests/packets/host.h"
#include "tests/support/must.h"

namespace picket::packet::test {
namespace {

using picket::test::Must;
using std::chrono::microseconds;

constexpr size_t kStreamSize = 400'000;

// The chances are in percent.
struct Weather {
  uint32_t loss = 0;
  uint32_t damage = 0;
  uint32_t doubling = 0;
  uint32_t overtaking = 0;
  uint32_t stalling = 0;  // Of a reader.
  microseconds delay{};
};

class Simulation {
 public:
  Simulation(uint32_t seed, Time start) : random_(seed), now_(start), v4_(seed % 2 == 0) {
    weather_ = {Below(12), Below(3), Below(10), Below(30), Below(20), microseconds(Below(50'000))};
    for (Side& side : sides_) {
      side.sent.resize(kStreamSize);
      std::ranges::generate(side.sent, [&] { return static_cast<char>(random_()); });
    }
    listener_ = Must(sides_[1].host.stack().tcp().Listen({.local = {.port = 80}}));
    sides_[0].connection.emplace(
        Must(sides_[0].host.stack().tcp().Connect({AddressOfHost(2, v4_), 80})));
  }

  // Until both connections have closed.
  void Run() {
    while (!std::ranges::all_of(sides_, &Side::closed)) {
      Time next = wire_.empty() ? kNever : wire_.begin()->first;
      for (Side& side : sides_) next = std::min(next, side.Deadline(now_));
      ASSERT_NE(next, kNever) << "both sides wait";
      now_ = std::max(now_, next);
      std::vector<Crossing> arrived;
      while (!wire_.empty() && wire_.begin()->first <= now_) {
        arrived.push_back(std::move(wire_.extract(wire_.begin()).mapped()));
      }
      for (size_t i = 0; i < sides_.size(); ++i) Turn(i, arrived);
    }
    for (size_t i = 0; i < sides_.size(); ++i) {
      EXPECT_TRUE(sides_[i].received == sides_[1 - i].sent) << sides_[i].received.size();
    }
  }

  // Of host 1's SYN.
  uint32_t first_number() const { return first_number_.value(); }
  // Stands for all that was sent, and when.
  size_t history() const { return history_; }

 private:
  struct Crossing {
    size_t to = 0;
    std::string frame;
  };
  struct Side {
    bool closed() const {
      return connection && ended && connection->view().state() == Connection::State::kClosed;
    }
    Time Deadline(Time now) {
      if (host.stack().tcp().has_news()) return now;
      return std::min(host.stack().deadline(), reads_again > now ? reads_again : kNever);
    }

    PacketHost host;
    std::optional<Tcp::Handle> connection;
    std::string sent;
    size_t written = 0;
    std::string received;
    Time reads_again;
    bool ended = false;
  };

  uint32_t Below(uint32_t limit) { return random_() % limit; }
  bool Chance(uint32_t percent) { return Below(100) < percent; }

  void Turn(size_t index, const std::vector<Crossing>& arrived) {
    Side& side = sides_[index];
    Stack& stack = side.host.stack();
    stack.SetTime(now_);
    for (const Crossing& crossing : arrived) {
      if (crossing.to == index) stack.Receive(crossing.frame);
    }
    for (Tcp::Accepted& accepted : stack.tcp().TakeAccepted()) {
      side.connection.emplace(std::move(accepted.connection));
    }
    // As in the gate, a connection is used only when it has news, so lost news is a hang.
    if (side.connection) side.connection->SetTag(1);
    const bool news = !stack.tcp().TakeNews().empty() || side.written == 0;
    if (side.connection && (news || side.reads_again == now_)) Use(side, *side.connection);
    for (const std::string& frame : side.host.Flush()) Carry(1 - index, frame);
  }

  void Use(Side& side, Tcp::Handle& connection) {
    while (side.written < kStreamSize) {
      const Result<size_t> taken =
          connection->Write(std::string_view(side.sent).substr(side.written, 1 + Below(70'000)));
      if (!taken.ok()) break;
      if (side.written += *taken; side.written == kStreamSize) connection->Shutdown();
    }
    if (side.reads_again < now_ && Chance(weather_.stalling) && Chance(10)) {
      side.reads_again = now_ + microseconds(1 + Below(3'000'000));
    }
    while (side.reads_again <= now_ && !side.ended) {
      const Result<std::string_view> bytes = connection->Read(1 + Below(70'000), false);
      if (bytes.Is(EAGAIN)) return;
      side.ended = !bytes.ok() || bytes->empty();
      if (bytes.ok()) side.received += *bytes;
    }
  }

  void Carry(size_t to, const std::string& frame) {
    history_ = history_ * 31 + std::hash<std::string>()(frame) + now_.time_since_epoch().count();
    if (const auto parsed = first_number_ ? std::nullopt : SegmentIn(frame)) {
      first_number_ = parsed->second.sequence;
    }
    // Three lost questions for a neighbour end a connect, as on Linux.
    const bool tcp = SegmentIn(frame).has_value();
    for (int copies = Chance(weather_.doubling) ? 2 : 1; copies > 0; --copies) {
      if (tcp && Chance(weather_.loss)) continue;
      std::string copy = frame;
      if (tcp && Chance(weather_.damage)) copy[Below(copy.size())] ^= 0x10;
      const Duration late(Chance(weather_.overtaking) ? Below(1000 + weather_.delay.count()) : 0);
      wire_.emplace(now_ + microseconds(1) + weather_.delay + late, Crossing{to, std::move(copy)});
    }
  }

  std::mt19937 random_;
  Time now_;
  bool v4_;
  Weather weather_;
  std::array<Side, 2> sides_ = {Side{PacketHost(1, now_)}, Side{PacketHost(2, now_)}};
  Port listener_;
  std::multimap<Time, Crossing> wire_;
  std::optional<uint32_t> first_number_;
  size_t history_ = 0;
};

const Time kStart{std::chrono::hours(1)};

TEST(PacketSimulationTest, StreamsArriveIntactInAnyWeather) {
  const char* wanted = getenv("PICKET_TEST_SEEDS");
  for (int seed = 0; seed < (wanted != nullptr ? std::stoi(wanted) : 40) && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Simulation first(seed, kStart);
    first.Run();
    // The first number goes up by one in four microseconds, so the start decides where it wraps.
    const uint32_t wraps_at = 1 + seed * 7919 % kStreamSize;
    Simulation wrapping(seed, kStart + microseconds(4) * int64_t{-first.first_number() - wraps_at});
    wrapping.Run();
    EXPECT_EQ(wrapping.first_number(), -wraps_at);
  }
}

TEST(PacketSimulationTest, TheSameCallsGiveTheSameFrames) {
  std::vector<size_t> histories;
  for (const uint32_t seed : {1, 1, 3}) {
    Simulation simulation(seed, kStart);
    simulation.Run();
    histories.push_back(simulation.history());
  }
  EXPECT_EQ(histories[0], histories[1]);
  EXPECT_NE(histories[0], histories[2]);
}

}  // namespace
}  // namespace picket::packet::test
