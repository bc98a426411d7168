#include "server/http/connection.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/status.h"
#include "base/strings.h"
#include "sandbox/pump.h"

namespace picket::server {
namespace {

constexpr int kSocketPiece = 64 * 1024;
constexpr std::chrono::seconds kLingering(2);

}  // namespace

absl::StatusOr<TlsContext> LoadTls(const std::string& certificate_file,
                                   const std::string& key_file) {
  TlsContext context(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  const auto failure = [](const std::string& what) {
    const unsigned long error = ERR_get_error();
    const char* reason = ERR_SYSTEM_ERROR(error) ? strerrordesc_np(ERR_GET_REASON(error))
                                                 : ERR_reason_error_string(error);
    return absl::InvalidArgumentError(
        Cat("cannot use ", what, ": ", reason != nullptr ? reason : "unknown cause"));
  };
  SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  SSL_CTX_set_options(context.get(), SSL_OP_IGNORE_UNEXPECTED_EOF | SSL_OP_NO_RENEGOTIATION);
  if (SSL_CTX_use_certificate_chain_file(context.get(), certificate_file.c_str()) != 1) {
    return failure("the certificate " + certificate_file);
  }
  if (SSL_CTX_use_PrivateKey_file(context.get(), key_file.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(context.get()) != 1) {
    return failure("the key " + key_file);
  }
  return context;
}

Connection::Connection(OwnedFd socket, const TlsContext& tls) : socket_(std::move(socket)) {
  if (!tls) return;
  tls_.reset(SSL_new(tls.get()), SSL_free);
  SSL_set_fd(tls_.get(), fd());
  SSL_set_accept_state(tls_.get());  // The first read shakes hands.
}

bool Connection::has_buffered() const { return tls_ && SSL_pending(tls_.get()) > 0; }

absl::Status Connection::Await(int result, short events, Clock::time_point deadline) const {
  bool may_retry = errno == EAGAIN || errno == EINTR;
  if (tls_) {
    const int error = SSL_get_error(tls_.get(), result);
    ERR_clear_error();
    may_retry = error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE;
    events = error == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT;
  }
  if (!may_retry) return absl::CancelledError("the client has gone");
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
  if (left > 0 && sandbox::PollOne(fd(), events, left) != 0) return absl::OkStatus();
  return absl::DeadlineExceededError("the client is too slow");
}

absl::StatusOr<std::string_view> Connection::Read(Clock::time_point deadline) {
  buffer_.resize(kSocketPiece);
  while (true) {
    const int size = tls_ ? SSL_read(tls_.get(), buffer_.data(), kSocketPiece)
                          : static_cast<int>(read(fd(), buffer_.data(), kSocketPiece));
    if (size > 0) return std::string_view(buffer_.data(), size);
    if (tls_ ? SSL_get_error(tls_.get(), size) == SSL_ERROR_ZERO_RETURN : size == 0)
      return std::string_view();
    TRY_STATUS(Await(size, POLLIN, deadline));
  }
}

absl::Status Connection::Write(std::string_view bytes, Clock::duration patience) {
  while (!bytes.empty()) {
    const int most = static_cast<int>(std::min<size_t>(bytes.size(), kSocketPiece));
    const int size = tls_ ? SSL_write(tls_.get(), bytes.data(), most)
                          : static_cast<int>(write(fd(), bytes.data(), most));
    if (size > 0) {
      bytes.remove_prefix(size);
    } else if (!Await(size, POLLOUT, Clock::now() + patience).ok()) {
      return absl::CancelledError("the client is not reading");
    }
  }
  return absl::OkStatus();
}

void Connection::Linger() {
  if (tls_ && SSL_is_init_finished(tls_.get()) != 0) SSL_shutdown(tls_.get());
  tls_.reset();
  shutdown(fd(), SHUT_WR);
  const Clock::time_point deadline = Clock::now() + kLingering;
  while (Clock::now() < deadline && !Read(deadline).value_or("").empty()) {
  }
}

}  // namespace picket::server
