// What TCP and Unix sockets share: listening, and connecting to a listener or through the gate.
//
// A connection inside the sandbox joins two stand-ins in the kernel, and the stack steps aside.
// Every connect and accept comes through here, so `waiting_` mirrors the kernel's queue of a
// listener exactly. That tells who each connection is from, and that neither call will block.
#pragma once

#include <list>

#include "netstack/gate_client.h"
#include "netstack/socket.h"

namespace picket::netstack {

class StreamSocket : public Socket {
 public:
  // A connection that waits to be accepted. Addresses are as the listener's side will see them.
  struct Arrival {
    Endpoint local;
    Endpoint remote;
    std::string peer_name;
    Credentials peer;
  };

  using Socket::Socket;

  Result<Accepted> Accept(const Loan& loan, int flags) final;
  info::SocketInfo Describe() const override;
  void Retire() override;

  // Connects the stand-in `client` to this listener. EAGAIN if its queue is full.
  Result<> Admit(int client, Arrival arrival);

 protected:
  enum class State : uint8_t {
    kIdle,
    kListening,
    kConnecting,
    kConnected,
    kFailed,  // A connect, after the stand-in was committed to it.
    kShut,    // A listener.
  };

  Result<> StartListening(int fd, int backlog);
  // Closes the connections that wait to be accepted.
  void DropWaiting(int fd);
  // The record of an accepted connection, whose stand-in is lent.
  virtual std::shared_ptr<StreamSocket> MakeAccepted(const Loan& loan, Inode inode,
                                                     const Arrival& arrival) = 0;

  // Starts to connect through the gate, and returns EINPROGRESS.
  Result<> Dial(const Loan& loan, const Destination& destination);
  // The gate has made the connection, from `local`. For containers.
  virtual void OnDialled(const Endpoint& /*local*/) {}
  // Makes the stand-in poll as a socket whose connect has failed, and returns EINPROGRESS.
  Result<> FailLater(int fd, Errno error);
  // What connect returns unless the socket is idle.
  Result<> ConnectAgain(int fd);
  Result<int> TakeError(int fd) override;

  State state() const { return state_; }
  void set_state(State state) { state_ = state; }
  // The next connect will return success, as it does after one that returned EINPROGRESS.
  void OweResult() { owes_result_ = true; }

 private:
  void FinishDial(const Result<Dialled>& connection);

  State state_ = State::kIdle;
  bool owes_result_ = false;
  int error_ = 0;
  size_t backlog_ = 0;
  std::list<Arrival> waiting_;
  // While it dials: the other end, and how many bytes of ours lie in it.
  OwnedFd far_end_;
  size_t filler_ = 0;
};

}  // namespace picket::netstack
