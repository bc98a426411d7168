// TLS at both ends of a connection whose requests are read. The only user of OpenSSL, which does
// nothing until a TlsAuthority is made. It is given bytes, never a descriptor or a file.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

struct ssl_st;

namespace picket::gate {

class TlsSession {
 public:
  // Takes over `ssl`.
  explicit TlsSession(ssl_st* ssl) : ssl_(ssl) {}
  TlsSession(const TlsSession&) = delete;
  TlsSession& operator=(const TlsSession&) = delete;
  ~TlsSession();

  // Appends to `plain` what `wire` completes. A client begins with a call without bytes.
  absl::Status Receive(std::string_view wire, std::string& plain);
  // Only once established.
  absl::Status Send(std::string_view plain);
  void Close();
  // Appends what is due to the peer. Any of the calls above may have added to it.
  void TakeOutput(std::string& wire);

  // A client has then verified its server.
  bool established() const { return established_; }
  bool closed_by_peer() const { return closed_by_peer_; }

 private:
  absl::Status Failure() const;

  ssl_st* ssl_;
  bool established_ = false;
  bool closed_by_peer_ = false;
};

// The sandbox's own certificate authority. Its key is made here and never leaves this process.
class TlsAuthority {
 public:
  // It can vouch only for `names` (NAME or *.NAME) and those beneath them. `roots`, in PEM, are
  // what servers are verified against.
  static absl::StatusOr<std::unique_ptr<TlsAuthority>> Create(const std::vector<std::string>& names,
                                                              std::string roots);
  ~TlsAuthority();

  // In DER.
  const std::string& certificate() const { return certificate_; }

  // Towards the guest, as `name`. Both offer HTTP/1.1 alone.
  absl::StatusOr<std::unique_ptr<TlsSession>> Accept(const std::string& name);
  // Towards the server, which must prove to be `name`.
  absl::StatusOr<std::unique_ptr<TlsSession>> Connect(const std::string& name);

 private:
  struct Parts;

  TlsAuthority();

  std::unique_ptr<Parts> parts_;
  std::string certificate_;
};

}  // namespace picket::gate
