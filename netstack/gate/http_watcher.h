// Holds back the head of every HTTP/1 request until it is whole and names the right host.
//
// To find each head it must frame requests exactly as the server will. General parsers forgive what
// servers disagree on; this one refuses it: bare line feeds, folded lines, two lengths, any coding
// but chunked. Also refused, as they hide their destination: CONNECT, HTTP/2 in the clear, and a
// request without Host. An Upgrade header is taken out, so that the server stays with HTTP/1,
// except for a WebSocket asked for by the first request: there the server's first bytes are
// certainly its answer, and if that is 101, watching ends.
#pragma once

#include "netstack/gate/watcher.h"

namespace picket::gate {

class HttpWatcher : public Watcher {
 public:
  explicit HttpWatcher(NamedPort destination) : destination_(std::move(destination)) {}

  absl::Status FromGuest(std::string_view bytes, std::string& cleared) override;
  void FromServer(std::string_view bytes) override;
  bool finished() const override { return switched_ && held_.empty() && line_.empty(); }

  // Where the guest's next byte will fall.
  bool between_requests() const { return expect_ == Expect::kRequestLine && body_left_ == 0; }
  bool in_head() const { return expect_ == Expect::kHeader; }
  uint64_t body_left() const { return body_left_; }  // Of a body or a chunk.

 private:
  enum class Expect { kRequestLine, kHeader, kChunkSize, kChunkEnd, kTrailer };

  struct Request {
    bool is_1_0 = false;
    bool has_host = false;
    bool has_length = false;
    bool chunked = false;
    bool websocket = false;
    uint64_t length = 0;
  };

  // These get a line without its end.
  absl::Status OnLine(std::string_view line);
  absl::Status OnRequestLine(std::string_view line);
  absl::Status OnField(std::string_view line);
  absl::Status OnChunkSize(std::string_view line);
  absl::Status EndHead();
  absl::Status CheckAuthority(std::string_view authority) const;

  NamedPort destination_;
  Expect expect_ = Expect::kRequestLine;
  Request request_;
  std::string line_;  // Unfinished.
  std::string held_;  // The finished lines of an unfinished head.
  uint64_t body_left_ = 0;
  bool first_request_ = true;
  bool awaiting_switch_ = false;
  bool switched_ = false;
  std::string server_start_;
};

}  // namespace picket::gate
