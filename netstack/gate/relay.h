// Moves bytes between a guest's Unix socket and a Stream, without ever waiting.
//
// A direction reads only when it has written all that it read before, so a peer that does not read
// stalls its own connection and costs one read's worth of memory.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "netstack/gate/stream.h"
#include "netstack/gate/watcher.h"

namespace picket::gate {

// What all relays share.
struct RelayBuffers {
  std::vector<char> incoming = std::vector<char>(size_t{128} * 1024);
  std::string cleared;
  size_t backlog = 0;  // Read and not yet written, in all. Reads get small when it is large.
};

struct Traffic {
  uint64_t sent = 0;
  uint64_t received = 0;
  std::string refusal;  // Why the gate cut the connection, if it did.
  std::string error;    // What else went wrong, if the gate knows more than a reset says.
  bool reset = false;
};

class Relay {
 public:
  enum class Progress { kWaiting, kMoreToDo, kEnded };

  virtual ~Relay() = default;
  virtual void NoteEvent(Source /*side*/, uint32_t /*events*/) {}
  // Does a fair share of what can be done now.
  virtual Progress Step() = 0;
  const Traffic& traffic() const { return traffic_; }

 protected:
  Traffic traffic_;
};

// `host` must outlive the relay, and `watcher` may be null. Destroying the relay before it has
// ended resets the connection.
std::unique_ptr<Relay> RelayStream(std::unique_ptr<SocketStream> guest, Stream& host,
                                   std::unique_ptr<Watcher> watcher, RelayBuffers& buffers);

std::unique_ptr<Relay> RelayDatagrams(std::unique_ptr<SocketStream> guest, Stream& host,
                                      bool by_name, RelayBuffers& buffers);

}  // namespace picket::gate
