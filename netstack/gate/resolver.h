// Finds a name's real addresses, in the host's hosts file or from its name servers (by c-ares).
// It judges nothing. A name is asked for exactly as given, unless a container has a search list.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "netstack/gate/poller.h"
#include "policy/address.h"
#include "wire/gate_control.pb.h"

struct ares_channeldata;

namespace picket::gate {

struct Answer {
  std::string name;
  std::vector<policy::IpAddress> addresses;  // IPv4 first. A bounded number.
  bool failed = false;  // Of an answer without addresses: whether there might be some.
};

class Resolver {
 public:
  // Reads files, so it comes before confinement.
  static absl::StatusOr<std::unique_ptr<Resolver>> Create(const wire::GateSpec& spec,
                                                          Poller& poller);
  ~Resolver();

  // `name` is normal. Joins a search for it that is under way.
  void Start(const std::string& name);
  // For an event of Source::kResolver.
  void OnEvent(Token token, uint32_t events);
  // Call it now and then while searches are under way, to retry and to give up.
  void Tick();
  std::vector<Answer> TakeAnswers() { return std::exchange(answers_, {}); }

 private:
  struct Search {
    Resolver* resolver = nullptr;
    Answer answer;
    int queries_left = 0;
  };

  explicit Resolver(Poller& poller) : poller_(poller) {}
  void ReadHosts(std::string_view file);
  void Finish(Answer answer);
  static void OnSocket(void* self, int fd, int readable, int writable);
  template <int Type>
  static void OnReply(void* search, int status, int timeouts, unsigned char* reply, int size);

  Poller& poller_;
  ares_channeldata* channel_ = nullptr;  // Null without name servers.
  bool has_search_list_ = false;
  std::map<std::string, std::vector<policy::IpAddress>> hosts_;
  std::map<std::string, Search> searches_;
  std::vector<Answer> answers_;
};

}  // namespace picket::gate
