#include "fs/node.h"

#include "fs/host_file.h"

namespace picket::fs {
namespace {

// The directory whose path was made last. The next path is mostly in it or just beneath it, and a
// walk to the root for each would make the work on a deep tree quadratic.
struct Landmark {
  const Node* directory = nullptr;
  std::string path;
};

Landmark& TheLandmark() {
  static auto* const kLandmark = new Landmark();
  return *kLandmark;
}

constexpr size_t kMaxRemovedDirectories = 65536;
size_t removed_directories = 0;

}  // namespace

bool Node::TooManyRemovedDirectories() { return removed_directories >= kMaxRemovedDirectories; }

void Node::SetRemoved(bool removed) {
  if (std::exchange(removed_, removed) == removed || !is_directory()) return;
  removed ? ++removed_directories : --removed_directories;
}

Node::~Node() {
  if (removed_ && is_directory()) --removed_directories;
  if (TheLandmark().directory == this) TheLandmark() = {};
  // Frees the ancestors that only we hold without recursion, since the guest chooses the depth.
  const auto leave_parent = [](Node& node) {
    if (node.parent_ && !node.removed_) node.parent_->children_.erase(node.name_);
    return std::move(node.parent_);
  };
  for (NodePtr up = leave_parent(*this); up.use_count() == 1;) up = leave_parent(*up);
}

const Mount& Node::mount() const {
  static const Mount* const kNowhere = new Mount();
  return mount_ != nullptr ? *mount_ : *kNowhere;
}

uint64_t Node::Serial() {
  static uint64_t last = 0;
  if (serial_ == 0) serial_ = ++last;
  return serial_;
}

std::string Node::PathFrom(const Node* top) const {
  Landmark& landmark = TheLandmark();
  const Node* const stop = top != nullptr ? top : landmark.directory;
  std::vector<const Node*> chain;
  const Node* at = this;
  for (; at != stop && at->parent_; at = at->parent_.get()) chain.push_back(at);
  std::string path = top == nullptr && at == stop ? landmark.path : "";
  for (; !chain.empty(); chain.pop_back()) {
    if (top == nullptr && chain.size() == 1) landmark = {parent_.get(), path};
    path.append("/").append(chain.back()->name_);
  }
  return path;
}

void Node::Place(NodePtr parent, std::string name) {
  // Only one that has had a place can be the landmark or lie above it, or a mount's root.
  if (parent_ || is_mount_root()) TheLandmark() = {};
  parent_ = std::move(parent);
  name_ = std::move(name);
}

std::string Node::DisplayPath() const {
  if (!parent_) return "/";
  return PathFrom(nullptr) + (removed_ ? " (deleted)" : "");
}

Result<NodePtr> Node::Lookup(std::string_view) { return Errno{ENOTDIR}; }
Result<std::vector<DirectoryEntry>> Node::List() { return Errno{ENOTDIR}; }
Result<OwnedFd> Node::Open(int) { return Errno{ENXIO}; }
Result<> Node::Truncate(int64_t) { return Errno{EINVAL}; }
Result<> Node::Rewind(int) { return Ok{}; }
Result<bool> Node::PrepareToLock(const FileId&) { return true; }

Result<> Node::Pin() {
  HostFile* backing = Backing();
  return backing != nullptr ? backing->Pin() : Ok{};
}

Result<OpenNode> Node::Create(const std::string&, const NewFile&) { return Errno{EACCES}; }
Result<> Node::Link(const std::string&, Node&) { return Errno{EPERM}; }
Result<> Node::Remove(Node&) { return Errno{EPERM}; }
Result<> Node::Rename(Node&, Node&, const std::string&, Node*, bool) { return Errno{EPERM}; }
Result<> Node::Change(const AttributeChange&) { return Errno{EPERM}; }

Result<std::string> Node::GetXattr(const std::string&) { return Errno{EOPNOTSUPP}; }
Result<> Node::SetXattr(const std::string&, const std::optional<std::string>&) {
  return Errno{EOPNOTSUPP};
}

bool Node::ShowsEvent(std::string_view) { return true; }
std::optional<DataFileNames> Node::NamesOfDataFile(std::string_view) { return std::nullopt; }

}  // namespace picket::fs
