#include "sandbox/uplink/bpf.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>

namespace picket::sandbox {
namespace {

// The kernel refuses one whose unused bytes are not zero.
bpf_attr EmptyBpfRequest() {
  bpf_attr request;
  memset(&request, 0, sizeof request);
  return request;
}

uint64_t AsNumber(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

}  // namespace

Result<OwnedFd> MakeBpfMap(bpf_map_type type, uint32_t value_size, uint32_t entries,
                           uint32_t flags) {
  bpf_attr request = EmptyBpfRequest();
  request.map_type = type;
  request.key_size = value_size == 0 ? 0 : sizeof(uint32_t);
  request.value_size = value_size;
  request.max_entries = entries;
  request.map_flags = flags;
  return Own(syscall(SYS_bpf, BPF_MAP_CREATE, &request, sizeof request));
}

Result<> PutBpfProgram(int array, int program) {
  const uint32_t first = 0;
  bpf_attr request = EmptyBpfRequest();
  request.map_fd = array;
  request.key = AsNumber(&first);
  request.value = AsNumber(&program);
  return Succeeded(syscall(SYS_bpf, BPF_MAP_UPDATE_ELEM, &request, sizeof request));
}

BpfAssembler::Label BpfAssembler::NewLabel() {
  places_.emplace_back();
  return Label{places_.size() - 1};
}

void BpfAssembler::Place(Label label) { places_[static_cast<size_t>(label)] = code_.size(); }

void BpfAssembler::Add(int code, uint8_t target, uint8_t source, int16_t offset, int32_t value) {
  code_.push_back({static_cast<uint8_t>(code), target, source, offset, value});
}

void BpfAssembler::Compute(uint8_t operation, uint8_t target, int32_t value) {
  Add(BPF_ALU64 | operation | BPF_K, target, 0, 0, value);
}

void BpfAssembler::ComputeWith(uint8_t operation, uint8_t target, uint8_t source) {
  Add(BPF_ALU64 | operation | BPF_X, target, source, 0, 0);
}

void BpfAssembler::ReadMemory(uint8_t size, uint8_t target, uint8_t base, int16_t offset) {
  Add(BPF_LDX | BPF_MEM | size, target, base, offset, 0);
}

void BpfAssembler::ReadFrame(uint8_t size, uint8_t base, int32_t offset) {
  Add(BPF_LD | BPF_IND | size, 0, base, 0, offset);
}

void BpfAssembler::PointTo(uint8_t target, int map, uint8_t what) {
  Add(BPF_LD | BPF_DW, target, what, 0, map);
  Add(0, 0, 0, 0, 0);  // The upper half.
}

void BpfAssembler::Call(bpf_func_id function) { Add(BPF_JMP | BPF_CALL, 0, 0, 0, function); }

void BpfAssembler::JumpIf(uint8_t source, uint8_t comparison, int32_t value, Label label) {
  jumps_.emplace_back(code_.size(), label);
  Add(BPF_JMP | comparison | BPF_K, source, 0, 0, value);
}

void BpfAssembler::Return(int32_t value) {
  Compute(BPF_MOV, BPF_REG_0, value);
  Add(BPF_JMP | BPF_EXIT, 0, 0, 0, 0);
}

Result<OwnedFd> BpfAssembler::Load(bpf_prog_type type) const {
  std::vector<bpf_insn> code = code_;
  for (const auto& [from, label] : jumps_) {
    code[from].off = static_cast<int16_t>(places_[static_cast<size_t>(label)] - from - 1);
  }
  bpf_attr request = EmptyBpfRequest();
  request.prog_type = type;
  request.insns = AsNumber(code.data());
  request.insn_cnt = code.size();
  request.license = AsNumber("");
  std::string_view("picket").copy(request.prog_name, sizeof request.prog_name);
  return Own(syscall(SYS_bpf, BPF_PROG_LOAD, &request, sizeof request));
}

}  // namespace picket::sandbox
