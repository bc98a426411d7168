// Small binary requests: the guest's DNS and netlink, and containerd's ttrpc.

#include <linux/inet_diag.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <sys/socket.h>

#include <array>
#include <future>

#include "netstack/dns/message.h"
#include "netstack/info/netlink.h"
#include "runsc-shim/shim/options.h"
#include "runsc-shim/shim/ttrpc.h"
#include "runsc-shim/shim/ttrpc.pb.h"
#include "tests/fuzz/target.h"
#include "tests/support/must.h"

namespace picket::fuzz {
namespace {

namespace dns = netstack::dns;
namespace info = netstack::info;
using std::string_literals::operator""s;
using test::Must;

void AnswerDns(std::string_view bytes) {
  const std::optional<dns::Query> query = dns::ParseQuery(bytes);
  if (!query) return;
  Require(query->name.size() <= 253 &&
              query->name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.") ==
                  std::string::npos,
          "a name is plain");
  std::vector<info::Address> addresses(100, info::kUplink4);
  addresses.resize(200, info::kUplink6);
  const std::string reply = query->fault == dns::Rcode::kNoError
                                ? dns::BuildAnswer(*query, addresses, 60)
                                : dns::BuildError(*query, query->fault);
  Require(reply.size() <= (query->edns_size ? dns::kMaxMessage : 512), "a reply fits");
  Require(reply.starts_with(bytes.substr(0, 2)) && !dns::ParseQuery(reply), "it is the reply");
}

Seeds SampleDns() {
  const std::string name = "\3www\7Example\3com\0"s;
  return {"id\1\0\0\1\0\0\0\0\0\0"s + name + "\0\1\0\1"s,
          "id\1\0\0\1\0\0\0\0\0\1"s + name + "\0\x1c\0\1"s + "\0\0\x29\4\0\0\0\0\0\0\0"s};
}

std::vector<info::SocketInfo> SomeSockets() {
  return {{.state = info::SocketState::kListen, .inode = 1, .local = {info::kLoopback4, 80}},
          {.family = AF_INET6, .type = SOCK_DGRAM, .inode = 2, .local = {info::kLoopback6, 53}},
          {.family = AF_UNIX, .inode = 3, .path = "/run/socket", .peer_inode = 4},
          {.family = AF_NETLINK, .type = SOCK_RAW, .inode = 5, .port_id = 7}};
}

void AskNetlink(std::string_view bytes) {
  static const info::Network kNetwork = info::SandboxNetwork(/*has_gate=*/true);
  for (const int protocol : {NETLINK_ROUTE, NETLINK_SOCK_DIAG}) {
    for (const std::string& reply :
         info::AnswerNetlink(protocol, bytes, 7, kNetwork, SomeSockets)) {
      Require(reply.size() <= info::kMaxNetlinkDatagram, "a reply fits a page");
      for (std::string_view rest = reply; !rest.empty();) {
        const size_t size = Decode<nlmsghdr>(rest).nlmsg_len;
        Require(size >= sizeof(nlmsghdr) && size <= rest.size(), "a reply is whole messages");
        rest.remove_prefix(std::min<size_t>(NLMSG_ALIGN(size), rest.size()));
      }
    }
  }
}

Seeds SampleNetlink() {
  const auto message = [](uint16_t type, uint16_t flags, const std::string& body) {
    return Encode(nlmsghdr{static_cast<uint32_t>(sizeof(nlmsghdr) + body.size()), type,
                           static_cast<uint16_t>(NLM_F_REQUEST | flags)}) +
           body;
  };
  const auto attribute = [](uint16_t type, const std::string& value) {
    return Encode(rtattr{static_cast<uint16_t>(RTA_LENGTH(value.size())), type}) + value;
  };
  Seeds seeds = {
      message(RTM_GETLINK, NLM_F_ACK, Encode(ifinfomsg{}) + attribute(IFLA_IFNAME, "lo\0\0"s)) +
          message(RTM_NEWADDR, 0, Encode(ifaddrmsg{})),
      message(RTM_GETROUTE, 0, Encode(rtmsg{AF_INET, 32}) + attribute(RTA_DST, "\x7f\0\0\1"s)),
      message(SOCK_DIAG_BY_FAMILY, NLM_F_DUMP,
              Encode(inet_diag_req_v2{AF_INET, IPPROTO_TCP, 0xff, 0, ~0U})),
      message(SOCK_DIAG_BY_FAMILY, NLM_F_DUMP, Encode(unix_diag_req{AF_UNIX, 0, 0, ~0U, 0, ~0U}))};
  for (const uint16_t type : {RTM_GETLINK, RTM_GETADDR, RTM_GETROUTE}) {
    seeds.push_back(message(type, NLM_F_DUMP, Encode(ifinfomsg{})));
  }
  return seeds;
}

// Returns our end, and that of a reader who finds `bytes` and then the end.
std::array<OwnedFd, 2> StreamHolding(std::string_view bytes) {
  std::array<int, 2> ends{};
  Must(Succeeded(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data())));
  Must(WriteAll(ends[0], bytes));
  shutdown(ends[0], SHUT_WR);
  return {OwnedFd(ends[0]), OwnedFd(ends[1])};
}

// The bytes as calls to the shim, with runtime options in each, and as the response to one of its
// own.
void SpeakTtrpc(std::string_view bytes) {
  shim::CallPeer(StreamHolding(bytes)[1].get(), 1, {"events", "Forward"}).IgnoreError();

  auto [ours, theirs] = StreamHolding(bytes);
  // Each call's thread holds a copy of the handler, so the promise breaks when the last has ended.
  auto running = std::make_shared<std::promise<void>>();
  const std::future<void> ended = running->get_future();
  shim::ServeConnection(std::move(theirs), [running = std::move(running)](
                                               const shim::Call& call, const shim::Reply& reply) {
    shim::api::TextOptions text;
    text.set_body(call.payload);
    shim::api::Any options;
    options.set_type("runtimeoptions.v1.Options");
    options.set_value(text.SerializeAsString());
    const absl::Status status = shim::ReadOptions(options, call.method).status();
    reply(status.ok() ? shim::Answer(call.payload) : status);
  });
  ended.wait();
  for (Result<shim::Frame> frame = Errno{}; (frame = shim::ReadFrame(ours.get())).ok();) {
    Require(frame->type == shim::Frame::kResponse &&
                shim::api::RpcResponse().ParseFromString(frame->body),
            "a response can be read");
  }
}

Seeds SampleTtrpc() {
  const auto frame = [](uint32_t stream, uint8_t type, const std::string& body) {
    return Encode(htobe32(body.size())) + Encode(htobe32(stream)) + Byte(type) + Byte(0) + body;
  };
  shim::api::RpcResponse response;
  response.mutable_status()->set_code(5);
  response.mutable_status()->set_message("not found");
  shim::api::RpcRequest request;
  request.set_service("containerd.task.v2.Task");
  request.set_method("a.slice:b:c");
  request.set_payload("SystemdCgroup = true\nRoot = '/run'\nIoUid = 7\n");
  return {frame(1, shim::Frame::kResponse, response.SerializeAsString()),
          frame(1, shim::Frame::kRequest, request.SerializeAsString()) +
              frame(2, shim::Frame::kRequest, "")};
}

const Target kQueries("queries", {{AnswerDns, SampleDns},
                                  {AskNetlink, SampleNetlink},
                                  {SpeakTtrpc, SampleTtrpc}});

}  // namespace
}  // namespace picket::fuzz
