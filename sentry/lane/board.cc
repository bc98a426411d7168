#include "sentry/lane/board.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

namespace picket::sentry {
namespace {

using wire::lane::Name;
using wire::lane::Status;
using wire::lane::Ticket;

timespec ToTimespec(fs::Time time) { return {time.seconds, time.nanoseconds}; }

fs::FileKey KeyOf(const Status& status) { return {status.file.st_dev, status.file.st_ino}; }

bool Same(const Status& one, const Status& other) {
  return std::memcmp(&one.file, &other.file, sizeof one.file) == 0 &&
         one.born_seconds == other.born_seconds && one.born_nanoseconds == other.born_nanoseconds &&
         one.mount_id == other.mount_id && one.mount_root == other.mount_root;
}

}  // namespace

Result<Status> StatusOf(fs::Node& node) {
  const fs::Attributes file = TRY(node.Stat());
  Status status{.born_seconds = file.born.seconds,
                .born_nanoseconds = file.born.nanoseconds,
                .mount_id = node.mount().id,
                .mount_root = node.is_mount_root() && !node.mount().hidden ? 1U : 0U};
  struct stat& info = status.file;
  info.st_dev = file.device;
  info.st_ino = file.inode;
  info.st_nlink = file.links;
  info.st_mode = file.mode;
  info.st_uid = file.uid;
  info.st_gid = file.gid;
  info.st_rdev = file.special_device;
  info.st_size = static_cast<off_t>(file.size);
  info.st_blksize = file.block_size;
  info.st_blocks = static_cast<blkcnt_t>(file.blocks);
  info.st_atim = ToTimespec(file.accessed);
  info.st_mtim = ToTimespec(file.modified);
  info.st_ctim = ToTimespec(file.changed);
  return status;
}

Result<Board> Board::Create(const fs::Host& host) {
  const OwnedFd file = TRY(Own(memfd_create("picket", MFD_CLOEXEC | MFD_ALLOW_SEALING)));
  TRY(Succeeded(ftruncate(file.get(), sizeof(Memory))));
  void* memory = mmap(nullptr, sizeof(Memory), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (memory == MAP_FAILED) return LastErrno();
  TRY(Succeeded(fcntl(file.get(), F_ADD_SEALS,
                      F_SEAL_FUTURE_WRITE | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)));
  return Board(TRY(host.Reopen(file.get(), O_RDONLY)), static_cast<Memory*>(memory));
}

Ticket Board::Post(Status status, wire::lane::Nanoseconds checked_at) {
  if (const auto known = tickets_.find(KeyOf(status)); known != tickets_.end()) {
    Status& slot = memory_->statuses[known->second % wire::lane::kStatuses];
    if (Same(slot, status)) {
      Write([&](Memory&) { slot.checked_at = checked_at; });
      return slot.ticket;
    }
    Withdraw(KeyOf(status));
  }
  status.ticket = ++last_ticket_;
  status.checked_at = checked_at;
  Status& slot = memory_->statuses[status.ticket % wire::lane::kStatuses];
  if (status.ticket > wire::lane::kStatuses && slot.ticket != 0) tickets_.erase(KeyOf(slot));
  Write([&](Memory&) { slot = status; });
  return tickets_[KeyOf(status)] = status.ticket;
}

void Board::Withdraw(fs::FileKey file) {
  const auto known = tickets_.extract(file);
  if (!known) return;
  Write(
      [&](Memory& memory) { memory.statuses[known.mapped() % wire::lane::kStatuses].ticket = 0; });
}

const wire::lane::Directory* Board::FindDirectory(uint64_t serial) const {
  const wire::lane::Directory& slot = memory_->directories[serial % wire::lane::kDirectories];
  return slot.serial == serial ? &slot : nullptr;
}

void Board::WithdrawDirectory(uint64_t serial) {
  if (FindDirectory(serial) == nullptr) return;
  Write([&](Memory& memory) { memory.directories[serial % wire::lane::kDirectories].serial = 0; });
}

uint32_t Board::FindName(uint64_t edition, std::string_view name) const {
  bool sure = false;
  return wire::lane::FindName(*memory_, edition, name, sure);
}

uint32_t Board::AddName(Name entry, std::string_view name, std::string_view target) {
  const uint32_t at = next_name_;
  const size_t units = 1 + (name.size() + target.size() + sizeof(Name) - 1) / sizeof(Name);
  if (at + units > wire::lane::kNameUnits) return 0;
  next_name_ += units;
  uint32_t& bucket = memory_->buckets[wire::lane::BucketOf(entry.edition, name)];
  entry.next = bucket;
  entry.name_size = name.size();
  entry.target_size = target.size();
  memory_->names[at] = entry;
  char* text = reinterpret_cast<char*>(&memory_->names[at + 1]);
  std::ranges::copy(target, std::ranges::copy(name, text).out);
  Write([&](Memory&) { bucket = at; });
  return at;
}

void Board::Erase() {
  Write([&](Memory& memory) {
    memory.opened = {};
    memory.directories = {};
    memory.buckets = {};
    std::fill_n(memory.statuses.begin(), std::min(last_ticket_ + 1, wire::lane::kStatuses),
                Status{});
    std::fill_n(memory.names.begin(), next_name_, Name{});
  });
  tickets_.clear();
  next_name_ = 1;
}

}  // namespace picket::sentry
