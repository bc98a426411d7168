// Reading and writing netlink's framing, for the two protocols that are answered here.
#pragma once

#include <linux/netlink.h>

#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "base/result.h"
#include "netstack/info/interfaces.h"
#include "netstack/info/sockets.h"

namespace picket::netstack::info {

// Padding would carry our memory to the guest, so a type that has any is refused.
template <typename T>
requires std::has_unique_object_representations_v<T> std::string_view BytesOf(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// The T at the start of `bytes`. EINVAL if they are too few.
template <typename T>
Result<T> Read(std::string_view bytes) {
  if (bytes.size() < sizeof(T)) return Errno{EINVAL};
  T value;
  std::memcpy(&value, bytes.data(), sizeof value);
  return value;
}

struct Request {
  nlmsghdr header;
  std::string_view payload;

  bool IsDump() const { return (header.nlmsg_flags & NLM_F_DUMP) != 0; }
  // Looks among the attributes that follow the payload's fixed part.
  std::optional<std::string_view> Attribute(size_t fixed_size, uint16_t type) const;
};

// A message without its header.
class Message {
 public:
  template <typename T>
  Message(uint16_t type, const T& fixed) : type_(type) {
    Append(BytesOf(fixed));
  }

  void AddBytes(uint16_t attribute, std::string_view bytes);
  void AddText(uint16_t attribute, const std::string& text) { AddBytes(attribute, text + '\0'); }
  void AddNumber(uint16_t attribute, uint32_t number) { AddBytes(attribute, BytesOf(number)); }
  void AddAddress(uint16_t attribute, const Address& address) {
    AddBytes(attribute, BytesOf(address.bytes).substr(0, address.size()));
  }
  // Pads what it appends to netlink's alignment.
  void Append(std::string_view bytes);

  uint16_t type() const { return type_; }
  const std::string& payload() const { return payload_; }

 private:
  uint16_t type_;
  std::string payload_;
};

using Messages = std::vector<Message>;

Result<Messages> AnswerRoute(const Request& request, const Network& network);
Result<Messages> AnswerSockDiag(const Request& request, const SocketLister& sockets);

}  // namespace picket::netstack::info
