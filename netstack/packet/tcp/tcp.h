// All TCP connections: which one a segment is for, who listens, and whose timer is next.
//
// A connection that a peer opens is handed over as soon as its handshake is complete, so the only
// ones that a stranger can keep here are the half-open, the abandoned and those in TIME-WAIT.
#pragma once

#include <list>
#include <memory>
#include <set>

#include "netstack/packet/tcp/connection.h"

namespace picket::packet {

class Tcp {
  struct Record;

 public:
  static constexpr size_t kMaxHalfOpen = 1024;  // Further SYNs are answered with cookies.
  static constexpr size_t kMaxOrphans = 4096;   // The oldest is then reset.

  // The user's hold on a connection, which closes when this is destroyed.
  class Handle {
   public:
    Handle(Tcp& tcp, std::shared_ptr<Record> record) : tcp_(&tcp), record_(std::move(record)) {}
    Handle(Handle&&) = default;
    Handle& operator=(Handle&&) = delete;
    ~Handle();

    // What is done through this is acted on at the next Flush.
    Connection* operator->();
    const Connection& view() const;
    // What its news is announced with. There is none until this is set.
    void SetTag(uint64_t tag);

   private:
    Tcp* tcp_;
    std::shared_ptr<Record> record_;
  };

  struct Accepted {
    uint64_t listener = 0;  // Its tag.
    Handle connection;
  };

  Tcp(Context& context, IpOutput& output);
  ~Tcp();

  Result<Port> Listen(Binding binding) { return ports_.Bind(std::move(binding)); }
  // What `local` leaves out is chosen.
  Result<Handle> Connect(const Endpoint& peer, Endpoint local = {});
  // Lets Connect go on to Linux's own range of ports, once all those above it are taken.
  void UseKernelPortsToo() { kernel_ports_too_ = true; }

  // For each direction.
  void LimitBuffers(size_t bytes);
  // Whether a connection that nobody holds has yet to get its data or its FIN acknowledged.
  bool closing() const;

  std::vector<Accepted> TakeAccepted() { return std::exchange(accepted_, {}); }
  // The tags of the connections that have news, each once.
  std::vector<uint64_t> TakeNews();
  bool has_news() const { return !news_.empty() || !accepted_.empty(); }

  // For Stack.
  void OnDatagram(const Datagram& datagram);
  void OnComplaint(const Complaint& complaint);
  void Flush();
  Time deadline() const;

 private:
  using Shared = std::shared_ptr<Record>;
  using Queue = std::list<Record*>;  // The oldest first.

  Result<uint16_t> ChoosePort(Tuple tuple);
  Shared Add(const Tuple& tuple, const Segment* syn, std::optional<uint32_t> cookie = std::nullopt);
  void OnStray(const Tuple& tuple, const Segment& segment);
  void OnSyn(const Tuple& tuple, const Segment& syn);
  bool RedeemCookie(const Tuple& tuple, const Segment& ack);
  void Accept(const Shared& record);
  void Abandon(const Shared& record);
  static void Enqueue(Record& record, Queue& queue);
  static void Dequeue(Record& record);
  void Touch(const Shared& record);
  // After anything that may have changed it.
  void Review(const Shared& record);
  void Remove(Record& record);

  TcpCommons commons_;
  PortTable ports_;
  TimeWait time_wait_;
  bool kernel_ports_too_ = false;
  absl::flat_hash_map<Tuple, Shared> connections_;  // Those that have not closed.
  uint64_t last_serial_ = 0;
  // A connection may be woken before its deadline, so that most segments need not move it here.
  std::map<std::pair<Time, uint64_t>, Shared> timers_;
  Queue half_open_;
  Time cookies_until_;
  Queue orphans_;
  std::vector<Shared> touched_;
  std::vector<Shared> news_;
  std::vector<Accepted> accepted_;
};

}  // namespace picket::packet
