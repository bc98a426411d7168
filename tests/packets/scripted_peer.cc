#include "tests/packets/scripted_peer.h"

#include "base/strings.h"

namespace picket::packet::test {

ScriptedPeer::ScriptedPeer(bool v4, uint8_t secret)
    : host_(1, now_, secret),
      listener_(stack().tcp().Listen({.local = {.port = kPort}})),
      tuple_{{AddressOfHost(2, v4), 5000}, {AddressOfHost(1, v4), kPort}} {}

ScriptedPeer::Frames ScriptedPeer::Deliver(const Frames& frames) {
  for (const std::string& frame : frames) stack().Receive(frame);
  Frames sent;
  Frames answers;
  for (std::string& frame : host_.Flush()) {
    std::optional<std::string> answer = NeighbourAnswer(frame);
    answer ? answers.push_back(*std::move(answer)) : sent.push_back(std::move(frame));
  }
  if (!answers.empty()) std::ranges::move(Deliver(answers), std::back_inserter(sent));
  return sent;
}

ScriptedPeer::Frames ScriptedPeer::Wait(Duration time) {
  stack().SetTime(now_ += time);
  return Flush();
}

std::string ScriptedPeer::FrameOf(Segment segment) const {
  segment.sequence += kFirst;
  segment.ack += hosts_first_;
  for (auto& [begin, end] : segment.sacks) {
    begin += hosts_first_;
    end += hosts_first_;
  }
  return TcpFrame(tuple_, segment);
}

std::optional<Tcp::Handle> ScriptedPeer::Open(Segment syn) {
  syn.flags = kSyn;
  for (const std::string& answer : Send(syn)) Synchronise(answer);
  Wait(std::chrono::milliseconds(10));
  Send({1, 1, kAck, syn.window, syn.timestamps});
  std::vector<Tcp::Accepted> accepted = stack().tcp().TakeAccepted();
  if (accepted.empty()) return std::nullopt;
  return std::move(accepted[0].connection);
}

void ScriptedPeer::Synchronise(std::string_view syn) {
  const auto parsed = SegmentIn(syn);
  if (!parsed) return;
  tuple_ = parsed->first;
  hosts_first_ = parsed->second.sequence;
}

std::string ScriptedPeer::Describe(const Frames& frames) const {
  std::string text;
  for (const std::string& frame : frames) {
    if (!text.empty()) text += '\n';
    const auto parsed = SegmentIn(frame);
    if (!parsed) {
      text += "not TCP";
      continue;
    }
    const Segment& segment = parsed->second;
    for (int bit = 0; bit < 5; ++bit) {
      if (segment.has(1 << bit)) text += "FSRPA"[bit];
    }
    text += Cat(" ", segment.sequence - hosts_first_);
    if (!segment.payload.empty()) text += Cat("+", segment.payload.size());
    if (segment.has(kAck)) text += Cat(" ack ", segment.ack - kFirst);
    for (const auto& [begin, end] : segment.sacks) {
      text += Cat(" sack ", begin - kFirst, "-", end - kFirst);
    }
  }
  return text;
}

}  // namespace picket::packet::test
