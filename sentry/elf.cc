#include "sentry/elf.h"

#include <elf.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <climits>
#include <cstring>
#include <span>
#include <vector>

#include "platform/abi.h"

namespace picket::sentry {
namespace {

using platform::kAddressSpaceEnd;
using platform::kPageSize;
using platform::loader::Image;

constexpr size_t kScriptLineSize = 256;  // Linux's BINPRM_BUF_SIZE.
constexpr uint64_t kMaxAlignment = uint64_t{1} << 30;

template <typename T>
Result<> ReadAt(int fd, uint64_t offset, std::span<T> into) {
  const ssize_t size = pread(fd, into.data(), into.size_bytes(), static_cast<off_t>(offset));
  if (size != static_cast<ssize_t>(into.size_bytes())) return Errno{ENOEXEC};
  return Ok{};
}

Result<> AddSegment(Image& image, const Elf64_Ehdr& file, const Elf64_Phdr& header) {
  if (header.p_memsz == 0) return Ok{};
  const uint64_t lead = header.p_vaddr % kPageSize;
  if (image.segment_count == Image::kMaxSegments || header.p_filesz > header.p_memsz ||
      header.p_vaddr >= kAddressSpaceEnd || header.p_memsz > kAddressSpaceEnd - header.p_vaddr ||
      (header.p_filesz > 0 && header.p_offset % kPageSize != lead)) {
    return Errno{ENOEXEC};
  }
  const auto has = [&](unsigned flag, uint64_t bit) {
    return (header.p_flags & flag) != 0 ? bit : 0;
  };
  const uint64_t start = header.p_vaddr - lead;
  image.segments[image.segment_count++] = {
      .address = start,
      .offset = header.p_offset - lead,
      .file_size = header.p_filesz > 0 ? header.p_filesz + lead : 0,
      .memory_size = header.p_memsz + lead,
      .protection = has(PF_R, PROT_READ) | has(PF_W, PROT_WRITE) | has(PF_X, PROT_EXEC)};
  image.start = image.segment_count == 1 ? start : std::min(image.start, start);
  image.end = std::max(image.end, (header.p_vaddr + header.p_memsz + kPageSize - 1) & -kPageSize);
  if (std::has_single_bit(header.p_align) && header.p_align <= kMaxAlignment) {
    image.alignment = std::max(image.alignment, header.p_align);
  }
  if (header.p_offset <= file.e_phoff && file.e_phoff - header.p_offset < header.p_filesz) {
    image.headers_address = file.e_phoff - header.p_offset + header.p_vaddr;
  }
  return Ok{};
}

Result<std::string> ReadInterpreter(int fd, const Elf64_Phdr& header) {
  if (header.p_filesz < 2 || header.p_filesz > PATH_MAX) return Errno{ENOEXEC};
  std::string path(header.p_filesz, '\0');
  if (!ReadAt(fd, header.p_offset, std::span(path)).ok()) return Errno{EIO};
  if (path.back() != '\0') return Errno{ENOEXEC};
  path.resize(path.find('\0'));
  if (path.empty()) return Errno{EACCES};  // Linux opens the working directory.
  return path;
}

}  // namespace

Result<ElfFile> ReadElf(int fd) {
  Elf64_Ehdr file{};
  TRY(ReadAt(fd, 0, std::span(&file, 1)));
  if (std::memcmp(file.e_ident, ELFMAG, SELFMAG) != 0 || file.e_machine != platform::kElfMachine ||
      (file.e_type != ET_EXEC && file.e_type != ET_DYN) || file.e_phentsize != sizeof(Elf64_Phdr) ||
      file.e_phnum > 65536 / sizeof(Elf64_Phdr)) {
    return Errno{ENOEXEC};
  }
  std::vector<Elf64_Phdr> headers(file.e_phnum);
  TRY(ReadAt(fd, file.e_phoff, std::span(headers)));

  ElfFile elf{.image = {.relocatable = file.e_type == ET_DYN ? 1U : 0U,
                        .alignment = kPageSize,
                        .entry = file.e_entry,
                        .header_count = file.e_phnum}};
  for (const Elf64_Phdr& header : headers) {
    if (header.p_type == PT_LOAD) TRY(AddSegment(elf.image, file, header));
    if (header.p_type == PT_GNU_STACK) elf.executable_stack = (header.p_flags & PF_X) != 0;
    if (header.p_type == PT_INTERP && elf.interpreter.empty()) {
      elf.interpreter = TRY(ReadInterpreter(fd, header));
    }
  }
  if (elf.image.segment_count == 0) return Errno{ENOEXEC};
  return elf;
}

Result<std::optional<ScriptLine>> ReadScriptLine(int fd) {
  std::array<char, kScriptLineSize> buffer{};
  TRY(Checked(pread(fd, buffer.data(), buffer.size(), 0)));
  std::string_view line(buffer.data(), buffer.size());
  if (!line.starts_with("#!")) return std::optional<ScriptLine>();

  constexpr std::string_view kBlank = " \t";
  constexpr std::string_view kNameEnd(" \t\n\0", 4);
  const size_t start = line.find_first_not_of(kBlank, 2);
  const size_t name_end = line.find_first_of(kNameEnd, start);
  // An argument may be cut short, but a name cut short could be another program's.
  if (name_end == std::string_view::npos || line[start] == '\n') return Errno{ENOEXEC};
  if (name_end == start) return Errno{EACCES};  // Linux opens the working directory.
  ScriptLine script{std::string(line.substr(start, name_end - start))};

  line = line.substr(0, std::min(line.find('\n'), kScriptLineSize - 1));
  line = line.substr(0, line.find_last_not_of(kBlank) + 1);
  const size_t argument = line.find_first_not_of(kBlank, name_end);
  if (argument != std::string_view::npos && line[name_end] != '\0') {
    script.argument = line.substr(argument, line.find('\0', argument) - argument);
  }
  return std::optional(std::move(script));
}

}  // namespace picket::sentry
