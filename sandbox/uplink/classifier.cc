#include "sandbox/uplink/classifier.h"

#include <linux/if_ether.h>
#include <linux/pkt_cls.h>
#include <netinet/icmp6.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/ip_icmp.h>
#include <netpacket/packet.h>

#include <climits>

#include "sandbox/uplink/bpf.h"
#include "wire/uplink.h"

namespace picket::sandbox {
namespace {

// Writes a program that reads a frame's headers, one after another, until it knows whose it is.
class Classifier {
 public:
  using Label = BpfAssembler::Label;

  explicit Classifier(int port_table) {
    code_.ComputeWith(BPF_MOV, kContext, BPF_REG_1);
    ReadEthernet();
    ReadTransport();
    ReadIcmp();
    ReadQuoted();
    LookUp(port_table);
  }

  // Leaves to the kernel all but TCP for a port that has the doorbell's mark, and rings for that.
  void Ring(int doorbell) {
    code_.JumpIf(kMark, BPF_JNE, wire::kTcpMark, kernels_);
    code_.Compute(BPF_AND, kRead, wire::kDoorbellMark);
    code_.JumpIf(kRead, BPF_JEQ, 0, kernels_);
    code_.PointTo(BPF_REG_1, doorbell, BPF_PSEUDO_MAP_FD);
    code_.ComputeWith(BPF_MOV, BPF_REG_2, kEntry);
    code_.Compute(BPF_MOV, BPF_REG_3, 1);
    code_.Compute(BPF_MOV, BPF_REG_4, BPF_RB_FORCE_WAKEUP);
    code_.Call(BPF_FUNC_ringbuf_output);
  }

  // Takes what to return for each kind of frame.
  Result<OwnedFd> Finish(bpf_prog_type type, int gates, int both, int kernels) {
    code_.Return(gates);
    code_.Place(both_);
    code_.Return(both);
    code_.Place(kernels_);
    code_.Return(kernels);
    return code_.Load(type);
  }

 private:
  static constexpr uint8_t kRead = BPF_REG_0;
  static constexpr uint8_t kContext = BPF_REG_6;
  static constexpr uint8_t kHeader = BPF_REG_7;  // Where the one that is being read starts.
  static constexpr uint8_t kProtocol = BPF_REG_8;
  static constexpr uint8_t kEntry = BPF_REG_8;  // In the table, once the protocol is done with.
  static constexpr uint8_t kMark = BPF_REG_9;
  static constexpr int kMostExtensions = 4;
  static constexpr int kEchoIdAt = 4;

  void Branch(uint8_t source, std::initializer_list<std::pair<int, Label>> cases, Label otherwise) {
    for (const auto& [value, label] : cases) code_.JumpIf(source, BPF_JEQ, value, label);
    code_.Jump(otherwise);
  }

  void ReadProtocol(int at) {
    code_.ReadFrame(BPF_B, kHeader, at);
    code_.ComputeWith(BPF_MOV, kProtocol, kRead);
  }

  void ReadEthernet() {
    const Label v4 = code_.NewLabel();
    const Label v6 = code_.NewLabel();
    code_.ReadMemory(BPF_W, kRead, kContext, offsetof(__sk_buff, vlan_present));
    code_.JumpIf(kRead, BPF_JNE, 0, kernels_);
    code_.ReadMemory(BPF_W, kRead, kContext, offsetof(__sk_buff, pkt_type));
    code_.JumpIf(kRead, BPF_JEQ, PACKET_OTHERHOST, kernels_);
    code_.Compute(BPF_MOV, kHeader, 0);
    code_.ReadFrame(BPF_H, kHeader, offsetof(ethhdr, h_proto));
    code_.Compute(BPF_MOV, kHeader, ETH_HLEN);
    Branch(kRead, {{ETH_P_IP, v4}, {ETH_P_IPV6, v6}, {ETH_P_ARP, both_}}, kernels_);

    code_.Place(v4);
    code_.ReadFrame(BPF_H, kHeader, offsetof(iphdr, frag_off));
    code_.JumpIf(kRead, BPF_JSET, IP_OFFMASK, both_);
    PassIpv4();
    code_.Jump(transport_);

    code_.Place(v6);
    PassIpv6();
    for (int i = 0; i < kMostExtensions; ++i) PassExtension();
  }

  void PassIpv4() {
    ReadProtocol(offsetof(iphdr, protocol));
    code_.ReadFrame(BPF_B, kHeader, 0);
    code_.Compute(BPF_AND, kRead, 0xf);
    code_.Compute(BPF_MUL, kRead, 4);
    code_.ComputeWith(BPF_ADD, kHeader, kRead);
  }

  void PassIpv6() {
    ReadProtocol(offsetof(ip6_hdr, ip6_nxt));
    code_.Compute(BPF_ADD, kHeader, sizeof(ip6_hdr));
  }

  void PassExtension() {
    const Label fragment = code_.NewLabel();
    const Label any = code_.NewLabel();
    Branch(kProtocol,
           {{IPPROTO_FRAGMENT, fragment},
            {IPPROTO_HOPOPTS, any},
            {IPPROTO_ROUTING, any},
            {IPPROTO_DSTOPTS, any}},
           transport_);
    code_.Place(fragment);
    code_.ReadFrame(BPF_H, kHeader, offsetof(ip6_frag, ip6f_offlg));
    code_.JumpIf(kRead, BPF_JSET, ntohs(IP6F_OFF_MASK), both_);
    code_.Place(any);
    ReadProtocol(offsetof(ip6_ext, ip6e_nxt));
    code_.ReadFrame(BPF_B, kHeader, offsetof(ip6_ext, ip6e_len));
    code_.Compute(BPF_ADD, kRead, 1);
    code_.Compute(BPF_MUL, kRead, 8);
    code_.ComputeWith(BPF_ADD, kHeader, kRead);
  }

