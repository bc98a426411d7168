// Picket's own TCP, segment by segment, against a peer that follows a script.

#include <gmock/gmock.h>

#include "netstack/packet/bytes.h"
#include "tests/packets/scripted_peer.h"
#include "tests/support/must.h"

namespace picket::packet::test {
namespace {

using picket::test::Must;
using std::chrono::milliseconds;
using std::chrono::seconds;
using testing::ElementsAre;

constexpr uint16_t kWide = 60000;

class PacketTcpTest : public testing::Test {
 protected:
  // Its round trip takes 10 ms.
  void Open(const Segment& syn = {.window = kWide, .mss = 1000, .sack_permitted = true}) {
    open_.emplace(peer_.Open(syn).value());
  }

  std::string Send(const Segment& segment) { return peer_.Describe(peer_.Send(segment)); }
  std::string Data(uint32_t sequence, std::string_view bytes, uint32_t ack = 1) {
    return Send(
        {.sequence = sequence, .ack = ack, .flags = kAck, .window = kWide, .payload = bytes});
  }
  std::string Ack(uint32_t ack, const decltype(Segment::sacks)& sacks = {}) {
    return Send({.sequence = 1, .ack = ack, .flags = kAck, .window = kWide, .sacks = sacks});
  }
  std::string Flush() { return peer_.Describe(peer_.Flush()); }
  std::string Write(size_t size) {
    EXPECT_EQ(Must(connection()->Write(std::string(size, 'x'))), size);
    return Flush();
  }
  std::string Read() {
    std::string all;
    while (true) {
      const Result<std::string_view> bytes = connection()->Read(kWide, false);
      if (!bytes.ok() || bytes->empty()) return all;
      all += *bytes;
    }
  }
  // The next thing that a timer sends, after the milliseconds until then.
  std::string Next() {
    const Time start = peer_.now();
    std::string sent;
    while (sent.empty() && peer_.stack().deadline() != kNever) {
      sent = peer_.Describe(peer_.WaitForTimer());
    }
    return std::to_string((peer_.now() - start) / milliseconds(1)) + ": " + sent;
  }

  ScriptedPeer& peer() { return peer_; }
  Tcp::Handle& connection() { return open_.value(); }
  void Close() { open_.reset(); }

