#include "fs/watches.h"

#include <linux/sockios.h>
#include <sys/epoll.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <span>

#include "base/message.h"
#include "fs/host_file.h"

namespace picket::fs {
namespace {

constexpr uint32_t kDataEvents = IN_ACCESS | IN_MODIFY | IN_OPEN | IN_CLOSE;
constexpr uint64_t kInotifyToken = 0;  // In the epoll set; the others are queue ids.

std::string Encode(int descriptor, uint32_t mask, uint32_t cookie, std::string_view name) {
  constexpr size_t kUnit = sizeof(inotify_event);
  const auto length = static_cast<uint32_t>(name.empty() ? 0 : (name.size() / kUnit + 1) * kUnit);
  const std::array<uint32_t, 4> header = {static_cast<uint32_t>(descriptor), mask, cookie, length};
  std::string event(reinterpret_cast<const char*>(header.data()), sizeof header);
  event.append(name).resize(kUnit + length);
  return event;
}

bool HasUnread(int socket) {
  int bytes = 0;
  return ioctl(socket, SIOCOUTQ, &bytes) == 0 && bytes > 0;
}

void SendBacklog(int socket, std::deque<std::string>& backlog) {
  while (!backlog.empty() && SendMessage(socket, backlog.front(), -1, MSG_DONTWAIT).ok()) {
    backlog.pop_front();
  }
}

Result<int> AddHostWatch(int inotify, HostFile& file, uint32_t mask) {
  return file.WithHandle([&](int handle) {
    return Checked(inotify_add_watch(inotify, Host::PathOf(handle).c_str(), mask | IN_MASK_ADD));
  });
}

uint32_t DirectoryBit(const Node& node) { return node.is_directory() ? IN_ISDIR : 0; }

}  // namespace

Result<int> Watches::ReadinessFd() {
  if (!epoll_.valid()) epoll_ = TRY(Own(epoll_create1(EPOLL_CLOEXEC)));
  return epoll_.get();
}

void Watches::Service() {
  std::array<epoll_event, kMaxQueues + 1> events{};  // All, so that no closed queue still counts.
  const int count = epoll_wait(epoll_.get(), events.data(), events.size(), 0);
  for (const epoll_event& event : std::span(events).first(std::max(count, 0))) {
    const QueueId id = event.data.u64;
    if (id == kInotifyToken) {
      ReadHostEvents();
      host_.CloseHandles();  // The host may be removing a watched directory.
    }
    const auto found = queues_.find(id);
    if (found == queues_.end()) continue;
    Queue& queue = found->second;
    if ((event.events & EPOLLHUP) == 0) {
      SendBacklog(queue.socket.get(), queue.backlog);
      continue;
    }
    while (!queue.watches.empty()) EndWatch(id, queue.watches.begin()->second);
    queues_.erase(found);
  }
}

Result<OwnedFd> Watches::MakeQueue(bool nonblocking) {
  const int epoll = TRY(ReadinessFd());
  if (!inotify_.valid()) {  // Not before now: the host allows each user only a few.
    OwnedFd inotify = TRY(Own(inotify_init1(IN_CLOEXEC | IN_NONBLOCK)));
    epoll_event event{.events = EPOLLIN, .data = {.u64 = kInotifyToken}};
    TRY(Succeeded(epoll_ctl(epoll, EPOLL_CTL_ADD, inotify.get(), &event)));
    inotify_ = std::move(inotify);
  }
  if (queues_.size() >= kMaxQueues) Service();
  if (queues_.size() >= kMaxQueues) return Errno{EMFILE};

  SocketPair pair = TRY(MakeMessagePair());
  TRY(Succeeded(shutdown(pair.ours.get(), SHUT_RD)));
  const int on = nonblocking ? 1 : 0;
  TRY(Succeeded(ioctl(pair.theirs.get(), FIONBIO, &on)));
  const QueueId id = TRY(StatAt(pair.theirs.get())).stx_ino;
  epoll_event event{.events = EPOLLOUT | EPOLLET, .data = {.u64 = id}};
  TRY(Succeeded(epoll_ctl(epoll, EPOLL_CTL_ADD, pair.ours.get(), &event)));
  queues_[id].socket = std::move(pair.ours);
  return std::move(pair.theirs);
}

Result<> Watches::WatchOnHost(FileKey key, Target& target, uint32_t mask) {
  Node& node = *target.node;
  HostFile* data = node.DataDirectory();
  if (data != nullptr && (mask & kDataEvents) != 0) {
    const int watch = TRY(AddHostWatch(inotify_.get(), *data, mask & kDataEvents));
    host_watches_[watch].data_of = node.mount().root;
  }
  if (HostFile* source = node.EventSource()) {
    const int watch =
        TRY(AddHostWatch(inotify_.get(), *source, (mask & IN_ALL_EVENTS) | IN_DELETE_SELF));
    source->CloseHandle();
    if (target.host_watch < 0) target.host_watch = watch;
    if (target.host_watch == watch) host_watches_[watch].targets.insert(key);
  }
  return Ok{};
}

Result<int> Watches::Add(QueueId id, const NodePtr& node, uint32_t mask) {
  if (inotify_.valid()) ReadHostEvents();  // Earlier events are not this watch's.
  Queue& queue = queues_.at(id);
  const FileKey key = TRY(node->StatRecent()).key();
  Target& target = targets_.try_emplace(key, Target{node}).first->second;
  const bool exists = target.watches.contains(id);
  if (exists && (mask & IN_MASK_CREATE) != 0) return Errno{EEXIST};
  const Result<> watching =
      exists || watch_count_ < kMaxWatches ? WatchOnHost(key, target, mask) : Errno{ENOSPC};
  if (!watching.ok() && target.watches.empty()) targets_.erase(key);
  TRY(watching);

  Watch& watch = target.watches[id];
  if (!exists) {
    watch.descriptor = queue.next_descriptor++;
    queue.watches[watch.descriptor] = key;
    ++watch_count_;
  }
  watch.mask = mask | ((mask & IN_MASK_ADD) != 0 ? watch.mask : 0);
  return watch.descriptor;
}

Result<> Watches::Remove(QueueId id, int descriptor) {
  Flush();
  const Queue& queue = queues_.at(id);
  const auto found = queue.watches.find(descriptor);
  if (found == queue.watches.end()) return Errno{EINVAL};
  EndWatch(id, found->second);
  return Ok{};
}

void Watches::EndWatch(QueueId id, FileKey key) {
  Target& target = targets_.at(key);
  Queue& queue = queues_.at(id);
  const int descriptor = target.watches.extract(id).mapped().descriptor;
  queue.watches.erase(descriptor);
  --watch_count_;
  Push(queue, descriptor, IN_IGNORED, 0, "");
  if (!target.watches.empty()) return;

  if (const auto host = host_watches_.find(target.host_watch); host != host_watches_.end()) {
    host->second.targets.erase(key);
    if (host->second.targets.empty()) {
      inotify_rm_watch(inotify_.get(), host->first);
      host_watches_.erase(host);
    }
  }
  targets_.erase(key);
}

void Watches::EndTarget(FileKey key) {
  while (targets_.contains(key)) EndWatch(targets_.at(key).watches.begin()->first, key);
}

void Watches::ReadHostEvents() {
  alignas(inotify_event) std::array<char, 16384> buffer;
  // Bounded, since the guest's direct writes can raise events as fast as we read them.
  for (int round = 0; round < 64; ++round) {
    const ssize_t size = read(inotify_.get(), buffer.data(), buffer.size());
    if (size <= 0) return;
    host_.Forget();  // The guest will look at once.
    if (host_.on_change_reported) host_.on_change_reported();
    for (size_t offset = 0; offset < static_cast<size_t>(size);) {
      const auto* event = reinterpret_cast<const inotify_event*>(&buffer[offset]);
      offset += sizeof *event + event->len;
      OnHostEvent(event->wd, event->mask, event->cookie, event->len > 0 ? event->name : "");
    }
  }
}

void Watches::OnHostEvent(int host_watch, uint32_t mask, uint32_t cookie, std::string_view name) {
  if ((mask & IN_Q_OVERFLOW) != 0) {
    for (auto& [id, queue] : queues_) Push(queue, -1, IN_Q_OVERFLOW, 0, "");
  }
  const auto found = host_watches_.find(host_watch);
  if (found == host_watches_.end()) return;
  const HostWatch watch = found->second;  // Delivering can end it.
  if (const auto names = watch.data_of ? watch.data_of->NamesOfDataFile(name) : std::nullopt) {
    for (const auto& [directory, entry] : names->entries) Deliver(directory, mask, 0, entry);
    Deliver(names->file, mask, 0, "");
  }
  for (const FileKey& key : watch.targets) {
    const auto target = targets_.find(key);
    if (target == targets_.end() || !target->second.node->ShowsEvent(name)) continue;
    if ((mask & IN_IGNORED) != 0) {
      EndTarget(key);
    } else {
      Deliver(key, mask, cookie, name);
    }
  }
}

void Watches::Deliver(FileKey key, uint32_t mask, uint32_t cookie, std::string_view name) {
  const auto target = targets_.find(key);
  if (target == targets_.end()) return;
  for (const auto& [id, watch] : std::map(target->second.watches)) {
    if ((watch.mask & mask & IN_ALL_EVENTS) == 0) continue;
    Push(queues_.at(id), watch.descriptor, mask, cookie, name);
    if ((watch.mask & IN_ONESHOT) != 0) EndWatch(id, key);
  }
}

void Watches::Push(Queue& queue, int descriptor, uint32_t mask, uint32_t cookie,
                   std::string_view name) {
  const std::string event = queue.backlog.size() < kMaxQueuedEvents
                                ? Encode(descriptor, mask, cookie, name)
                                : Encode(-1, IN_Q_OVERFLOW, 0, "");
  // Linux merges an event with an equal one that is still unread.
  if (event == queue.last_event && (!queue.backlog.empty() || HasUnread(queue.socket.get())))
    return;
  if (queue.backlog.size() > kMaxQueuedEvents) return;
  queue.backlog.push_back(event);
  queue.last_event = event;
  SendBacklog(queue.socket.get(), queue.backlog);
}

std::optional<FileKey> Watches::KeyToReport(Node& node) {
  if (targets_.empty()) return std::nullopt;
  if (node.HostReportsChanges()) {
    ReadHostEvents();
    return std::nullopt;
  }
  const Result<Attributes> attributes = node.StatRecent();
  return attributes.ok() ? std::optional(attributes->key()) : std::nullopt;
}

void Watches::OnEntry(Node& directory, std::string_view name, uint32_t mask, uint32_t cookie) {
  if (const auto key = KeyToReport(directory)) Deliver(*key, mask, cookie, name);
}

void Watches::OnSelf(Node& node, uint32_t mask) { OnEntry(node, "", mask); }

void Watches::OnAttributes(Node& node) {
  const uint32_t mask = IN_ATTRIB | DirectoryBit(node);
  if (node.parent() && !node.is_mount_root() && !node.removed()) {
    OnEntry(*node.parent(), node.name(), mask);
  }
  OnSelf(node, mask);
}

void Watches::OnUnlinked(Node& node) {
  const auto key = KeyToReport(node);
  if (!key) return;
  if (!node.is_directory()) Deliver(*key, IN_ATTRIB, 0, "");
  if (const Result<Attributes> left = node.StatRecent(); left.ok() && left->links == 0) {
    Deliver(*key, IN_DELETE_SELF, 0, "");
    EndTarget(*key);
  }
}

void Watches::OnMoved(Node& node, Node& from, std::string_view old_name, Node* replaced) {
  const uint32_t cookie = next_cookie_++ | 1U << 31;
  OnEntry(from, old_name, IN_MOVED_FROM | DirectoryBit(node), cookie);
  OnEntry(*node.parent(), node.name(), IN_MOVED_TO | DirectoryBit(node), cookie);
  if (replaced != nullptr) OnUnlinked(*replaced);
  OnSelf(node, IN_MOVE_SELF);
}

}  // namespace picket::fs
