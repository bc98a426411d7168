#include "sentry/core_dump.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/procfs.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "base/strings.h"
#include "fs/open.h"
#include "fs/operations.h"
#include "platform/abi.h"
#include "platform/thread_facts.h"
#include "sentry/kernel.h"
#include "sentry/proc/maps.h"
#include "sentry/proc/texts.h"

namespace picket::sentry {
namespace {

using platform::kPageSize;

constexpr const char* kCoreName = "core";

// The bits of /proc/PID/coredump_filter.
enum DumpFilter : uint8_t {
  kPrivateMemory = 1,
  kSharedMemory = 2,
  kPrivateFiles = 4,
  kSharedFiles = 8,
  kElfHeaders = 16
};

template <typename T>
void AppendRaw(std::string& to, const T& value) {
  to.append(reinterpret_cast<const char*>(&value), sizeof value);
}

void AddNote(std::string& notes, uint32_t type, std::string_view content) {
  constexpr std::string_view kOwner("CORE\0\0\0\0", 8);
  AppendRaw(notes, Elf64_Nhdr{5, static_cast<uint32_t>(content.size()), type});
  notes.append(kOwner).append(content).append(-content.size() % 4, '\0');
}

template <typename T>
void AddRawNote(std::string& notes, uint32_t type, const T& value) {
  AddNote(notes, type, {reinterpret_cast<const char*>(&value), sizeof value});
}

std::string ProcText(const Task& task, const char* name) {
  Result<std::string> text = ReadFileAt(AT_FDCWD, task.ProcPath() + name, size_t{8} << 20);
  return text.ok() ? std::move(text).value() : "";
}

elf_prpsinfo ProcessNote(Task& task) {
  elf_prpsinfo process;
  std::memset(&process, 0, sizeof process);
  process.pr_sname = 'R';
  process.pr_uid = task.identity().users().real;
  process.pr_gid = task.identity().groups().real;
  process.pr_pid = task.guest_pid();
  const std::string name = ProcText(task, "comm");
  name.copy(process.pr_fname, std::min(name.find('\n'), sizeof process.pr_fname - 1));
  std::string arguments = ProcText(task, "cmdline");
  std::ranges::replace(arguments, '\0', ' ');
  arguments.copy(process.pr_psargs, sizeof process.pr_psargs - 1);
  return process;
}

// Tells a debugger where to find what the file leaves out.
std::string FilesNote(const std::vector<Region>& regions) {
  std::string ranges;
  std::string names;
  uint64_t count = 0;
  for (const Region& region : regions) {
    if (!region.name.starts_with('/')) continue;
    ++count;
    AppendRaw(ranges, std::array{region.start, region.end, region.offset / kPageSize});
    names.append(region.name).push_back('\0');
  }
  std::string note;
  AppendRaw(note, std::array{count, kPageSize});
  return note + ranges + names;
}

std::string Notes(Task& task, const platform::Crash& crash, const std::vector<Region>& regions) {
  std::string notes;
  for (const platform::Crash::Thread& thread : crash.threads) {
    elf_prstatus status;
    std::memset(&status, 0, sizeof status);
    status.pr_info.si_signo = status.pr_cursig = static_cast<int16_t>(crash.signal);
    status.pr_pid = platform::GuestNumberOf(thread.tid);
    status.pr_fpvalid = 1;
    std::memcpy(status.pr_reg, &thread.registers, sizeof status.pr_reg);
    AddRawNote(notes, NT_PRSTATUS, status);
    if (thread.tid == task.tid()) {
      AddRawNote(notes, NT_PRPSINFO, ProcessNote(task));
      AddRawNote(notes, NT_SIGINFO, crash.info);
      if (const Result<std::string> vector = AuxiliaryVector(task); vector.ok())
        AddNote(notes, NT_AUXV, *vector);
      AddNote(notes, NT_FILE, FilesNote(regions));
    }
    AddRawNote(notes, NT_FPREGSET, thread.floating_point);
  }
  return notes;
}

// How much of a region the file holds, by Linux's rules.
uint64_t SizeToDump(const Region& region, unsigned filter) {
  const auto whole_if = [&](unsigned bit) {
    return (filter & bit) != 0 ? region.end - region.start : 0;
  };
  const bool of_file = region.name.starts_with('/') && !region.name.ends_with(" (deleted)");
  if (region.name == "[vdso]") return region.end - region.start;
  if (region.excluded_from_dumps) return 0;
  if (region.permissions.ends_with('s')) return whole_if(of_file ? kSharedFiles : kSharedMemory);
  if (region.has_own_pages && whole_if(kPrivateMemory) > 0) return whole_if(kPrivateMemory);
  if (!of_file) return 0;
  const bool has_header = (filter & kElfHeaders) != 0 && region.offset == 0;
  return std::max(whole_if(kPrivateFiles), has_header ? kPageSize : 0);
}

Elf64_Ehdr CoreHeader(size_t segment_count) {
  return {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
          .e_type = ET_CORE,
          .e_machine = platform::kElfMachine,
          .e_version = EV_CURRENT,
          .e_phoff = sizeof(Elf64_Ehdr),
          .e_ehsize = sizeof(Elf64_Ehdr),
          .e_phentsize = sizeof(Elf64_Phdr),
          .e_phnum = static_cast<uint16_t>(segment_count)};
}

std::vector<Elf64_Phdr> LayOut(const std::vector<Region>& regions, unsigned filter,
                               size_t notes_size) {
  uint64_t offset = sizeof(Elf64_Ehdr) + (1 + regions.size()) * sizeof(Elf64_Phdr);
  std::vector<Elf64_Phdr> segments = {
      {.p_type = PT_NOTE, .p_offset = offset, .p_filesz = notes_size}};
  offset = (offset + notes_size + kPageSize - 1) & ~(kPageSize - 1);
  for (const Region& region : regions) {
    const auto has = [&](char letter, uint32_t flag) {
      return region.permissions.find(letter) != std::string::npos ? flag : 0;
    };
    segments.push_back({.p_type = PT_LOAD,
                        .p_flags = has('r', PF_R) | has('w', PF_W) | has('x', PF_X),
                        .p_offset = offset,
                        .p_vaddr = region.start,
                        .p_filesz = SizeToDump(region, filter),
                        .p_memsz = region.end - region.start,
                        .p_align = kPageSize});
    offset += segments.back().p_filesz;
  }
  return segments;
}

// Copies memory into the file, and leaves holes for zeros and for what cannot be read.
class MemoryCopier {
 public:
  // `room` counts the bytes that are written, as Linux's limit does.
  MemoryCopier(OwnedFd memory, OwnedFd page_map, int file, uint64_t room)
      : memory_(std::move(memory)), page_map_(std::move(page_map)), file_(file), room_(room) {}

