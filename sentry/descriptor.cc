#include "sentry/descriptor.h"

#include <fcntl.h>
#include <unistd.h>

namespace picket::sentry {
namespace {

bool IsMemoryFile(const struct statx& info) {
  static const uint64_t kDevice = [] {
    const Result<OwnedFd> sample = MemoryFile("");
    const Result<struct statx> own = sample.ok() ? fs::StatAt(sample->get()) : sample.error();
    return own.ok() ? fs::FileId::Of(*own).device : 0;
  }();
  return fs::FileId::Of(info).device == kDevice;
}

// A file in no file system of the view.
class AnonymousNode final : public fs::Node {
 public:
  AnonymousNode(fs::Host& host, OwnedFd handle, const struct statx& info,
                const fs::Credentials& owner)
      : Node(info.stx_mode),
        host_(host),
        handle_(std::move(handle)),
        attributes_(fs::Attributes::Of(info)),
        memory_(IsMemoryFile(info)) {
    attributes_.uid = owner.uid;
    attributes_.gid = owner.gid;
  }

  std::string DisplayPath() const override {
    const Result<std::string> name = ReadLinkAt(AT_FDCWD, fs::Host::PathOf(handle_.get()));
    return name.ok() && (memory_ || !name->starts_with('/')) ? *name : "(unreachable)";
  }

  Result<fs::Attributes> Stat() override { return attributes_; }

  Result<struct statfs> StatFs() override {
    struct statfs info {};
    TRY(Succeeded(fstatfs(handle_.get(), &info)));
    return info;
  }

  Result<OwnedFd> Open(int flags) override {
    if (!memory_ && !DisplayPath().starts_with("pipe:")) return Errno{ENXIO};
    return host_.Reopen(handle_.get(), flags);
  }

  Result<> Truncate(int64_t size) override {
    return Succeeded(ftruncate(TRY(Open(O_WRONLY)).get(), size));
  }

  Result<> Change(const fs::AttributeChange& change) override {
    const std::string name = DisplayPath();
    if (!(memory_ || name.starts_with("pipe:") || name.starts_with("socket:")) ||
        change.uid.value_or(attributes_.uid) != attributes_.uid ||
        change.gid.value_or(attributes_.gid) != attributes_.gid) {
      return Errno{EPERM};
    }
    const std::string path = fs::Host::PathOf(handle_.get());
    if (change.mode) TRY(Succeeded(fchmodat(AT_FDCWD, path.c_str(), *change.mode & 01777, 0)));
    const std::array times = {change.accessed, change.modified};
    return Succeeded(utimensat(AT_FDCWD, path.c_str(), times.data(), 0));
  }

 private:
  fs::Host& host_;
  OwnedFd handle_;
  fs::Attributes attributes_;
  bool memory_;
};

}  // namespace

Descriptor::Descriptor(fs::Host& host, OwnedFd fd, const struct statx& info,
                       std::shared_ptr<OpenFile> file)
    : host_(&host), fd_(std::move(fd)), info_(info), file_(std::move(file)) {
  if (!file_ || !file_->stand_in.empty()) return;
  // An open file may have no name any more, so its node reaches it through our copy.
  if (fs::HostFile* backing = file_->node->Backing()) {
    borrower_ = backing->shared_from_this();
    borrower_->Lend(fd_.get(), info_);
  }
}

Descriptor::~Descriptor() {
  if (borrower_) borrower_->EndLoan();
}

bool Descriptor::path_only() const {
  return file_ && !file_->stand_in.empty() && (fcntl(fd_.get(), F_GETFL) & O_PATH) != 0;
}

bool Descriptor::is_stray() const {
  const mode_t type = info_.stx_mode & S_IFMT;
  return !file_ && (type == S_IFREG || type == S_IFCHR) && !IsMemoryFile(info_);
}

Result<fs::NodePtr> Descriptor::Node(const fs::Credentials& owner) const {
  if (file_) return file_->node;
  return fs::NodePtr(
      std::make_shared<AnonymousNode>(*host_, TRY(Duplicate(fd_.get())), info_, owner));
}

Result<fs::NodePtr> Descriptor::LastingNode(const fs::Credentials& owner) const {
  if (borrower_ && (file_->node->removed() || !borrower_->StillNamed())) TRY(file_->node->Pin());
  return Node(owner);
}

}  // namespace picket::sentry
