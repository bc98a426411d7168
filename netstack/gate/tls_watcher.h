// Holds back each ClientHello until it is whole and names the right server.
//
// A hello without a name would reach the address's default site, and an encrypted one (ECH) could
// name any, so both are refused. A HelloRetryRequest makes the client send a second hello, which
// is why records are followed until the server has answered with something else.
#pragma once

#include "netstack/gate/watcher.h"

namespace picket::gate {

class TlsWatcher : public Watcher {
 public:
  explicit TlsWatcher(std::string name) : name_(std::move(name)) {}

  absl::Status FromGuest(std::string_view bytes, std::string& cleared) override;
  void FromServer(std::string_view bytes) override;
  bool finished() const override { return state_ == State::kAccepted && header_.empty(); }

 private:
  enum class State { kFirstHello, kAwaitingServer, kSecondHello, kAccepted };

  absl::Status BeginRecord(std::string& cleared);
  absl::Status EndHelloRecord(std::string& cleared);

  std::string name_;
  State state_ = State::kFirstHello;
  std::string header_;  // Of the next record, so far.
  size_t record_left_ = 0;
  std::string held_;   // The records of an unfinished hello.
  std::string hello_;  // Their contents.
  std::string server_start_;
};

}  // namespace picket::gate
