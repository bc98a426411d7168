// A process that only has memory and descriptors, for handlers to act on.
#pragma once

#include <cstdint>
#include <string_view>

#include "base/fd.h"
#include "platform/call.h"

namespace picket::fuzz {

// There can be only one. A failure here throws.
class IdleGuest {
 public:
  static constexpr size_t kPages = 6;
  // The same in every run, so that an input can point into another page. A hole follows each.
  static constexpr uint64_t AddressOfPage(size_t page) { return 0x10000000 + page * 0x10000; }

  IdleGuest();

  platform::Tid tid() const { return tid_; }
  // Fills a page with zeros, and `bytes` at its start or end. Returns their address.
  static uint64_t Store(size_t page, std::string_view bytes, bool at_end);
  // It gets the lowest free number.
  void Give(int fd);
  void CloseAll();

 private:
  OwnedFd channel_;
  platform::Tid tid_{};
};

}  // namespace picket::fuzz
