// Keeps a connection that was made for one name from asking its server for another. Many sites
// share an address, and tell their visitors apart by TLS's SNI or HTTP's Host. Pure.
//
// The guest's first bytes choose the watcher: a TLS record, or a first line that a lenient web
// server might take for a request. Anything else is another protocol and passes unwatched, except
// on the web's own ports, where only SSH does.
//
// Another protocol may wait for an answer without ever ending a line. So, off the web's ports, a
// first line goes out as it comes until it looks like a request. No server acts on such a part.
#pragma once

#include <memory>

#include "netstack/gate/watcher.h"

namespace picket::gate {

// The rule that the audit log gives for what is refused here.
inline constexpr std::string_view kSameNameRule = "same name";
inline constexpr std::string_view kSecureSessionReason =
    "QUIC and DTLS could ask for another server's name, so they may not be used by name";

class Inspector : public Watcher {
 public:
  explicit Inspector(NamedPort destination) : destination_(std::move(destination)) {}

  absl::Status FromGuest(std::string_view bytes, std::string& cleared) override;
  void FromServer(std::string_view bytes) override;
  bool finished() const override { return unwatched_ || (watcher_ && watcher_->finished()); }

 private:
  absl::Status Choose(std::string& cleared);
  absl::Status Watch(std::string_view bytes, std::string& cleared);

  NamedPort destination_;
  std::string start_;        // Until the choice is made: the guest's bytes, or the last of them.
  size_t sent_early_ = 0;    // How many of those have gone out.
  bool start_lost_ = false;  // They were too many to keep.
  bool unwatched_ = false;
  std::unique_ptr<Watcher> watcher_;
};

// 80, 443, 8080 and 8443.
bool IsWebPort(uint16_t port);

// Whether a datagram may open a QUIC or DTLS session, whose server name is not checked.
bool OpensSecureSession(std::string_view datagram);

}  // namespace picket::gate
