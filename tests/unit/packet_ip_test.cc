// Picket's own IP, ICMP and UDP of both versions, and what floods can cost.

#include <gmock/gmock.h>
#include <malloc.h>

#include "netstack/packet/bytes.h"
#include "tests/packets/scripted_peer.h"
#include "tests/support/must.h"

namespace picket::packet::test {
namespace {

using picket::test::Must;
using std::chrono::seconds;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::SizeIs;

size_t HeapInUse() {
  const struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

class PacketIpTest : public testing::TestWithParam<bool> {
 protected:
  static IpAddress Host(uint32_t number) { return AddressOfHost(number, GetParam()); }
  static Envelope ToHost(uint8_t protocol) { return {Host(2), Host(1), protocol}; }
  static std::string Udp(std::string_view bytes, uint16_t port = 53) {
    return BuildUdp(ToHost(kUdp), {1000, port, bytes});
  }
  // Bytes `begin` to `end` of a UDP datagram.
  static std::string Piece(const std::string& whole, size_t begin, size_t end, uint32_t id = 1) {
    return IpFrame(ToHost(kUdp), whole.substr(begin, end - begin),
                   Fragment{id, begin, end < whole.size()});
  }

  ScriptedPeer& peer() { return peer_; }
  const Binding& port() { return *port_; }
  std::vector<std::string> Heard() { return std::exchange(heard_, {}); }

 private:
  ScriptedPeer peer_{GetParam()};
  std::vector<std::string> heard_;
  Port port_ = Must(peer_.stack().udp().Open(
      {.local = {.port = 53}, .receiver = [this](const Arrival& arrival) {
         heard_.emplace_back(arrival.error != 0 ? strerrorname_np(arrival.error) : arrival.bytes);
       }}));
};

INSTANTIATE_TEST_SUITE_P(, PacketIpTest, testing::Bool(),
                         [](const auto& test) { return test.param ? "v4" : "v6"; });

TEST_P(PacketIpTest, OnlyASoundDatagramFromAnotherHostArrives) {
  std::string damaged = IpFrame(ToHost(kUdp), Udp("damaged"));
  damaged.back() ^= 1;
  const Envelope from_itself{Host(1), Host(1), kUdp};
  const Envelope to_another{Host(2), Host(3), kUdp};
  const std::string sound = IpFrame(ToHost(kUdp), Udp("sound"));
  EXPECT_THAT(peer().Deliver({damaged, sound.substr(0, sound.size() - 1), sound + "padding",
                              IpFrame(from_itself, BuildUdp(from_itself, {1, 53, "itself"})),
                              IpFrame(to_another, BuildUdp(to_another, {1, 53, "another"}))}),
              IsEmpty());
  EXPECT_THAT(Heard(), ElementsAre("sound"));
}

TEST_P(PacketIpTest, AClosedPortIsRefusedButNotTooOften) {
  const std::vector<std::string> frames(200, IpFrame(ToHost(kUdp), Udp("anyone?", 54)));
  const std::vector<std::string> answers = peer().Deliver(frames);
  ASSERT_THAT(answers, SizeIs(50));
  EXPECT_EQ(ParseComplaint(DatagramIn(answers[0]).value()).value().error, ECONNREFUSED);
}

TEST_P(PacketIpTest, FragmentsComeTogetherInAnyOrderAndTwice) {
  const std::string whole = Udp("0123456789abcdefghij");
  peer().Deliver({Piece(whole, 24, 28), Piece(whole, 0, 8), Piece(whole, 0, 8)});
  EXPECT_THAT(Heard(), IsEmpty());
  peer().Deliver({Piece(whole, 8, 24)});
  EXPECT_THAT(Heard(), ElementsAre("0123456789abcdefghij"));
}

TEST_P(PacketIpTest, FragmentsThatOverlapOrComeLateAreGivenUp) {
  const std::string whole = Udp("0123456789abcdefghij");
  peer().Deliver({Piece(whole, 0, 16), Piece(whole, 8, 24), Piece(whole, 16, 28)});
  peer().Deliver({Piece(whole, 0, 16, 2)});
  peer().Wait(Reassembly::kPatience);
  peer().Deliver({Piece(whole, 16, 28, 2)});
  EXPECT_THAT(Heard(), IsEmpty());
}

TEST_P(PacketIpTest, ALongDatagramLeavesInFragmentsThatFit) {
  Must(peer().stack().udp().Send(port(), {Host(2), 7}, std::string(4000, 'x')));
  Reassembly reassembly;
  std::optional<Reassembly::Whole> whole;
  for (const std::string& frame : peer().Flush()) {
    EXPECT_LE(frame.size(), kEthernetHeaderSize + PacketHost::kMtu);
    whole = reassembly.Add(DatagramIn(frame).value(), {});
  }
  EXPECT_THAT(whole.value().payload, SizeIs(4008));
  EXPECT_TRUE(
      peer().stack().udp().Send(port(), {Host(2), 7}, std::string(65530, 'x')).Is(EMSGSIZE));
}

TEST_P(PacketIpTest, ANeighbourIsAskedForThreeTimes) {
  Must(peer().stack().udp().Send(port(), {Host(7), 7}, "anyone?"));
  for (int second = 1; second <= 3; ++second) {
    const std::vector<std::string> sent = peer().host().Flush();
    ASSERT_THAT(sent, SizeIs(1));
    EXPECT_TRUE(NeighbourAnswer(sent[0]));
    peer().stack().SetTime(peer().now() + seconds(second));
  }
  EXPECT_THAT(peer().host().Flush(), IsEmpty());
  EXPECT_THAT(Heard(), ElementsAre("EHOSTUNREACH"));
}

// docs/uplink.md states these bounds. The gate takes 32 frames in a turn.
TEST_P(PacketIpTest, AFloodOfSynsIsBoundedAndAClientStillGetsIn) {
  const size_t before = HeapInUse();
  size_t most = 0;
  for (uint32_t number = 100; number < 30'000; ++number) {
    peer().stack().Receive(TcpFrame({{Host(number), 1}, peer().tuple().peer}, {.flags = kSyn}));
    if (number % 32 != 0) continue;
    most = std::max(most, HeapInUse());
    peer().host().Flush();
  }
  EXPECT_LT(most, before + (size_t{3} << 20));
  EXPECT_TRUE(peer().Open({}));
}

TEST_P(PacketIpTest, AFloodOfFragmentsIsBoundedAndADatagramStillGetsIn) {
  const size_t before = HeapInUse();
  for (const size_t size : {8, 1400}) {
    const std::string whole(2 * size, 'x');
    for (uint32_t id = 0; id < 30'000; ++id) peer().stack().Receive(Piece(whole, 0, size, id));
    EXPECT_LT(HeapInUse(), before + Reassembly::kMaxBytes) << size;
  }
  const std::string whole = Udp("after all");
  peer().Deliver({Piece(whole, 0, 8, 60'000), Piece(whole, 8, 17, 60'000)});
  EXPECT_THAT(Heard(), ElementsAre("after all"));
}

}  // namespace
}  // namespace picket::packet::test
