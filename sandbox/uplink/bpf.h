// Makes eBPF maps and programs. The programs are so short that they are assembled here, which
// spares the build a compiler for them and every start an ELF loader.
#pragma once

#include <linux/bpf.h>

#include <vector>

#include "base/fd.h"
#include "base/result.h"

namespace picket::sandbox {

Result<OwnedFd> MakeBpfMap(bpf_map_type type, uint32_t value_size, uint32_t entries,
                           uint32_t flags = 0);
// Sets the first entry of an array of programs.
Result<> PutBpfProgram(int array, int program);

// Each method adds an instruction. Registers are BPF_REG_*, and operations BPF_ADD, BPF_JEQ and the
// like.
class BpfAssembler {
 public:
  enum class Label : size_t {};

  Label NewLabel();
  void Place(Label label);

  void Compute(uint8_t operation, uint8_t target, int32_t value);
  void ComputeWith(uint8_t operation, uint8_t target, uint8_t source);
  // `size` is BPF_B, BPF_H or BPF_W.
  void ReadMemory(uint8_t size, uint8_t target, uint8_t base, int16_t offset);
  // From the frame of the context in register 6, in host order, into register 0. It spoils
  // registers 1 to 5. If the frame is too short, the program returns 0.
  void ReadFrame(uint8_t size, uint8_t base, int32_t offset);
  // `what` is BPF_PSEUDO_MAP_FD for the map, or BPF_PSEUDO_MAP_VALUE for its first value.
  void PointTo(uint8_t target, int map, uint8_t what);
  void Call(bpf_func_id function);

  void JumpIf(uint8_t source, uint8_t comparison, int32_t value, Label label);
  void Jump(Label label) { JumpIf(0, BPF_JA, 0, label); }
  void Return(int32_t value);

  // Every label must have been placed.
  Result<OwnedFd> Load(bpf_prog_type type) const;

 private:
  void Add(int code, uint8_t target, uint8_t source, int16_t offset, int32_t value);

  std::vector<bpf_insn> code_;
  std::vector<size_t> places_;  // By label.
  std::vector<std::pair<size_t, Label>> jumps_;
};

}  // namespace picket::sandbox