 private:
  ScriptedPeer peer_;
  std::optional<Tcp::Handle> open_;
};

TEST_F(PacketTcpTest, OffersBackOnlyTheOptionsThatItWasOffered) {
  const auto answer_to = [&](Segment syn) {
    syn.flags = kSyn;
    ++peer().tuple().local.port;
    return SegmentIn(peer().Send(syn).at(0)).value().second;
  };
  const Segment full =
      answer_to({.timestamps = {{77, 0}}, .window_shift = 3, .sack_permitted = true});
  EXPECT_EQ(full.mss, 1460);
  EXPECT_EQ(full.window_shift, Receiver::kWindowShift);
  EXPECT_EQ(full.timestamps.value().echo, 77);
  EXPECT_TRUE(full.sack_permitted);
  const Segment plain = answer_to({});
  EXPECT_FALSE(plain.window_shift || plain.timestamps || plain.sack_permitted);
}

TEST_F(PacketTcpTest, AWindowIsScaled) {
  Open({.window = 100, .mss = 1000, .window_shift = 4});
  EXPECT_EQ(Write(5000), "A 1+1000 ack 1\nA 1001+600 ack 1");
}

TEST_F(PacketTcpTest, FirstNumbersDependOnTheSecretAndTheTuple) {
  std::set<uint32_t> high_bits;
  for (uint8_t secret = 0; secret < 4; ++secret) {
    ScriptedPeer other(true, secret);
    for (int i = 0; i < 4; ++i) {
      ++other.tuple().local.port;
      high_bits.insert(SegmentIn(other.Send({.flags = kSyn}).at(0)).value().second.sequence >> 16);
    }
  }
  EXPECT_EQ(high_bits.size(), 16);
}

TEST_F(PacketTcpTest, AClosedPortResetsAndAResetIsNotAnswered) {
  peer().tuple().peer.port = 81;
  EXPECT_EQ(Send({.flags = kSyn}), "RA 0 ack 1");
  EXPECT_EQ(Send({.ack = 7, .flags = kAck}), "R 7");
  EXPECT_EQ(Send({.flags = kRst}), "");
}

TEST_F(PacketTcpTest, ASynIsRepeatedEverMoreSlowlyAndThenGivenUp) {
  Tcp::Handle dialled = Must(peer().stack().tcp().Connect({AddressOfHost(2), 80}));
  peer().Synchronise(peer().Flush().at(0));
  for (const char* time : {"1000", "2000", "4000", "8000", "16000", "32000"}) {
    EXPECT_EQ(Next(), std::string(time) + ": S 0");
  }
  peer().Wait(seconds(63));
  EXPECT_EQ(dialled->error(), 0);
  EXPECT_EQ(peer().Describe(peer().Wait(seconds(1))), "");
  EXPECT_EQ(dialled->error(), ETIMEDOUT);
}

TEST_F(PacketTcpTest, BothEndsMayDialAtOnce) {
  Tcp::Handle dialled = Must(peer().stack().tcp().Connect({AddressOfHost(2), 80}));
  peer().Synchronise(peer().Flush().at(0));
  EXPECT_EQ(Send({.flags = kSyn}), "SA 0 ack 1");
  Send({.ack = 1, .flags = kSyn | kAck});
  EXPECT_EQ(dialled->state(), Connection::State::kOpen);
}

TEST_F(PacketTcpTest, TheTimeoutFollowsTheRoundTripAndDoubles) {
  Open({.window = kWide});
  EXPECT_EQ(Write(5), "PA 1+5 ack 1");
  for (const char* time : {"210", "420", "840"}) {
    EXPECT_EQ(Next(), std::string(time) + ": PA 1+5 ack 1");
  }
  while (connection()->error() == 0) Next();
  EXPECT_EQ(connection()->error(), ETIMEDOUT);
}

TEST_F(PacketTcpTest, ThreeDuplicatesBringAFastRetransmit) {
  Open({.window = kWide, .mss = 1000});
  Write(6000);
  EXPECT_EQ(Ack(1) + Ack(1), "");
  EXPECT_EQ(Ack(1), "A 1+1000 ack 1");
  EXPECT_EQ(Ack(2001), "A 2001+1000 ack 1");  // The next hole.
}

TEST_F(PacketTcpTest, OnlyWhatSacksLeaveOutIsRepeated) {
  Open();
  Write(8000);
  peer().Wait(milliseconds(10));
  EXPECT_EQ(Ack(1001, {{2001, 4001}, {5001, 8001}}), "A 1001+1000 ack 1\nA 4001+1000 ack 1");
}

TEST_F(PacketTcpTest, ALostTailIsProbedBeforeTheTimeout) {
  Open();
  Write(3000);
  EXPECT_EQ(Next(), "22: PA 2001+1000 ack 1");
}

TEST_F(PacketTcpTest, WhatFollowsALoneSegmentGetsItsTimeBeforeAProbe) {
  Open();
  Write(16);
  peer().Wait(milliseconds(150));
  Write(2000);
  EXPECT_EQ(Next(), "22: PA 1017+1000 ack 1");
}

TEST_F(PacketTcpTest, SlowStartDoubles) {
  Open();
  const auto segments = [](const std::string& sent) { return std::ranges::count(sent, '+'); };
  EXPECT_EQ(segments(Write(100'000)), 10);
  EXPECT_EQ(segments(Ack(10'001)), 20);
  EXPECT_EQ(segments(Ack(30'001)), 40);
}

TEST(CubicTest, ReturnsToThePlateauAlongTheCurveOfRfc9438) {
  Cubic cubic;
  Time now;
  const Duration trip = milliseconds(200);
  cubic.Grow(990, now, trip);
  cubic.Reduce();
  EXPECT_DOUBLE_EQ(cubic.window(), 700);
  std::vector<double> windows;  // K is 9.1 seconds.
  for (; now <= Time(seconds(18)); now += trip) {
    cubic.Grow(cubic.window(), now, trip);
    if (now.time_since_epoch() % seconds(9) == Duration()) windows.push_back(cubic.window());
  }
  using testing::DoubleNear;
  EXPECT_THAT(windows, ElementsAre(DoubleNear(700, 2), DoubleNear(1000, 2), DoubleNear(1303, 5)));
}

TEST_F(PacketTcpTest, AnAckWaitsOnlyForAnAnswerThatIsLikely) {
  Open();
  EXPECT_EQ(Data(1, "a"), "A 1 ack 2");
  Write(1);
  EXPECT_EQ(Data(2, "b", 2), "");
  EXPECT_EQ(Write(1), "PA 2+1 ack 3");
  EXPECT_EQ(Data(3, "c", 3), "");
  EXPECT_EQ(Next(), "40: A 3 ack 4");
  EXPECT_EQ(Read(), "abc");
}

TEST_F(PacketTcpTest, WhatComesOutOfOrderIsKeptAndReported) {
  Open();
  EXPECT_EQ(Data(3, "cd"), "A 1 ack 1 sack 3-5");
  EXPECT_EQ(Data(7, "g"), "A 1 ack 1 sack 7-8 sack 3-5");
  EXPECT_EQ(Data(1, "abc"), "A 1 ack 5 sack 7-8");
  EXPECT_EQ(Data(1, "ab"), "A 1 ack 5 sack 1-3 sack 7-8");
  EXPECT_EQ(Data(5, "ef"), "A 1 ack 8");
  EXPECT_EQ(Read(), "abcdefg");
}

TEST_F(PacketTcpTest, AShutWindowIsProbedForAsLongAsThePeerAnswers) {
  Open({.window = 0});
  EXPECT_EQ(Write(5), "");
  for (int i = 0; i < 30; ++i) {
    ASSERT_THAT(Next(), testing::EndsWith(": A 0 ack 1"));
    Send({.sequence = 1, .ack = 1, .flags = kAck});
  }
  EXPECT_EQ(Ack(1), "PA 1+5 ack 1");
}

TEST_F(PacketTcpTest, ItsOwnWindowShutsAndOpensWithTheReader) {
  Open({.window = kWide, .window_shift = 0});
  const std::string block(1024, 'x');
  uint32_t next = 1;
  for (uint16_t window = 1; window > 0; next += block.size()) {
    const auto sent = peer().Send({.sequence = next, .ack = 1, .flags = kAck, .payload = block});
    window = SegmentIn(sent.at(0)).value().second.window;
  }
  EXPECT_EQ(Read().size(), next - 1);
  EXPECT_LE(next - 1, Receiver::kFirstCapacity);
  EXPECT_GT(SegmentIn(peer().Flush().at(0)).value().second.window, 0);
}

TEST_F(PacketTcpTest, KeepAliveFindsAPeerThatHasGone) {
  Open();
  EXPECT_EQ(Next(), "60000: A 0 ack 1");
  Ack(1);
  EXPECT_EQ(Next(), "60000: A 0 ack 1");
  for (int i = 1; i < Connection::kKeepAliveProbes; ++i) EXPECT_EQ(Next(), "75000: A 0 ack 1");
  EXPECT_EQ(Next(), "75000: RA 1 ack 1");
  EXPECT_EQ(connection()->error(), ETIMEDOUT);
}

TEST_F(PacketTcpTest, BlindSegmentsAreChallengedAndNotBelieved) {
  Open();
  for (const Segment& forged :
       {Segment{.sequence = 2, .flags = kRst}, Segment{.sequence = 1, .flags = kSyn},
        Segment{.sequence = 1, .ack = 2, .flags = kAck, .payload = "x"},
        Segment{.sequence = 1, .ack = 1U << 31, .flags = kAck | kFin}}) {
    EXPECT_EQ(Send(forged), "A 1 ack 1");
    EXPECT_EQ(Send(forged), "");
    peer().Wait(seconds(1));
  }
  EXPECT_EQ(Send({.sequence = 1'000'000, .flags = kRst}), "");
  EXPECT_TRUE(connection()->Read(1, false).Is(EAGAIN));
  Send({.sequence = 1, .flags = kRst});
  EXPECT_EQ(connection()->error(), ECONNRESET);
}

TEST_F(PacketTcpTest, AnOldTimestampIsNotBelieved) {
  Open({.window = kWide, .timestamps = {{500, 0}}});
  for (const auto& [time, byte] : {std::pair(499U, "o"), std::pair(501U, "n")}) {
    Send({.sequence = 1, .ack = 1, .flags = kAck, .timestamps = {{time, 0}}, .payload = byte});
  }
  EXPECT_EQ(Read(), "n");
}

TEST_F(PacketTcpTest, AnIcmpErrorCountsOnlyIfItQuotesWhatIsInFlight) {
  Open({.window = kWide, .mss = 1460});
  Must(connection()->Write(std::string(1460, 'x')));
  const std::string sent = peer().Flush().at(0);
  const auto too_big = [&](std::string quoted) {
    const Envelope envelope{AddressOfHost(9), AddressOfHost(1), kIcmp};
    quoted.insert(0, std::string("\3\4\0\0\0\0\4\0", 8));
    SetChecksum(envelope, quoted, 2);
    return peer().Describe(peer().Deliver({IpFrame(envelope, quoted)}));
  };
  const std::string quoted = sent.substr(kEthernetHeaderSize, 28);
  std::string guessed = quoted;
  guessed[24] ^= 1;
  EXPECT_EQ(too_big(guessed), "");
  EXPECT_EQ(too_big(quoted), "A 1+984 ack 1\nPA 985+476 ack 1");
}

TEST_F(PacketTcpTest, WhoClosesFirstWaitsAMinute) {
  Tcp::Handle dialled = Must(peer().stack().tcp().Connect({AddressOfHost(2), 80}));
  const uint16_t port = dialled->tuple().local.port;
  peer().Synchronise(peer().Flush().at(0));
  Send({.ack = 1, .flags = kSyn | kAck, .window = kWide});
  dialled->Shutdown();
  EXPECT_EQ(Flush(), "FPA 1 ack 1");
  const Segment fin{.sequence = 1, .ack = 2, .flags = kFin | kAck};
  EXPECT_EQ(Send(fin), "A 2 ack 2");
  EXPECT_EQ(Send({.sequence = 3, .flags = kRst}), "");
  EXPECT_EQ(Send(fin), "A 2 ack 2");
  peer().Wait(seconds(59));
  EXPECT_EQ(Send({.sequence = 2, .ack = 2, .flags = kAck}), "");
  peer().Wait(seconds(1));
  EXPECT_EQ(Send(fin), "R 2");
  EXPECT_TRUE(peer().host().Claims(Transport::kTcp, port));
  peer().Wait(PortTable::kLinger);
  EXPECT_FALSE(peer().host().Claims(Transport::kTcp, port));
}

TEST_F(PacketTcpTest, KeepsThePortOfADialThatWasGivenUpUntilTheAnswerHasCome) {
  std::optional<Tcp::Handle> dialled = Must(peer().stack().tcp().Connect({AddressOfHost(2), 80}));
  const uint16_t port = dialled->view().tuple().local.port;
  peer().Synchronise(peer().Flush().at(0));
  dialled.reset();
  peer().Wait(seconds(1));
  EXPECT_TRUE(peer().host().Claims(Transport::kTcp, port));
  EXPECT_EQ(Send({.ack = 1, .flags = kSyn | kAck}), "R 1");
  peer().WaitForTimer();
  EXPECT_FALSE(peer().host().Claims(Transport::kTcp, port));
}

TEST_F(PacketTcpTest, ALaterSynMayEndTheWait) {
  Open();
  Close();
  Flush();
  Send({.sequence = 1, .ack = 2, .flags = kFin | kAck});
  EXPECT_EQ(Send({.sequence = 0, .flags = kSyn}), "A 2 ack 2");
  EXPECT_THAT(Send({.sequence = 9, .flags = kSyn}), testing::MatchesRegex("SA .* ack 10"));
}

TEST_F(PacketTcpTest, SoMayTheResetOfAClientWhoseSynWasTakenForAnOldOne) {
  Open();
  Close();
  Flush();
  Send({.sequence = 1, .ack = 2, .flags = kFin | kAck});
  Send({.sequence = 2, .flags = kRst});
  EXPECT_THAT(Send({.sequence = 0, .flags = kSyn}), testing::StartsWith("SA"));
}

TEST_F(PacketTcpTest, WhatWasReceivedOutlastsATimeout) {
  Open();
  Send({.sequence = 1, .ack = 1, .flags = kAck | kFin, .payload = "all of it"});
  while (connection()->error() == 0) Next();
  EXPECT_EQ(Read(), "all of it");
}

TEST_F(PacketTcpTest, APauseDoesNotUseUpTheKeepAliveProbes) {
  Open();
  EXPECT_EQ(peer().Describe(peer().Wait(std::chrono::hours(1))), "A 0 ack 1");
  EXPECT_EQ(Next(), "75000: A 0 ack 1");
}

TEST_F(PacketTcpTest, PastTheBacklogACookieStandsForTheSyn) {
  for (size_t i = 0; i < Tcp::kMaxHalfOpen; ++i) {
    Send({.flags = kSyn});
    ++peer().tuple().local.port;
  }
  Open({.window = 100, .mss = 1300, .window_shift = 4, .sack_permitted = true});
  EXPECT_EQ(Write(5000), "A 1+1220 ack 1\nA 1221+380 ack 1");
  EXPECT_TRUE(Data(2, "b").starts_with("A 1601 ack 1 sack 2-3\n"));  // It opens the window too.

  ++peer().tuple().local.port;
  peer().Synchronise(peer().Send({.flags = kSyn}).at(0));
  EXPECT_EQ(Ack(2), "R 2");
  peer().Wait(seconds(120));
  EXPECT_EQ(Ack(1), "R 1");
}

TEST_F(PacketTcpTest, WithItsMemorySpentItOffersOnlyWhatItWillTake) {
  peer().stack().tcp().LimitBuffers(0);
  EXPECT_EQ(SegmentIn(peer().Send({.flags = kSyn}).at(0)).value().second.window, Budget::kGranted);
}

TEST_F(PacketTcpTest, ClosingWithBytesUnreadResets) {
  Open();
  Data(1, "unread");
  Close();
  EXPECT_EQ(Flush(), "RA 1 ack 7");
}

}  // namespace
}  // namespace picket::packet::test
