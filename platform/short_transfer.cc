#include "platform/short_transfer.h"

#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <climits>
#include <vector>

#include "platform/borrow.h"
#include "platform/guest_memory.h"

namespace picket::platform {
namespace {

// Linux moves no more in one call.
constexpr uint64_t kMaxTransfer = INT_MAX & ~(kPageSize - 1);

struct Piece {
  uint64_t address;
  uint64_t size;
};

// What is left of the buffer in which the first `done` bytes end.
std::optional<Piece> NextPiece(std::span<const Piece> buffers, uint64_t done) {
  for (const Piece& buffer : buffers) {
    if (done < buffer.size) return Piece{buffer.address + done, buffer.size - done};
    done -= buffer.size;
  }
  return std::nullopt;
}

std::vector<Piece> ReadVector(Tid tid, uint64_t address, uint64_t count) {
  static_assert(sizeof(Piece) == sizeof(iovec));
  std::vector<Piece> buffers(std::min<uint64_t>(count, IOV_MAX));
  if (!GuestMemory(tid).ReadExact(address, std::as_writable_bytes(std::span(buffers))).ok())
    return {};
  return buffers;
}

}  // namespace

std::optional<Call> RestOfTransfer(const ThreadInfo& thread, const Registers& registers) {
  const Tid tid = thread.tid;
  const auto done = static_cast<uint64_t>(registers.result());
  if (done == 0 || done >= kMaxTransfer) return std::nullopt;  // Errors too.
  const auto [number, args] = registers.call();
  std::vector<Piece> buffers = {{args[1], args[2]}};
  Call rest{number, {args[0], 0, 0, args[3]}};
  if (number == SYS_writev) {
    buffers = ReadVector(tid, args[1], args[2]);
    rest.number = SYS_write;
  } else if (number == SYS_sendmsg) {
    const Result<msghdr> message = GuestMemory(tid).Read(GuestPtr<const msghdr>{args[1]});
    if (!message.ok()) return std::nullopt;
    buffers = ReadVector(tid, reinterpret_cast<uint64_t>(message->msg_iov), message->msg_iovlen);
    rest = {SYS_sendto, {args[0], 0, 0, args[2]}};
  } else if (number == SYS_recvfrom) {
    // A datagram is short by its nature, and the next one is not the rest of it.
    if ((args[3] & (MSG_WAITALL | MSG_PEEK)) != MSG_WAITALL ||
        SocketOption<int>(thread, args[0], SO_TYPE) != SOCK_STREAM) {
      return std::nullopt;
    }
  } else if (number != SYS_write && number != SYS_sendto) {
    return std::nullopt;
  }
  // The sentry does not rule on this call, and a debugger may have written the registers.
  if (rest.number != SYS_write && (rest.args[3] & MSG_OOB) != 0) return std::nullopt;
  const std::optional<Piece> piece = NextPiece(buffers, done);
  if (!piece) return std::nullopt;
  rest.args[1] = piece->address;
  rest.args[2] = std::min(piece->size, kMaxTransfer - done);
  // Linux raises no SIGPIPE in a send that has sent something.
  if (rest.number == SYS_sendto) rest.args[3] |= MSG_NOSIGNAL;
  return rest;
}

}  // namespace picket::platform
