#include "netstack/info/netlink.h"

#include <algorithm>

#include "netstack/info/netlink_message.h"

namespace picket::netstack::info {
namespace {

void SkipAligned(std::string_view& bytes, size_t length) {
  bytes.remove_prefix(std::min<size_t>(NLMSG_ALIGN(length), bytes.size()));
}

// Like Linux, stops without complaint at the first message whose length is wrong.
std::vector<Request> SplitRequests(std::string_view datagram) {
  std::vector<Request> requests;
  while (requests.size() < kMaxNetlinkRequests) {
    const Result<nlmsghdr> header = Read<nlmsghdr>(datagram);
    if (!header.ok()) break;
    const size_t length = header->nlmsg_len;
    if (length < sizeof(nlmsghdr) || length > datagram.size()) break;
    requests.push_back({*header, datagram.substr(sizeof(nlmsghdr), length - sizeof(nlmsghdr))});
    SkipAligned(datagram, length);
  }
  return requests;
}

// The datagrams for one socket.
class Replies {
 public:
  explicit Replies(uint32_t port_id) : port_id_(port_id) {}

  void Add(const Request& request, const Message& message, uint16_t flags = 0) {
    datagrams_.push_back(Frame(request, message, flags));
  }

  void AddDump(const Request& request, const Messages& messages) {
    const size_t first = datagrams_.size();
    for (const Message& message : messages) {
      const std::string frame = Frame(request, message, NLM_F_MULTI);
      if (datagrams_.size() == first ||
          datagrams_.back().size() + frame.size() > kMaxNetlinkDatagram) {
        datagrams_.emplace_back();
      }
      datagrams_.back() += frame;
    }
    Add(request, Message(NLMSG_DONE, 0), NLM_F_MULTI);
  }

  // An error quotes the request, if that fits.
  void Acknowledge(const Request& request, Errno error = Errno{0}) {
    Message message(NLMSG_ERROR, nlmsgerr{-static_cast<int>(error), request.header});
    const bool quote =
        error != Errno{0} &&
        NLMSG_SPACE(sizeof(nlmsgerr) + request.payload.size()) <= kMaxNetlinkDatagram;
    if (quote) message.Append(request.payload);
    Add(request, message, quote ? 0 : NLM_F_CAPPED);
  }

  std::vector<std::string> Take() { return std::move(datagrams_); }

 private:
  std::string Frame(const Request& request, const Message& message, uint16_t flags) const {
    const nlmsghdr header{static_cast<uint32_t>(sizeof(nlmsghdr) + message.payload().size()),
                          message.type(), flags, request.header.nlmsg_seq, port_id_};
    return std::string(BytesOf(header)) + message.payload();
  }

  uint32_t port_id_;
  std::vector<std::string> datagrams_;
};

Result<Messages> Answer(int protocol, const Request& request, const Network& network,
                        const SocketLister& sockets) {
  if (protocol == NETLINK_ROUTE) return AnswerRoute(request, network);
  if (protocol == NETLINK_SOCK_DIAG) return AnswerSockDiag(request, sockets);
  return Errno{EOPNOTSUPP};
}

}  // namespace

std::optional<std::string_view> Request::Attribute(size_t fixed_size, uint16_t type) const {
  std::string_view rest = payload;
  SkipAligned(rest, fixed_size);
  while (true) {
    const Result<nlattr> next = Read<nlattr>(rest);
    if (!next.ok() || next->nla_len < sizeof(nlattr) || next->nla_len > rest.size()) return {};
    if ((next->nla_type & NLA_TYPE_MASK) == type) {
      return rest.substr(sizeof(nlattr), next->nla_len - sizeof(nlattr));
    }
    SkipAligned(rest, next->nla_len);
  }
}

void Message::AddBytes(uint16_t attribute, std::string_view bytes) {
  Append(BytesOf(nlattr{static_cast<uint16_t>(sizeof(nlattr) + bytes.size()), attribute}));
  Append(bytes);
}

void Message::Append(std::string_view bytes) {
  payload_ += bytes;
  payload_.resize(NLMSG_ALIGN(payload_.size()));
}

std::vector<std::string> AnswerNetlink(int protocol, std::string_view datagram, uint32_t port_id,
                                       const Network& network, const SocketLister& sockets) {
  std::optional<std::vector<SocketInfo>> listed;
  const SocketLister list_once = [&] { return listed ? *listed : listed.emplace(sockets()); };
  Replies replies(port_id);
  bool dumped = false;
  for (const Request& request : SplitRequests(datagram)) {
    const uint16_t flags = request.header.nlmsg_flags;
    if ((flags & NLM_F_REQUEST) != 0 && request.header.nlmsg_type >= NLMSG_MIN_TYPE) {
      const Result<Messages> answer = dumped && request.IsDump()
                                          ? Result<Messages>(Errno{EBUSY})
                                          : Answer(protocol, request, network, list_once);
      if (!answer.ok()) {
        replies.Acknowledge(request, answer.error());
        continue;
      }
      if (request.IsDump()) {
        replies.AddDump(request, *answer);
        dumped = true;
        continue;
      }
      for (const Message& message : *answer) replies.Add(request, message);
    }
    if ((flags & NLM_F_ACK) != 0) replies.Acknowledge(request);
  }
  return replies.Take();
}

}  // namespace picket::netstack::info
