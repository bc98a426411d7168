// What the sentry reads of a file that the guest executes or loads.

#include <elf.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <span>

#include "platform/abi.h"
#include "platform/lane_code.h"
#include "platform/loader/sites.h"
#include "sentry/elf.h"
#include "tests/fuzz/target.h"
#include "tests/support/must.h"

namespace picket::fuzz {
namespace {

namespace loader = platform::loader;
using test::Must;

// The loader maps what it is told to, without a check of its own.
void RequireMappable(const loader::Image& image) {
  using platform::kPageSize;
  Require(image.segment_count > 0 && image.segment_count <= loader::Image::kMaxSegments &&
              image.start < image.end && image.end <= platform::kAddressSpaceEnd + kPageSize,
          "an image lies in the address space");
  for (const loader::Segment& segment : std::span(image.segments, image.segment_count)) {
    Require(segment.address % kPageSize == 0 && segment.file_size <= segment.memory_size &&
                (segment.file_size == 0 || segment.offset % kPageSize == 0),
            "a segment is made of pages");
    Require(segment.address >= image.start && segment.memory_size <= image.end - segment.address,
            "a segment lies in its image");
  }
}

void ReadProgram(std::string_view bytes) {
  const OwnedFd file = Must(MemoryFile(bytes));
  if (const auto script = sentry::ReadScriptLine(file.get()); script.ok() && *script) {
    const auto& [interpreter, argument] = **script;
    const std::string_view line = bytes.substr(0, std::min(bytes.find('\n'), bytes.find('\0')));
    Require(!interpreter.empty() && line.find(interpreter) != std::string::npos &&
                line.find(argument.value_or("")) != std::string::npos,
            "a script's words are from its first line");
  }
  const Result<sentry::ElfFile> elf = sentry::ReadElf(file.get());
  if (!elf.ok()) return;
  RequireMappable(elf->image);
  const auto sites = platform::FindSites(file.get(), elf->image, /*is_linker=*/true);
  if (!sites.ok()) return;
  for (const uint32_t at : *sites) {
    Require(at + loader::kSiteSize <= bytes.size() &&
                bytes.substr(at + loader::kJumpSize).starts_with("\x0f\x05"),
            "a site ends in a system call");
  }
}

Seeds SamplePrograms() {
  const std::string interpreter("/lib/ld.so\0", 11);
  const std::string code = "\xb8" + Encode(int{SYS_openat}) + "\x0f\x05";
  constexpr size_t kBodyAt = sizeof(Elf64_Ehdr) + 4 * sizeof(Elf64_Phdr);
  const size_t size = kBodyAt + interpreter.size() + code.size();
  const Elf64_Ehdr header{.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64},
                          .e_type = ET_DYN,
                          .e_machine = platform::kElfMachine,
                          .e_phoff = sizeof header,
                          .e_phentsize = sizeof(Elf64_Phdr),
                          .e_phnum = 4};
  return {Encode(header) + Encode(Elf64_Phdr{PT_INTERP, PF_R, kBodyAt, 0, 0, interpreter.size()}) +
              Encode(Elf64_Phdr{PT_LOAD, PF_R | PF_X, 0, 0, 0, size, size, 4096}) +
              Encode(Elf64_Phdr{PT_LOAD, PF_R | PF_W, 16, 8192 + 16, 0, 8, 9000, 1 << 21}) +
              Encode(Elf64_Phdr{PT_GNU_STACK, PF_X}) + interpreter + code,
          "#! /usr/bin/env  -S one two \nbody\n", "#!/bin/sh " + std::string(300, 'x')};
}

const Target kPrograms("programs", {{ReadProgram, SamplePrograms}});

}  // namespace
}  // namespace picket::fuzz
