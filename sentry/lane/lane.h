// The fast lane's side in the sentry: which programs get it, and what each is told of itself.
// It belongs to the kernel's lock. See wire/fast_lane.h.
#pragma once

#include <memory>
#include <vector>

#include "sentry/lane/board.h"
#include "sentry/lane/publisher.h"
#include "sentry/task.h"

namespace picket::sentry {

// Lives as long as the process.
class FastLane {
 public:
  static Result<std::unique_ptr<FastLane>> Create(fs::View& view, const OpenFiles& files);

  Publisher& publisher() { return publisher_; }

  // Publishes the sites of a file that is open as `fd`, if it is a C library.
  void OfferLibrary(const OpenFile& file, int fd);
  // The same for an ELF interpreter. Returns the lane's memory, if a program can enter it that way.
  Result<OwnedFd> OfferLinker(const OpenFile& file, int fd);

  // Fills in the plan that the task's loader is about to get at `address`.
  void Begin(Task& task, platform::loader::Plan& plan, GuestPtr<platform::loader::Plan> address);
  void OnClone(Task& parent, Task& child);
  // Follows a change of who uses the space, or of their directories or identities.
  void Update(AddressSpace& space);

 private:
  struct Library {
    fs::Stamp stamp;
    bool has_sites = false;
  };

  FastLane(Board board, fs::View& view, const OpenFiles& files)
      : board_(std::move(board)), publisher_(board_, view, files) {}

  bool PublishSites(const OpenFile& file, int fd, bool is_linker);
  wire::lane::Context ContextOf(AddressSpace& space);

  Board board_;
  Publisher publisher_;
  std::array<Library, std::tuple_size_v<decltype(wire::lane::Memory::libraries)>> libraries_;
  size_t next_library_ = 0;
};

}  // namespace picket::sentry
