#include "platform/lane_code.h"

#include <elf.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <span>
#include <string_view>

#include "platform/loader/sites.h"

namespace picket::platform {
namespace {

using loader::kSiteSize;
using loader::Site;

// Several times any C library. The whole sandbox waits while one is read.
constexpr uint64_t kMaxCodeEnd = uint64_t{8} << 20;

bool IsWanted(const Site& site, bool is_linker) {
  if (site.kind != Site::Kind::kSetsNumber) return site.kind != Site::Kind::kNone;
  return (is_linker && site.number == SYS_mmap) ||
         std::ranges::count(loader::kLaneCalls, site.number) > 0;
}

void AddSites(std::span<const uint8_t> code, uint64_t offset, bool is_linker,
              std::vector<uint32_t>& sites) {
  constexpr uint8_t kLastByte = 0x05;
  for (size_t at = kSiteSize - 1; at < code.size(); ++at) {
    const void* found = std::memchr(&code[at], kLastByte, code.size() - at);
    if (found == nullptr) return;
    at = static_cast<const uint8_t*>(found) - code.data();
    const size_t start = at + 1 - kSiteSize;
    if (IsWanted(loader::DecodeSite(&code[start]), is_linker)) sites.push_back(offset + start);
  }
}

}  // namespace

Result<std::vector<uint32_t>> FindSites(int fd, const loader::Image& image, bool is_linker) {
  std::vector<uint32_t> sites;
  std::array<uint8_t, 32768> buffer;
  for (const loader::Segment& segment : std::span(image.segments, image.segment_count)) {
    if ((segment.protection & PROT_EXEC) == 0) continue;
    if (segment.offset > kMaxCodeEnd || segment.file_size > kMaxCodeEnd - segment.offset) {
      return Errno{EFBIG};
    }
    const uint64_t end = segment.offset + segment.file_size;
    // The pieces overlap by less than a site, so each site is whole in exactly one.
    for (uint64_t at = segment.offset; at < end; at += buffer.size() - (kSiteSize - 1)) {
      const size_t wanted = std::min<uint64_t>(buffer.size(), end - at);
      const size_t size = TRY(Checked(pread(fd, buffer.data(), wanted, static_cast<off_t>(at))));
      AddSites(std::span(buffer).first(size), at, is_linker, sites);
    }
  }
  return sites;
}

Result<uint64_t> ClockOffsetInVdso() {
  const auto* image = reinterpret_cast<const char*>(getauxval(AT_SYSINFO_EHDR));
  if (image == nullptr) return Errno{ENOSYS};
  const auto& file = *reinterpret_cast<const Elf64_Ehdr*>(image);
  const std::span sections(reinterpret_cast<const Elf64_Shdr*>(image + file.e_shoff), file.e_shnum);
  for (const Elf64_Shdr& table : sections) {
    if (table.sh_type != SHT_DYNSYM) continue;
    const char* names = image + sections[table.sh_link].sh_offset;
    for (const Elf64_Sym& symbol :
         std::span(reinterpret_cast<const Elf64_Sym*>(image + table.sh_offset),
                   table.sh_size / sizeof(Elf64_Sym))) {
      if (std::string_view(names + symbol.st_name) != "__vdso_clock_gettime") continue;
      const Elf64_Shdr& code = sections[symbol.st_shndx];
      return symbol.st_value - code.sh_addr + code.sh_offset;
    }
  }
  return Errno{ENOSYS};
}

}  // namespace picket::platform