  // Of `is_sparse` memory, only the pages that have been touched hold anything.
  Result<> Copy(const Elf64_Phdr& segment, bool is_sparse) {
    constexpr uint64_t kPresentOrSwapped = uint64_t{3} << 62;
    std::vector<uint64_t> entries;
    for (uint64_t done = 0; done < segment.p_filesz && room_ > 0 && patience_ > 0;) {
      entries.assign(std::min<uint64_t>(8192, (segment.p_filesz - done) / kPageSize),
                     kPresentOrSwapped);
      if (is_sparse) {
        TRY(Checked(
            pread(page_map_.get(), entries.data(), entries.size() * sizeof(uint64_t),
                  static_cast<off_t>((segment.p_vaddr + done) / kPageSize * sizeof(uint64_t)))));
      }
      for (const uint64_t entry : entries) {
        const bool wanted = (entry & kPresentOrSwapped) != 0;
        if (wanted) TRY(CopyPage(segment.p_vaddr + done, segment.p_offset + done));
        patience_ -= wanted ? 16 : 1;
        done += kPageSize;
      }
    }
    return Ok{};
  }

 private:
  Result<> CopyPage(uint64_t address, uint64_t offset) {
    std::array<char, kPageSize> page{};
    if (room_ < kPageSize ||
        pread(memory_.get(), page.data(), page.size(), static_cast<off_t>(address)) <= 0 ||
        page == decltype(page){}) {
      return Ok{};
    }
    room_ -= kPageSize;
    return Succeeded(pwrite(file_, page.data(), page.size(), static_cast<off_t>(offset)));
  }

  OwnedFd memory_;
  OwnedFd page_map_;
  int file_;
  uint64_t room_;
  // The whole sandbox waits meanwhile. This is 16 GiB of pages, or 256 GiB of untouched ones.
  int64_t patience_ = int64_t{1} << 26;
};

Result<OwnedFd> CreateCoreFile(Task& task) {
  const fs::Caller caller = task.caller();
  const fs::NodePtr& directory = task.context().directory;
  fs::Unlink(caller, {directory, kCoreName}).IgnoreError();
  return TRY(fs::Open(caller, directory, kCoreName, O_CREAT | O_EXCL | O_WRONLY, 0600)).fd;
}

Result<uint64_t> CoreLimit(const Task& task) {
  uint64_t most = RLIM_INFINITY;
  for (const auto resource : {RLIMIT_CORE, RLIMIT_FSIZE}) {
    rlimit limit{};
    TRY(Succeeded(prlimit(platform::HostPid(task.tid()), resource, nullptr, &limit)));
    most = std::min(most, limit.rlim_cur);
  }
  return most;
}

}  // namespace

Result<> WriteCoreFile(Task& task, const platform::Crash& crash) {
  if (!task.dumpable()) return Errno{EPERM};
  const uint64_t limit = TRY(CoreLimit(task));
  std::vector<Region> regions = TRY(RegionsOf(task));
  regions.resize(std::min<size_t>(regions.size(), PN_XNUM - 2));
  const std::string notes = Notes(task, crash, regions);
  const std::vector<Elf64_Phdr> segments = LayOut(
      regions, std::strtoul(ProcText(task, "coredump_filter").c_str(), nullptr, 16), notes.size());

  std::string head;
  AppendRaw(head, CoreHeader(segments.size()));
  for (const Elf64_Phdr& segment : segments) AppendRaw(head, segment);
  head = (head + notes).substr(0, limit);
  const OwnedFd file = TRY(CreateCoreFile(task));
  TRY(WriteAll(file.get(), head));
  MemoryCopier copier(TRY(OpenAt(AT_FDCWD, task.ProcPath() + "mem", O_RDONLY)),
                      TRY(OpenAt(AT_FDCWD, task.ProcPath() + "pagemap", O_RDONLY)), file.get(),
                      limit - head.size());
  for (size_t i = 0; i < regions.size(); ++i) {
    const std::string& name = regions[i].name;
    TRY(copier.Copy(segments[i + 1], !name.starts_with('/') && name != "[vdso]" &&
                                         regions[i].permissions.ends_with('p')));
  }
  return Succeeded(ftruncate(
      file.get(), static_cast<off_t>(segments.back().p_offset + segments.back().p_filesz)));
}

}  // namespace picket::sentry
