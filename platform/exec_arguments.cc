#include "platform/exec_arguments.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#include <span>

#include "platform/guest_memory.h"
#include "platform/loader/protocol.h"
#include "platform/stopped_thread.h"

namespace picket::platform {
namespace {

// The pointers, then the prefix's strings, as they must read at `address`.
std::string Layout(const ExecLoader& exec, uint64_t address) {
  std::vector<uint64_t> pointers;
  std::string strings;
  const size_t pointers_size = (exec.prefix.size() + exec.arguments.size() + 1) * sizeof(uint64_t);
  for (const std::string& argument : exec.prefix) {
    pointers.push_back(address + pointers_size + strings.size());
    strings.append(argument).push_back('\0');
  }
  pointers.insert(pointers.end(), exec.arguments.begin(), exec.arguments.end());
  pointers.push_back(0);
  return std::string(reinterpret_cast<const char*>(pointers.data()), pointers_size) + strings;
}

}  // namespace

ExecArguments::ExecArguments() {
  for (size_t slot = loader::kSlotCount - 1; slot > 0; --slot) free_slots_.push_back(slot);
}

Result<ExecArguments::Prepared> ExecArguments::Prepare(StoppedThread& thread, uint64_t loader,
                                                       const ExecLoader& exec) {
  Prepared prepared{
      {SYS_execve, {loader + loader::kPathOffset, exec.original_arguments, exec.environment}}};
  if (exec.prefix.empty()) return prepared;

  const size_t size = Layout(exec, 0).size();
  uint64_t& address = prepared.call.args[1];
  if (size <= loader::kSlotSize && !free_slots_.empty()) {
    const size_t slot = free_slots_.back();
    free_slots_.pop_back();
    prepared.lease = {nullptr, [this, slot](void*) { free_slots_.push_back(slot); }};
    address = loader + loader::kScratchOffset + slot * loader::kSlotSize;
  } else {
    address = TRY(thread.Run(
        {SYS_mmap, {0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, ~uint64_t{0}}}));
    prepared.undo = {SYS_munmap, {address, size}};
  }
  const std::string bytes = Layout(exec, address);
  TRY(GuestMemory(thread.tid()).WriteExact(address, std::as_bytes(std::span(bytes))));
  return prepared;
}

}  // namespace picket::platform
