#include "runsc-shim/shim/ttrpc.h"

#include <endian.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <memory>

#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"
#include "base/log.h"
#include "base/status.h"
#include "base/strings.h"
#include "runsc-shim/shim/host.h"
#include "runsc-shim/shim/ttrpc.pb.h"

namespace picket::shim {
namespace {

constexpr int kMaxRunningCalls = 256;

struct [[gnu::packed]] Header {
  uint32_t length;
  uint32_t stream;
  uint8_t type;
  uint8_t flags;
};

Result<> ReadExactly(int socket, void* buffer, size_t size) {
  for (size_t done = 0; done < size;) {
    const ssize_t got = TRY(
        Checked(TEMP_FAILURE_RETRY(read(socket, static_cast<char*>(buffer) + done, size - done))));
    if (got == 0) return Errno{EPIPE};
    done += got;
  }
  return Ok{};
}

Result<> Skip(int socket, size_t size) {
  std::array<char, 16384> buffer;
  while (size > 0) {
    const size_t step = std::min(size, buffer.size());
    TRY(ReadExactly(socket, buffer.data(), step));
    size -= step;
  }
  return Ok{};
}

std::string Encode(const Answer& answer) {
  api::RpcResponse response;
  response.mutable_status()->set_code(static_cast<int>(answer.status().code()));
  // The peer would refuse a string that is not UTF-8.
  response.mutable_status()->set_message(Printable(Cat(answer.status().message())));
  if (answer.ok()) response.set_payload(*answer);
  if (response.ByteSizeLong() <= kMaxFrameBody) return response.SerializeAsString();
  return Encode(absl::ResourceExhaustedError("the response is larger than 4 MiB"));
}

struct Connection {
  void Respond(uint32_t stream, const Answer& answer) {
    const Frame frame{.stream = stream, .type = Frame::kResponse, .body = Encode(answer)};
    const absl::MutexLock lock(&writing);
    WriteFrame(socket.get(), frame).IgnoreError();  // The reader sees the end too.
  }

  OwnedFd socket;
  absl::Mutex writing;
  std::atomic<int> running_calls = 0;
};

absl::StatusOr<Call> Decode(const Frame& frame) {
  if (frame.too_large) return absl::ResourceExhaustedError("the request is larger than 4 MiB");
  if (frame.stream % 2 == 0) return absl::InvalidArgumentError("a caller's stream must be odd");
  api::RpcRequest request;
  if (!request.ParseFromString(frame.body)) return absl::InvalidArgumentError("malformed request");
  return Call{request.service(), request.method(), request.payload()};
}

absl::Status Dispatch(const std::shared_ptr<Connection>& connection, const Frame& frame,
                      const Handler& handler) {
  Call call = TRY_STATUS(Decode(frame));
  if (connection->running_calls >= kMaxRunningCalls) {
    return absl::ResourceExhaustedError("too many calls are in progress");
  }
  // Weak, so that a reply that is kept for later does not keep the socket.
  Reply reply = [weak = std::weak_ptr(connection), stream = frame.stream](const Answer& answer) {
    if (const auto alive = weak.lock()) alive->Respond(stream, answer);
  };
  ++connection->running_calls;
  const Result<> started =
      Detach([connection, handler, call = std::move(call), reply = std::move(reply)] {
        handler(call, reply);
        --connection->running_calls;
      });
  if (!started.ok()) --connection->running_calls;
  return Explain(started, "cannot start a thread").status();
}

Result<> Accept(int listener, const Handler& handler) {
  OwnedFd socket = TRY(Own(TEMP_FAILURE_RETRY(accept4(listener, nullptr, nullptr, SOCK_CLOEXEC))));
  ucred peer{};
  socklen_t size = sizeof peer;
  TRY(Succeeded(getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size)));
  if (peer.uid != geteuid()) return Errno{EACCES};
  return Detach([socket = std::move(socket), handler]() mutable {
    ServeConnection(std::move(socket), handler);
  });
}

}  // namespace

Result<Frame> ReadFrame(int socket) {
  Header header{};
  TRY(ReadExactly(socket, &header, sizeof header));
  const uint32_t length = be32toh(header.length);
  Frame frame{
      .stream = be32toh(header.stream), .type = header.type, .too_large = length > kMaxFrameBody};
  if (!frame.too_large) frame.body.resize(length);
  TRY(frame.too_large ? Skip(socket, length) : ReadExactly(socket, frame.body.data(), length));
  return frame;
}

Result<> WriteFrame(int socket, const Frame& frame) {
  const Header header{
      .length = htobe32(frame.body.size()), .stream = htobe32(frame.stream), .type = frame.type};
  const std::string bytes =
      std::string(reinterpret_cast<const char*>(&header), sizeof header) + frame.body;
  for (std::string_view rest = bytes; !rest.empty();) {
    rest.remove_prefix(
        TRY(Checked(TEMP_FAILURE_RETRY(send(socket, rest.data(), rest.size(), MSG_NOSIGNAL)))));
  }
  return Ok{};
}

void ServeConnection(OwnedFd socket, const Handler& handler) {
  const auto connection = std::make_shared<Connection>();
  connection->socket = std::move(socket);
  while (true) {
    const Result<Frame> frame = ReadFrame(connection->socket.get());
    if (!frame.ok()) return;
    if (frame->type != Frame::kRequest) continue;
    const absl::Status dispatched = Dispatch(connection, *frame, handler);
    if (!dispatched.ok()) connection->Respond(frame->stream, dispatched);
  }
}

void Serve(int listener, const Handler& handler) {
  while (true) {
    const absl::Status accepted = Explain(Accept(listener, handler), "dropped a caller").status();
    WarnIfFailed(accepted);
    if (!accepted.ok()) absl::SleepFor(absl::Milliseconds(100));  // Descriptors may have run out.
  }
}

Result<Answer> CallPeer(int socket, uint32_t stream, const Call& call) {
  api::RpcRequest request;
  request.set_service(call.service);
  request.set_method(call.method);
  request.set_payload(call.payload);
  TRY(WriteFrame(socket, {stream, Frame::kRequest, request.SerializeAsString()}));

  const Frame frame = TRY(ReadFrame(socket));
  api::RpcResponse response;
  if (frame.too_large || frame.stream != stream || frame.type != Frame::kResponse ||
      !response.ParseFromString(frame.body)) {
    return Errno{EPROTO};
  }
  const auto code = static_cast<absl::StatusCode>(response.status().code());
  if (code == absl::StatusCode::kOk) return Answer(response.payload());
  return Answer(absl::Status(code, response.status().message()));
}

}  // namespace picket::shim
