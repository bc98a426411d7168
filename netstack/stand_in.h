// Every host call that the stack makes on a socket. All are on AF_UNIX sockets, and all names are
// abstract: in the sandbox's own network namespace or, under Landlock, scoped to its domain.
//
// A stand-in's name in the kernel comes from its inode number. The guest's ports, paths and
// abstract names exist only in the stack's tables, so the two cannot collide. A name carries no
// authority: the guest can send to any, and reaches only sockets of its own.
#pragma once

#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/fd.h"
#include "base/result.h"

namespace picket::netstack {

// Linux numbers sockets with 32 bits.
enum class Inode : uint32_t {};

// Options that mean to a stand-in what they mean to the socket, or nothing to either.
inline constexpr std::array kStandInOptions = {
    SO_RCVTIMEO, SO_SNDTIMEO, SO_RCVLOWAT,  SO_SNDLOWAT,  SO_RCVBUF,     SO_SNDBUF,
    SO_LINGER,   SO_PASSCRED, SO_OOBINLINE, SO_TIMESTAMP, SO_TIMESTAMPNS};

namespace stand_in {

// `type` may have SOCK_NONBLOCK.
Result<OwnedFd> Make(int type);
Result<Inode> InodeOf(int fd);

// Names are whole socket addresses.
std::string AbstractName(std::string_view text);
inline constexpr size_t kNameSize = sizeof(sa_family_t) + 1 + sizeof(Inode);
std::string NameFor(Inode inode);
std::optional<Inode> InodeIn(std::string_view name);
// Whether a socket of `type` holds the name. The kernel frees one the moment its socket closes.
bool IsHeld(int type, std::string_view name);

Result<> Bind(int fd, std::string_view name);
Result<> Listen(int fd);
// These block as `fd` does, which is the guest's choice: first be sure that the listener's queue
// has room, or a connection. Connect takes only a NameFor, or a bare AF_UNSPEC.
Result<> Connect(int fd, std::string_view name);
// Drops connections that this process did not make. Under Landlock the network namespace is the
// host's, and any process there can connect to a name.
Result<OwnedFd> Accept(int fd, int flags);
// For a listener that has no connection of ours. Never blocks.
void DropStranger(int fd);

Result<std::string> Name(int fd);
Result<std::string> PeerName(int fd);
// Options of SOL_SOCKET.
Result<std::string> GetOption(int fd, int name);
Result<int> GetInt(int fd, int name);
Result<> SetOption(int fd, int name, std::string_view value);

// These never block.
// Whether the peer has closed: otherwise a read of no bytes was an empty message.
bool HasEnded(int fd);
Result<size_t> Send(int fd, std::string_view bytes, std::string_view name = {},
                    std::span<const OwnedFd> rights = {});
struct Received {
  std::string bytes;
  size_t size = 0;  // Of the whole datagram.
  std::string sender;
  std::string control;
};
// Descriptors that came along are dropped, unless `control_room` leaves space for them.
Result<Received> Receive(int fd, size_t limit, int flags = 0, size_t control_room = 0);

}  // namespace stand_in
}  // namespace picket::netstack
