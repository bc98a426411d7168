// Makes one TCP connection: to each address in turn until one answers, and then, if that is a
// proxy, through its CONNECT.
#pragma once

#include <string>
#include <vector>

#include "absl/time/time.h"
#include "netstack/gate/uplink.h"

namespace picket::gate {

class Dialer {
 public:
  // `proxy_request` is empty for a direct connection. `bound`, if valid, is for the first try.
  Dialer(Uplink& uplink, Token token, std::vector<policy::IpAddress> addresses, uint16_t port,
         std::string proxy_request, OwnedFd bound);

  // Call it at first, at each event for the token, and now and then. EINPROGRESS until it is over.
  Result<std::unique_ptr<Stream>> Step(absl::Time now);

  // The address that was tried last, if any.
  const std::string& address() const { return address_; }
  // What the proxy said, if it refused.
  const std::string& complaint() const { return complaint_; }

 private:
  Result<> Connect(absl::Time now);
  Result<> TryNext(absl::Time now);
  Result<> ReadProxyAnswer();

  Uplink& uplink_;
  Token token_;
  std::vector<policy::IpAddress> addresses_;
  uint16_t port_;
  std::string proxy_request_;
  OwnedFd bound_;

  size_t next_ = 0;
  std::unique_ptr<Stream> stream_;
  absl::Time deadline_;
  bool connected_ = false;
  std::string address_;
  std::string proxy_answer_;
  std::string complaint_;
};

}  // namespace picket::gate
