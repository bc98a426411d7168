#include "netstack/gate/resolver.h"

// What later versions would have us use is missing from Debian 12's.
#define CARES_NO_DEPRECATED
#include <ares.h>
#include <arpa/nameser.h>
#include <netdb.h>

#include <algorithm>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/strings.h"

namespace picket::gate {
namespace {

constexpr size_t kMaxPerFamily = 8;

// Returns c-ares's status.
int ParseReply(int type, const unsigned char* reply, int size,
               std::vector<policy::IpAddress>& addresses) {
  hostent* host = nullptr;
  const int status = type == ns_t_a ? ares_parse_a_reply(reply, size, &host, nullptr, nullptr)
                                    : ares_parse_aaaa_reply(reply, size, &host, nullptr, nullptr);
  if (status != ARES_SUCCESS) return status;
  for (size_t i = 0; i < kMaxPerFamily && host->h_addr_list[i] != nullptr; ++i) {
    const std::string_view bytes(host->h_addr_list[i], host->h_length);
    if (const auto address = policy::IpAddress::FromBytes(bytes)) addresses.push_back(*address);
  }
  ares_free_hostent(host);
  return status;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Resolver>> Resolver::Create(const wire::GateSpec& spec,
                                                           Poller& poller) {
  std::unique_ptr<Resolver> resolver(new Resolver(poller));
  resolver->ReadHosts(spec.hosts_file());
  if (spec.name_servers().empty()) return resolver;

  ares_options options{};
  options.timeout = 1000;  // Milliseconds, doubled at each try.
  options.tries = 2;
  options.sock_state_cb = OnSocket;
  options.sock_state_cb_data = resolver.get();
  const std::string servers = absl::StrJoin(spec.name_servers(), ",");
  int given = ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_SOCK_STATE_CB;
  std::vector<char*> domains;
  for (const std::string& domain : spec.search_domains()) {
    domains.push_back(const_cast<char*>(domain.c_str()));
  }
  if (!domains.empty()) {
    options.domains = domains.data();
    options.ndomains = spec.search_domains_size();
    options.ndots = static_cast<int>(spec.least_dots());
    given |= ARES_OPT_DOMAINS | ARES_OPT_NDOTS;
    resolver->has_search_list_ = true;
  }
  int status = ares_init_options(&resolver->channel_, &options, given);
  if (status == ARES_SUCCESS) {
    status = ares_set_servers_ports_csv(resolver->channel_, servers.c_str());
  }
  if (status != ARES_SUCCESS) {
    return absl::InvalidArgumentError(
        Cat("cannot use the name servers ", servers, ": ", ares_strerror(status)));
  }
  return resolver;
}

Resolver::~Resolver() {
  if (channel_ != nullptr) ares_destroy(channel_);
}

void Resolver::ReadHosts(std::string_view file) {
  for (const absl::string_view line : absl::StrSplit(Absl(file), '\n')) {
    const std::vector<std::string> words =
        absl::StrSplit(line.substr(0, line.find('#')), absl::ByAnyChar(" \t\r"), absl::SkipEmpty());
    const auto address = words.empty() ? std::nullopt : policy::IpAddress::Parse(words[0]);
    if (!address) continue;
    for (const std::string& word : std::span(words).subspan(1)) {
      if (const auto name = policy::NormalName(word)) hosts_[*name].push_back(*address);
    }
  }
}

void Resolver::Start(const std::string& name) {
  if (const auto known = hosts_.find(name); known != hosts_.end()) {
    return Finish({name, known->second});
  }
  if (channel_ == nullptr) return Finish({.name = name, .failed = true});
  const auto [search, is_new] = searches_.try_emplace(name, Search{this, {name}, 2});
  if (!is_new) return;
  const auto ask = has_search_list_ ? ares_search : ares_query;
  ask(channel_, name.c_str(), ns_c_in, ns_t_a, OnReply<ns_t_a>, &search->second);
  ask(channel_, name.c_str(), ns_c_in, ns_t_aaaa, OnReply<ns_t_aaaa>, &search->second);
}

template <int Type>
void Resolver::OnReply(void* search, int status, int /*timeouts*/, unsigned char* reply, int size) {
  auto& [resolver, answer, queries_left] = *static_cast<Search*>(search);
  if (status == ARES_SUCCESS) status = ParseReply(Type, reply, size, answer.addresses);
  answer.failed |= status != ARES_SUCCESS && status != ARES_ENODATA && status != ARES_ENOTFOUND;
  if (--queries_left > 0) return;
  auto finished = resolver->searches_.extract(answer.name);
  resolver->Finish(std::move(finished.mapped().answer));
}

void Resolver::Finish(Answer answer) {
  std::ranges::stable_sort(answer.addresses, std::greater(), &policy::IpAddress::is_v4);
  answers_.push_back(std::move(answer));
}

void Resolver::OnSocket(void* self, int fd, int readable, int writable) {
  Poller& poller = static_cast<Resolver*>(self)->poller_;
  uint32_t events = 0;
  if (readable != 0) events |= EPOLLIN;
  if (writable != 0) events |= EPOLLOUT;
  if (events == 0) return poller.Remove(fd);
  // If this fails, the query times out.
  poller.Set(fd, {Source::kResolver, static_cast<uint64_t>(fd)}, events).IgnoreError();
}

void Resolver::OnEvent(Token token, uint32_t events) {
  const int fd = static_cast<int>(token.id);
  ares_process_fd(channel_, (events & ~EPOLLOUT) != 0 ? fd : ARES_SOCKET_BAD,
                  (events & EPOLLOUT) != 0 ? fd : ARES_SOCKET_BAD);
}

void Resolver::Tick() {
  if (!searches_.empty()) ares_process_fd(channel_, ARES_SOCKET_BAD, ARES_SOCKET_BAD);
}

}  // namespace picket::gate
