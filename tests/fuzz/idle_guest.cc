#include "tests/fuzz/idle_guest.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "base/message.h"
#include "platform/abi.h"
#include "tests/support/must.h"

namespace picket::fuzz {
namespace {

using platform::kPageSize;
using test::Must;

// Beyond the numbers that an input can give as an argument.
constexpr int kGuestChannel = 200;

char* PageAt(size_t page) { return reinterpret_cast<char*>(IdleGuest::AddressOfPage(page)); }

[[noreturn]] void KeepDescriptors(int channel) {
  dup2(channel, kGuestChannel);
  close_range(0, kGuestChannel - 1, 0);
  close_range(kGuestChannel + 1, ~0U, 0);
  while (true) {
    Result<Message> message = ReceiveMessage(kGuestChannel, 1);
    if (!message.ok()) _exit(0);
    if (message->fd.Release() < 0) close_range(0, kGuestChannel - 1, 0);
    SendMessage(kGuestChannel, "!").IgnoreError();
  }
}

}  // namespace

IdleGuest::IdleGuest() {
  for (size_t page = 0; page < kPages; ++page) {
    const int flags = MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE;
    if (mmap(PageAt(page), kPageSize, PROT_READ | PROT_WRITE, flags, -1, 0) == MAP_FAILED) {
      Must<Ok>(LastErrno(), "mmap");
    }
  }
  SocketPair pair = Must(MakeMessagePair());
  const pid_t child = Must(Checked(fork()));
  if (child == 0) KeepDescriptors(pair.theirs.get());
  channel_ = std::move(pair.ours);
  tid_ = platform::Tid{child};
  CloseAll();
}

uint64_t IdleGuest::Store(size_t page, std::string_view bytes, bool at_end) {
  bytes = bytes.substr(0, kPageSize);
  const size_t offset = at_end ? kPageSize - bytes.size() : 0;
  std::memset(PageAt(page), 0, kPageSize);
  bytes.copy(PageAt(page) + offset, bytes.size());
  return AddressOfPage(page) + offset;
}

void IdleGuest::Give(int fd) {
  Must(SendMessage(channel_.get(), "?", fd));
  // libFuzzer's timer interrupts calls.
  Result<Message> done = Errno{EINTR};
  while (done.Is(EINTR)) done = ReceiveMessage(channel_.get(), 1);
  Must(std::move(done));
}

void IdleGuest::CloseAll() { Give(-1); }

}  // namespace picket::fuzz
