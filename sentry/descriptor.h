#pragma once

#include <sys/stat.h>

#include <memory>

#include "base/fd.h"
#include "fs/host_file.h"
#include "fs/node.h"
#include "sentry/open_files.h"

namespace picket::sentry {

// The sentry's copy of a guest descriptor, for the length of one call. Whatever the guest does to
// its own table meanwhile, this stays the file that was judged.
class Descriptor {
 public:
  Descriptor(fs::Host& host, OwnedFd fd, const struct statx& info, std::shared_ptr<OpenFile> file);
  Descriptor(Descriptor&&) = default;
  ~Descriptor();

  int fd() const { return fd_.get(); }
  // Of the host file, which for a stand-in says nothing of the node.
  const struct statx& host_info() const { return info_; }
  // Null for what the guest made itself: pipes, sockets, memfds and the like.
  OpenFile* file() const { return file_.get(); }
  bool path_only() const;
  // A file of the host that is not known as any node.
  bool is_stray() const;

  // Its node in the view, or else one outside it that belongs to `owner`.
  Result<fs::NodePtr> Node(const fs::Credentials& owner) const;
  // The same, for use after this object has gone.
  Result<fs::NodePtr> LastingNode(const fs::Credentials& owner) const;

 private:
  fs::Host* host_;
  OwnedFd fd_;
  struct statx info_;
  std::shared_ptr<OpenFile> file_;
  fs::HostFilePtr borrower_;
};

}  // namespace picket::sentry