  void ReadPort(Label from, int at, uint8_t mark) {
    code_.Place(from);
    code_.ReadFrame(BPF_H, kHeader, at);
    code_.Compute(BPF_MOV, kMark, mark);
    code_.Jump(look_up_);
  }

  // Ours is the second port of what comes in, and the first of what an error quotes.
  void ReadPorts(int at, Label icmp4, Label icmp6) {
    const Label tcp = code_.NewLabel();
    const Label udp = code_.NewLabel();
    Branch(kProtocol,
           {{IPPROTO_TCP, tcp}, {IPPROTO_UDP, udp}, {IPPROTO_ICMP, icmp4}, {IPPROTO_ICMPV6, icmp6}},
           kernels_);
    ReadPort(tcp, at, wire::kTcpMark);
    ReadPort(udp, at, wire::kUdpMark);
  }

  void ReadTransport() {
    code_.Place(transport_);
    ReadPorts(sizeof(uint16_t), icmp4_, icmp6_);
  }

  void ReadIcmp() {
    const Label request = code_.NewLabel();
    code_.Place(icmp4_);
    code_.ReadFrame(BPF_B, kHeader, 0);
    Branch(kRead,
           {{ICMP_ECHO, request},
            {ICMP_ECHOREPLY, echo_},
            {ICMP_DEST_UNREACH, quoted4_},
            {ICMP_TIME_EXCEEDED, quoted4_},
            {ICMP_PARAMETERPROB, quoted4_}},
           kernels_);
    code_.Place(icmp6_);
    code_.ReadFrame(BPF_B, kHeader, 0);
    code_.JumpIf(kRead, BPF_JLE, ICMP6_PARAM_PROB, quoted6_);
    Branch(kRead,
           {{ICMP6_ECHO_REQUEST, request},
            {ICMP6_ECHO_REPLY, echo_},
            {ND_NEIGHBOR_SOLICIT, both_},
            {ND_NEIGHBOR_ADVERT, both_}},
           kernels_);
    code_.Place(request);
    code_.Compute(BPF_MOV, kRead, 0);
    code_.Compute(BPF_MOV, kMark, wire::kAnswerMark);
    code_.Jump(look_up_);
  }

  void ReadQuoted() {
    const Label ports = code_.NewLabel();
    code_.Place(quoted4_);
    code_.Compute(BPF_ADD, kHeader, sizeof(icmphdr));
    PassIpv4();
    code_.Jump(ports);
    code_.Place(quoted6_);
    code_.Compute(BPF_ADD, kHeader, sizeof(icmp6_hdr));
    PassIpv6();
    // The gate sends no other extension.
    code_.JumpIf(kProtocol, BPF_JNE, IPPROTO_FRAGMENT, ports);
    ReadProtocol(offsetof(ip6_frag, ip6f_nxt));
    code_.Compute(BPF_ADD, kHeader, sizeof(ip6_frag));
    code_.Place(ports);
    ReadPorts(0, echo_, echo_);
    ReadPort(echo_, kEchoIdAt, wire::kEchoMark);
  }

  // Goes on only for a frame that is the gate's alone, with its port's marks in kRead.
  void LookUp(int port_table) {
    code_.Place(look_up_);
    code_.ReadMemory(BPF_W, BPF_REG_1, kContext, offsetof(__sk_buff, pkt_type));
    code_.JumpIf(BPF_REG_1, BPF_JEQ, PACKET_MULTICAST, kernels_);
    code_.Compute(BPF_AND, kRead, wire::kPortTableSize - 1);  // For the verifier.
    code_.PointTo(kEntry, port_table, BPF_PSEUDO_MAP_VALUE);
    code_.ComputeWith(BPF_ADD, kEntry, kRead);
    code_.ReadMemory(BPF_B, kRead, kEntry, 0);
    code_.ComputeWith(BPF_AND, kMark, kRead);
    code_.JumpIf(kMark, BPF_JEQ, 0, kernels_);
  }

  BpfAssembler code_;
  Label transport_ = code_.NewLabel();
  Label icmp4_ = code_.NewLabel();
  Label icmp6_ = code_.NewLabel();
  Label quoted4_ = code_.NewLabel();
  Label quoted6_ = code_.NewLabel();
  Label echo_ = code_.NewLabel();
  Label look_up_ = code_.NewLabel();
  Label both_ = code_.NewLabel();
  Label kernels_ = code_.NewLabel();
};

}  // namespace

Result<OwnedFd> LoadSocketClassifier(int port_table) {
  return Classifier(port_table).Finish(BPF_PROG_TYPE_SOCKET_FILTER, INT_MAX, INT_MAX, 0);
}

// TC_ACT_UNSPEC lets the interface's other filters have their say.
Result<OwnedFd> LoadIngressClassifier(int port_table) {
  return Classifier(port_table)
      .Finish(BPF_PROG_TYPE_SCHED_CLS, TC_ACT_STOLEN, TC_ACT_UNSPEC, TC_ACT_UNSPEC);
}

Result<OwnedFd> LoadDoorbellClassifier(int port_table, int doorbell) {
  Classifier classifier(port_table);
  classifier.Ring(doorbell);
  return classifier.Finish(BPF_PROG_TYPE_SCHED_CLS, TC_ACT_STOLEN, TC_ACT_UNSPEC, TC_ACT_UNSPEC);
}

}  // namespace picket::sandbox
