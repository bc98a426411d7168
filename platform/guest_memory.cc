#include "platform/guest_memory.h"

#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "platform/abi.h"

namespace picket::platform {
namespace {

iovec Remote(uint64_t address, size_t size) { return {reinterpret_cast<void*>(address), size}; }

}  // namespace

size_t GuestMemory::ReadSome(uint64_t address, std::span<std::byte> into) const {
  const iovec local{into.data(), into.size()};
  const iovec remote = Remote(address, into.size());
  return std::max<ssize_t>(process_vm_readv(HostPid(tid_), &local, 1, &remote, 1, 0), 0);
}

size_t GuestMemory::WriteSome(uint64_t address, std::span<const std::byte> from) const {
  const iovec local{const_cast<std::byte*>(from.data()), from.size()};
  const iovec remote = Remote(address, from.size());
  return std::max<ssize_t>(process_vm_writev(HostPid(tid_), &local, 1, &remote, 1, 0), 0);
}

Result<> GuestMemory::ReadExact(uint64_t address, std::span<std::byte> into) const {
  if (!into.empty() && ReadSome(address, into) != into.size()) return Errno{EFAULT};
  return Ok{};
}

Result<> GuestMemory::WriteExact(uint64_t address, std::span<const std::byte> from) const {
  if (!from.empty() && WriteSome(address, from) != from.size()) return Errno{EFAULT};
  return Ok{};
}

Result<std::string> GuestMemory::ReadBytes(uint64_t address, size_t size) const {
  std::string bytes(size, '\0');
  TRY(ReadExact(address, std::as_writable_bytes(std::span(bytes))));
  return bytes;
}

Result<> GuestMemory::WriteBytes(uint64_t address, std::string_view bytes) const {
  return WriteExact(address, std::as_bytes(std::span(bytes)));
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
