#include "platform/guest_memory.h"

#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "platform/abi.h"

namespace picket::platform {
namespace {

iovec Remote(uint64_t address, size_t size) { return {reinterpret_cast<void*>(address), size}; }

Result<> Whole(ssize_t copied, size_t wanted) {
  if (copied != static_cast<ssize_t>(wanted)) return Errno{EFAULT};
  return Ok{};
}

}  // namespace

Result<> GuestMemory::ReadExact(uint64_t address, std::span<std::byte> into) const {
  const iovec local{into.data(), into.size()};
  const iovec remote = Remote(address, into.size());
  return Whole(process_vm_readv(HostPid(tid_), &local, 1, &remote, 1, 0), into.size());
}

Result<> GuestMemory::WriteExact(uint64_t address, std::span<const std::byte> from) const {
  const iovec local{const_cast<std::byte*>(from.data()), from.size()};
  const iovec remote = Remote(address, from.size());
  return Whole(process_vm_writev(HostPid(tid_), &local, 1, &remote, 1, 0), from.size());
}

Result<size_t> GuestMemory::ReadInPage(uint64_t address, std::span<std::byte> into) const {
  const size_t size = std::min<size_t>(into.size(), kPageSize - address % kPageSize);
  TRY(ReadExact(address, into.first(size)));
  return size;
}

Result<std::string> GuestMemory::ReadString(uint64_t address, size_t limit) const {
  std::string text;
  std::array<char, 512> buffer;
  while (text.size() < limit) {
    const auto room = std::span(buffer).first(std::min(buffer.size(), limit - text.size()));
    const size_t size = TRY(ReadInPage(address + text.size(), std::as_writable_bytes(room)));
    const std::string_view piece(buffer.data(), size);
    const size_t end = piece.find('\0');
    text += piece.substr(0, end);
    if (end != std::string_view::npos) return text;
  }
  return Errno{ENAMETOOLONG};
}

}  // namespace picket::platform
