// Writes the fast lane's memory, and knows nothing of what is true. See wire/fast_lane.h.
//
// The memory is sealed against every writer but this one, so it can be read back with trust. Each
// table has a fixed size, and forgets when it is full.
#pragma once

#include <memory>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "base/fd.h"
#include "fs/host_file.h"
#include "fs/node.h"
#include "wire/fast_lane.h"

namespace picket::sentry {

// What stat and statx say of a node.
Result<wire::lane::Status> StatusOf(fs::Node& node);

// Lives as long as the process.
class Board {
 public:
  using Memory = wire::lane::Memory;

  static Result<Board> Create(const fs::Host& host);

  // For a guest to map.
  Result<OwnedFd> Share() const { return Duplicate(file_.get()); }
  const Memory& memory() const { return *memory_; }

  // Runs `change` so that no reader takes half of it for an answer.
  template <typename Change>
  void Write(Change change) {
    __atomic_store_n(&memory_->sequence, memory_->sequence + 1, __ATOMIC_RELAXED);
    __atomic_thread_fence(__ATOMIC_RELEASE);
    change(*memory_);
    __atomic_store_n(&memory_->sequence, memory_->sequence + 1, __ATOMIC_RELEASE);
  }

  // A file keeps its ticket for as long as its status is the same.
  wire::lane::Ticket Post(wire::lane::Status status, wire::lane::Nanoseconds checked_at);
  void Withdraw(fs::FileKey file);

  // Null unless it is posted.
  const wire::lane::Directory* FindDirectory(uint64_t serial) const;
  void WithdrawDirectory(uint64_t serial);

  // Indexes of names. 0 is none, and is what AddName gives when there is no room.
  uint32_t FindName(uint64_t edition, std::string_view name) const;
  uint32_t AddName(wire::lane::Name entry, std::string_view name, std::string_view target);
  bool Crowded() const { return next_name_ > wire::lane::kNameUnits - kRoomToKeep; }
  // Erases every name, directory and status.
  void Erase();

 private:
  // For the names of one call, a directory that is read ahead among them.
  static constexpr size_t kRoomToKeep = 4096;

  Board(OwnedFd file, Memory* memory) : file_(std::move(file)), memory_(memory) {}

  OwnedFd file_;
  Memory* memory_;
  absl::flat_hash_map<fs::FileKey, wire::lane::Ticket> tickets_;  // Of the statuses that stand.
  wire::lane::Ticket last_ticket_ = 0;
  uint32_t next_name_ = 1;
};

}  // namespace picket::sentry
