// inotify for the view.
//
// Events have three sources. The host's own inotify reports on host files, whoever changed them.
// It also reports the reads and writes of a layer's data files, which the guest makes directly.
// The view's operations report the rest. Flush, before each operation, keeps them in order.
//
// Nobody can write into a real inotify descriptor, so the guest's is one end of a SOCK_SEQPACKET
// pair, with one event a message: a read never splits an event.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>

#include "base/fd.h"
#include "fs/node.h"

namespace picket::fs {

class Host;

class Watches {
 public:
  static constexpr size_t kMaxQueues = 128;
  static constexpr size_t kMaxWatches = 262144;      // In all queues together.
  static constexpr size_t kMaxQueuedEvents = 16384;  // In each.

  // The inode number of the guest's end.
  using QueueId = uint64_t;

  explicit Watches(Host& host) : host_(host) {}

  // Readable when Service has work. Made at the first call.
  Result<int> ReadinessFd();
  void Service();

  // Returns the guest's end. The queue ends when the last copy of that is closed.
  Result<OwnedFd> MakeQueue(bool nonblocking);
  bool IsQueue(QueueId id) const { return queues_.contains(id); }
  Result<int> Add(QueueId id, const NodePtr& node, uint32_t mask);
  Result<> Remove(QueueId id, int descriptor);

  bool active() const { return !targets_.empty(); }
  // Delivers what the host has reported so far.
  void Flush() {
    if (active()) ReadHostEvents();
  }

  // What the view's operations did.
  void OnEntry(Node& directory, std::string_view name, uint32_t mask, uint32_t cookie = 0);
  void OnSelf(Node& node, uint32_t mask);
  void OnAttributes(Node& node);
  void OnUnlinked(Node& node);
  void OnMoved(Node& node, Node& from, std::string_view old_name, Node* replaced);

 private:
  struct Queue {
    OwnedFd socket;
    std::map<int, FileKey> watches;
    int next_descriptor = 1;
    std::deque<std::string> backlog;  // What the socket had no room for.
    std::string last_event;
  };

  struct Watch {
    int descriptor = 0;
    uint32_t mask = 0;
  };

  struct Target {
    NodePtr node;
    std::map<QueueId, Watch> watches;
    int host_watch = -1;
  };

  // A watch of the host's inotify: on host files, or on the data directory of `data_of`.
  struct HostWatch {
    std::set<FileKey> targets;
    NodePtr data_of;
  };

  Result<> WatchOnHost(FileKey key, Target& target, uint32_t mask);
  void ReadHostEvents();
  void OnHostEvent(int host_watch, uint32_t mask, uint32_t cookie, std::string_view name);
  // Nothing if the node's own changes need no report from us.
  std::optional<FileKey> KeyToReport(Node& node);
  void Deliver(FileKey key, uint32_t mask, uint32_t cookie, std::string_view name);
  void Push(Queue& queue, int descriptor, uint32_t mask, uint32_t cookie, std::string_view name);
  void EndWatch(QueueId id, FileKey key);
  void EndTarget(FileKey key);

  Host& host_;
  OwnedFd epoll_;
  OwnedFd inotify_;
  std::map<QueueId, Queue> queues_;
  std::map<FileKey, Target> targets_;
  std::map<int, HostWatch> host_watches_;
  size_t watch_count_ = 0;
  uint32_t next_cookie_ = 1U << 31;  // Apart from the host's, which count from 1.
};

}  // namespace picket::fs
