#include "netstack/gate/uplink.h"

#include "netstack/gate/packet_streams.h"

namespace picket::gate {

Result<std::unique_ptr<Stream>> Uplink::Connect(const Endpoint& endpoint, int type, Token token,
                                                OwnedFd bound) {
  const Endpoint local =
      packets_ != nullptr && bound.valid() ? TRY(LocalEndpoint(bound.get())) : Endpoint();
  std::unique_ptr<Stream> stream;
  if (packets_ == nullptr || !packets_->Carries(local.address, endpoint.address)) {
    stream = std::make_unique<SocketStream>(poller_,
                                            TRY(StartConnect(endpoint, type, std::move(bound))));
  } else if (type == SOCK_DGRAM) {
    stream = TRY(OpenPacketFlow(*packets_, endpoint));
  } else {
    stream =
        PacketStreamOf(TRY(packets_->stack().tcp().Connect(endpoint, local)), std::move(bound));
  }
  TRY(stream->Watch(token));
  return stream;
}

}  // namespace picket::gate
