// Reading and writing a guest's memory. Another guest thread can change it at any moment, so copy
// once and use only the copy.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>

#include "base/result.h"
#include "platform/call.h"

namespace picket::platform {

// An address in the guest. It cannot be dereferenced.
template <typename T>
struct GuestPtr {
  uint64_t address = 0;

  bool null() const { return address == 0; }
};

// Every failure, a dead guest's too, is EFAULT.
class GuestMemory {
 public:
  explicit GuestMemory(Tid tid) : tid_(tid) {}

  Result<> ReadExact(uint64_t address, std::span<std::byte> into) const;
  Result<> WriteExact(uint64_t address, std::span<const std::byte> from) const;
  // These stop at the first bad page, and return how much came before it.
  size_t ReadSome(uint64_t address, std::span<std::byte> into) const;
  size_t WriteSome(uint64_t address, std::span<const std::byte> from) const;
  Result<std::string> ReadBytes(uint64_t address, size_t size) const;
  Result<> WriteBytes(uint64_t address, std::string_view bytes) const;
  // Reads to the end of the page, or less if `into` is smaller.
  Result<size_t> ReadInPage(uint64_t address, std::span<std::byte> into) const;
  // The bytes before the terminator. ENAMETOOLONG if it is not among the first `limit`.
  Result<std::string> ReadString(uint64_t address, size_t limit) const;

  template <typename T>
  requires std::is_trivially_copyable_v<T> Result<std::remove_const_t<T>> Read(GuestPtr<T> source)
  const {
    std::remove_const_t<T> copy{};
    TRY(ReadExact(source.address, std::as_writable_bytes(std::span(&copy, 1))));
    return copy;
  }

  template <typename T>
  requires std::is_trivially_copyable_v<T> Result<> Write(GuestPtr<T> target,
                                                          const std::type_identity_t<T>& value)
  const { return WriteExact(target.address, std::as_bytes(std::span(&value, 1))); }

 private:
  Tid tid_;
};

}  // namespace picket::platform
