// The name server inside the sandbox. It hands the gate names, and never a byte of a query.
#pragma once

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "netstack/channel.h"
#include "netstack/dns/message.h"
#include "netstack/gate_client.h"

namespace picket::netstack {

inline constexpr Endpoint kResolver{dns::kResolverAddress, dns::kResolverPort};

class Resolver {
 public:
  static constexpr size_t kMaxQueries = 1024;  // That wait for the gate. More get SERVFAIL.
  static constexpr size_t kMaxStreams = 64;    // One more closes the oldest.

  using Reply = std::function<void(const std::string&)>;

  Resolver(Poller& poller, GateClient& gate) : poller_(poller), gate_(gate) {}

  // Replies now, later, or, to what is no query, never.
  void Answer(const Origin& origin, std::string_view message, Reply reply);
  // Answers the queries of a TCP connection.
  Result<> Serve(const Origin& origin, OwnedFd connection);

 private:
  struct Waiter {
    dns::Query query;
    Reply reply;
  };
  struct Stream {
    Origin origin;
    std::unique_ptr<Channel> channel;
    std::string input;
  };
  // A process and a name.
  using Question = std::pair<pid_t, std::string>;

  void Finish(const Question& question, const Result<std::vector<Address>>& addresses);
  void ReadStream(const std::shared_ptr<Stream>& stream);

  Poller& poller_;
  GateClient& gate_;
  // Programs ask for both kinds of address together, which should be one look-up in the log.
  std::multimap<Question, Waiter> waiting_;
  std::optional<std::pair<Question, uint16_t>> just_refused_;
  std::list<std::shared_ptr<Stream>> streams_;
};

}  // namespace picket::netstack
