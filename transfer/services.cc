#include "transfer/services.h"

#include <netinet/in.h>
#include <sys/inotify.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstring>
#include <map>

#include "base/fd.h"
#include "base/status.h"
#include "base/strings.h"
#include "base/thread.h"
#include "transfer/tree_reader.h"

namespace picket::transfer {
namespace {

using wire::FileEntry;

constexpr uint32_t kWatched = IN_CREATE | IN_MODIFY | IN_DELETE | IN_MOVE | IN_ATTRIB | IN_ONLYDIR;

FileEntry::Event EventOf(uint32_t mask) {
  if ((mask & (IN_CREATE | IN_MOVED_TO)) != 0) return FileEntry::CREATE;
  if ((mask & IN_MODIFY) != 0) return FileEntry::WRITE;
  if ((mask & IN_DELETE) != 0) return FileEntry::REMOVE;
  if ((mask & IN_MOVED_FROM) != 0) return FileEntry::RENAME;
  return (mask & IN_ATTRIB) != 0 ? FileEntry::CHMOD : FileEntry::NONE;
}

class Watcher {
 public:
  Watcher(OwnedFd inotify, std::string top, bool recursive, const Sink& sink)
      : inotify_(std::move(inotify)), top_(std::move(top)), recursive_(recursive), sink_(sink) {}

  // `prefix` is empty or ends in a slash. What a new folder has already was made unwatched.
  absl::Status Add(const std::string& prefix, bool is_new) {
    const WalkOptions options{.depth = recursive_ ? INT_MAX : 0,
                              .content = false,
                              .on_denied = [](const absl::Status&) {}};
    return WalkTree(Cat(top_, "/", prefix), options, [&](const FileEntry& entry, const Source&) {
      const std::string path = prefix + entry.path();
      if (is_new && !entry.path().empty()) TRY_STATUS(Tell(path, FileEntry::CREATE));
      if (!S_ISDIR(entry.mode())) return absl::OkStatus();
      const std::string whole = Cat(top_, "/", path);
      const Result<int> watch = Checked(inotify_add_watch(inotify_.get(), whole.c_str(), kWatched));
      if (watch.ok()) prefixes_[*watch] = entry.path().empty() ? prefix : path + "/";
      return path.empty() || watch.Is(ENOSPC) ? Explain(watch, "cannot watch " + whole).status()
                                              : absl::OkStatus();
    });
  }

  absl::Status Run() {
    const Source events = ReadFrom(inotify_.get(), "events");
    while (true) {
      for (std::string_view piece = TRY_STATUS(events()); !piece.empty();) {
        inotify_event event{};
        std::memcpy(&event, piece.data(), sizeof event);
        const std::string_view name = piece.substr(sizeof event, event.len);
        TRY_STATUS(OnEvent(event, name.substr(0, name.find('\0'))));
        piece.remove_prefix(sizeof event + event.len);
      }
    }
  }

 private:
  absl::Status Tell(const std::string& path, FileEntry::Event event) const {
    FileEntry entry;
    entry.set_path(path);
    entry.set_event(event);
    return WriteEntry(sink_, entry);
  }

  absl::Status OnEvent(const inotify_event& event, std::string_view name) {
    if ((event.mask & IN_Q_OVERFLOW) != 0) return absl::DataLossError("changes came too fast");
    if ((event.mask & IN_IGNORED) != 0) prefixes_.erase(event.wd);
    if (name.empty() || EventOf(event.mask) == FileEntry::NONE) return absl::OkStatus();
    const std::string path = Cat(prefixes_[event.wd], name);
    TRY_STATUS(Tell(path, EventOf(event.mask)));
    if (!recursive_ || (event.mask & IN_ISDIR) == 0 || EventOf(event.mask) != FileEntry::CREATE) {
      return absl::OkStatus();
    }
    const absl::Status added = Add(path + "/", /*is_new=*/true);
    return absl::IsResourceExhausted(added) ? added : absl::OkStatus();  // It may have gone.
  }

  OwnedFd inotify_;
  std::string top_;
  bool recursive_;
  const Sink& sink_;
  std::map<int, std::string> prefixes_;
};

template <typename Address>
Result<OwnedFd> Dial(int family, const Address& address) {
  OwnedFd link = TRY(Own(socket(family, SOCK_STREAM, 0)));
  TRY(Succeeded(connect(link.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address)));
  return link;
}

}  // namespace

absl::Status WatchFolder(const std::string& path, bool recursive, const Sink& sink) {
  Watcher watcher(TRY_STATUS(Explain(Own(inotify_init()), "cannot watch")), path, recursive, sink);
  TRY_STATUS(watcher.Add("", /*is_new=*/false));
  TRY_STATUS(WriteEntry(sink, {}));
  return watcher.Run();
}

absl::Status JoinPort(uint16_t port) {
  const std::string name = Cat("port ", port);
  Result<OwnedFd> dialled =
      Dial(AF_INET, sockaddr_in{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}});
  if (!dialled.ok())
    dialled = Dial(AF_INET6, sockaddr_in6{AF_INET6, htons(port), 0, in6addr_loopback});
  // Never closed: the thread uses it until we exit.
  const int link = TRY_STATUS(Explain(std::move(dialled), "cannot connect to " + name)).Release();
  const Sink output = WriteTo(STDOUT_FILENO, "the output");
  TRY_STATUS(output("!"));
  const auto send_input = [link, name] {
    Copy(ReadFrom(STDIN_FILENO, "the input"), WriteTo(link, name)).IgnoreError();
    shutdown(link, SHUT_WR);
  };
  TRY_STATUS(Explain(StartThread(send_input), "cannot start a thread"));
  return Copy(ReadFrom(link, name), output);
}

}  // namespace picket::transfer
