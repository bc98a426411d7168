#include "netstack/resolver.h"

#include <arpa/inet.h>

#include "base/plain_bytes.h"

namespace picket::netstack {
namespace {

constexpr uint32_t kTimeToLive = 60;
constexpr size_t kLengthSize = sizeof(uint16_t);

std::string Response(const dns::Query& query, const Result<std::vector<Address>>& addresses) {
  if (addresses.ok()) return dns::BuildAnswer(query, *addresses, kTimeToLive);
  return dns::BuildError(
      query, addresses.Is(ENOENT) ? dns::Rcode::kNoSuchName : dns::Rcode::kServerFailure);
}

}  // namespace

void Resolver::Answer(const Origin& origin, std::string_view message, Reply reply) {
  const std::optional<dns::Query> query = dns::ParseQuery(message);
  if (!query) return;
  if (query->fault != dns::Rcode::kNoError) return reply(dns::BuildError(*query, query->fault));
  if (("." + query->name).ends_with(".localhost")) {
    return reply(Response(*query, std::vector{info::kLoopback4, info::kLoopback6}));
  }
  const Question question{origin.pid, query->name};
  const auto refused = std::exchange(just_refused_, std::nullopt);
  const bool twin = refused && refused->first == question && refused->second != query->type;
  // No address has a name.
  const bool reverse = query->name.ends_with(".in-addr.arpa") || query->name.ends_with(".ip6.arpa");
  if (twin || reverse) return reply(Response(*query, Errno{ENOENT}));
  if (waiting_.size() >= kMaxQueries) return reply(Response(*query, Errno{ENOBUFS}));

  const bool asked = waiting_.contains(question);
  waiting_.emplace(question, Waiter{*query, std::move(reply)});
  if (asked) return;
  const Result<> sent = gate_.Resolve(
      origin, query->name, [this, question](const auto& found) { Finish(question, found); });
  if (sent.Is(ENOENT)) just_refused_ = {question, query->type};
  if (!sent.ok()) Finish(question, sent.error());
}

void Resolver::Finish(const Question& question, const Result<std::vector<Address>>& addresses) {
  while (const auto waiter = waiting_.extract(question)) {
    waiter.mapped().reply(Response(waiter.mapped().query, addresses));
  }
}

Result<> Resolver::Serve(const Origin& origin, OwnedFd connection) {
  if (streams_.size() >= kMaxStreams) streams_.pop_front();
  const auto stream = std::make_shared<Stream>(Stream{origin});
  stream->channel = TRY(poller_.Open(
      std::move(connection), [this, weak = std::weak_ptr(stream)] { ReadStream(weak.lock()); }));
  streams_.push_back(stream);
  return Ok{};
}

void Resolver::ReadStream(const std::shared_ptr<Stream>& stream) {
  const auto read = stand_in::Receive(stream->channel->fd(), dns::kMaxMessage);
  if (read.Is(EAGAIN)) return;
  if (!read.ok() || read->bytes.empty()) return void(streams_.remove(stream));
  std::string& input = stream->input += read->bytes;

  const auto reply = [this, weak = std::weak_ptr(stream)](const std::string& answer) {
    const std::shared_ptr<Stream> to = weak.lock();
    const std::string framed = Encode<uint16_t>(htons(answer.size())) + answer;
    // A client that does not read its answers loses its connection.
    if (to && !stand_in::Send(to->channel->fd(), framed).ok()) streams_.remove(to);
  };
  while (input.size() >= kLengthSize) {
    const size_t length = ntohs(Decode<uint16_t>(input));
    if (length > dns::kMaxMessage) return void(streams_.remove(stream));
    if (input.size() < kLengthSize + length) return;
    Answer(stream->origin, input.substr(kLengthSize, length), reply);
    input.erase(0, kLengthSize + length);
  }
}

}  // namespace picket::netstack
