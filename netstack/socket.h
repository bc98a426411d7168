// What the stack knows of one of the guest's sockets.
//
// The guest holds the socket's stand-in and the stack does not, so that a close takes effect at
// once. Each method is therefore lent the stand-in, for the length of the call. None ever waits.
#pragma once

#include <sys/socket.h>

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "netstack/address.h"
#include "netstack/stand_in.h"

namespace picket::netstack {

class Stack;

// Who a process is, as the guest sees it.
struct Credentials {
  static constexpr size_t kMaxGroups = 64;  // More are left out: every connection keeps a copy.

  pid_t pid = 0;
  uid_t uid = 0;
  gid_t gid = 0;
  std::vector<gid_t> groups;
};

// A process, for the audit log.
struct Origin {
  std::string program;
  pid_t pid = 0;
};

// Tells a socket file from every other file.
using FileId = std::pair<uint64_t, uint64_t>;

// Where a file lies: in which mount, and by which names from its root, each after a slash.
struct FilePlace {
  int mount = 0;
  std::string path;
};

// The task that makes a call, and its view of the files.
class Caller {
 public:
  virtual ~Caller() = default;
  virtual uid_t uid() const = 0;
  virtual bool MayBindLowPorts() const = 0;
  virtual Credentials GetCredentials() const = 0;
  virtual Origin GetOrigin() const = 0;
  virtual Result<FileId> MakeSocketFile(const std::string& path) const = 0;
  virtual Result<FileId> FindSocketFile(const std::string& path) const = 0;
  virtual Result<FilePlace> PlaceOfSocketFile(const std::string& path) const = 0;
  // `path` from the root, with the links resolved that can be.
  virtual std::string Absolute(const std::string& path) const = 0;
};

struct Loan {
  int fd;
  const Caller& caller;
};

struct Control {
  int level = 0;
  int type = 0;
  std::string data;
};

struct Datagram {
  std::string bytes;
  std::string address;  // A socket address, or empty.
  std::vector<Control> controls;
  std::vector<OwnedFd> rights;  // When sent.
  size_t size = 0;              // When received: before it was cut short.
};

struct Accepted {
  OwnedFd fd;
  std::string peer;
};

// Addresses are the bytes of socket addresses. Errors are Linux's, for a socket that does not
// block.
class Socket : public std::enable_shared_from_this<Socket> {
 public:
  struct Kind {
    int family = AF_UNIX;
    int type = SOCK_STREAM;
    int protocol = 0;
  };

  Socket(Stack& stack, Kind kind, Inode inode, uid_t owner)
      : stack_(stack), kind_(kind), inode_(inode), owner_(owner) {}
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;
  virtual ~Socket() = default;

  Stack& stack() const { return stack_; }
  const Kind& kind() const { return kind_; }
  int family() const { return kind_.family; }
  int type() const { return kind_.type; }
  bool is_echo() const { return info::IsEcho(kind_.family, kind_.protocol); }
  Inode inode() const { return inode_; }
  uid_t owner() const { return owner_; }

  // It is known that the guest has closed it.
  bool closed() const { return closed_; }
  void MarkClosed() { closed_ = true; }
  // Asks the kernel. For a socket whose stand-in has a name.
  bool IsOpen();
  // Its last act, when the stack forgets it.
  virtual void Retire() {}

  virtual Result<> Bind(const Loan& loan, std::string_view address) = 0;
  // EINPROGRESS or EALREADY: ask again once it is writable. EAGAIN: the listener's queue is full.
  // ESTALE, from Listen too: this stand-in is used up, so Stack::Renew it and ask again.
  virtual Result<> Connect(const Loan& loan, std::string_view address, bool blocking) = 0;
  virtual Result<> Listen(const Loan&, int /*backlog*/) { return Errno{EOPNOTSUPP}; }
  virtual Result<Accepted> Accept(const Loan&, int /*flags*/) { return Errno{EOPNOTSUPP}; }
  virtual Result<> Shutdown(const Loan& loan, int how) = 0;
  virtual Result<std::string> Name(const Loan& loan) = 0;
  virtual Result<std::string> PeerName(const Loan& loan) = 0;

  // For what has an address. The rest goes through the stand-in without us.
  virtual Result<size_t> Send(const Loan& loan, const Datagram& datagram) = 0;
  // For UDP and netlink. Other sockets' data is the kernel's to deliver.
  virtual Result<Datagram> Receive(const Loan&, size_t /*limit*/, bool /*peek*/) {
    return Errno{EOPNOTSUPP};
  }

  // For netlink: a datagram from the kernel that no request has asked for.
  virtual void Post(std::string_view /*bytes*/) {}

  virtual Result<std::string> GetOption(const Loan& loan, int level, int name);
  virtual Result<> SetOption(const Loan& loan, int level, int name, std::string_view value);
  // The value of an integer option that was set, or else 0.
  int Option(int level, int name) const;
  // Gives `heir`, whose stand-in is lent, this socket's options.
  void PassOptions(Socket& heir, const Loan& loan) const;
  // Gives it the address that this one was bound to, and ends this one.
  virtual void PassAddress(Socket& /*heir*/, const Loan&) {}

  virtual info::SocketInfo Describe() const;
  // Of a Unix socket: what it was bound to, and whether it was the stack that gave it a peer.
  virtual std::string UnixAddress() const { return {}; }
  virtual bool KnowsPeer() const { return false; }

 protected:
  // Gives the stand-in its name in the kernel, if it has none yet.
  Result<> NameStandIn(int fd);
  // For SO_ERROR.
  virtual Result<int> TakeError(int fd) { return stand_in::GetInt(fd, SO_ERROR); }

 private:
  Stack& stack_;
  Kind kind_;
  Inode inode_;
  uid_t owner_;
  bool closed_ = false;
  bool named_ = false;
  std::map<std::pair<int, int>, std::string> options_;  // Only known ones, so bounded.
};

}  // namespace picket::netstack
