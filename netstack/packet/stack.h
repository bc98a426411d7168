// Picket's own TCP/IP, for one Ethernet interface.
//
// It is a state machine over frames and a clock, and makes no system call: the same calls give the
// same frames. Its owner goes round this loop, in one thread:
//
//   1. SetTime, and Receive each frame that has come.
//   2. Use the connections and ports. Tcp::TakeNews says which connections have changed.
//   3. Flush, and send what was given to Surroundings::Transmit.
//   4. Wait for a frame or for deadline(), unless Tcp has news.
//
// Received bytes are not copied unless they are still unread at Flush, so the frames of step 1 must
// stay in place until then.
//
// Every frame is hostile. Each table that frames can fill has a limit beside it, and a full one
// must not shut a newcomer out.
#pragma once

#include <list>

#include "netstack/packet/icmp.h"
#include "netstack/packet/reassembly.h"
#include "netstack/packet/tcp/tcp.h"
#include "netstack/packet/udp.h"

namespace picket::packet {

// Outlives its ports and connections.
class Stack {
 public:
  Stack(Surroundings& outside, Interface interface, const Secret& secret, Time now);
  Stack(const Stack&) = delete;
  Stack& operator=(const Stack&) = delete;

  void SetInterface(Interface interface) { context_.interface = std::move(interface); }
  const Interface& interface() const { return context_.interface; }

  void SetTime(Time now) { context_.now = now; }
  void Receive(std::string_view bytes, Treatment treatment = {});
  void Flush();
  Time deadline() const;

  Tcp& tcp() { return tcp_; }
  Udp& udp() { return udp_; }
  Icmp& icmp() { return icmp_; }

 private:
  void OnDatagram(Datagram datagram, const EthernetFrame& frame);
  bool Reassemble(Datagram& datagram);
  void OnComplaint(const Complaint& complaint);

  Context context_;
  Neighbours neighbours_{context_};
  IpOutput output_{context_, neighbours_};
  Reassembly reassembly_;
  std::list<std::string> reassembled_;  // Kept until Flush, as frames are.
  Icmp icmp_{context_, output_};
  Udp udp_{context_, output_};
  Tcp tcp_{context_, output_};
};

}  // namespace picket::packet
