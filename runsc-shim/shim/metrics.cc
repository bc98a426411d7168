#include "runsc-shim/shim/metrics.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <unistd.h>

#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/strings.h"
#include "runsc-shim/shim/metrics.pb.h"

namespace picket::shim {
namespace {

using Words = std::vector<std::string>;

// The keys of the kernel's tables, each list in the order of containerd's field numbers from 1.
constexpr std::string_view kMemoryV1 =
    "cache rss rss_huge mapped_file dirty writeback pgpgin pgpgout pgfault pgmajfault "
    "inactive_anon active_anon inactive_file active_file unevictable hierarchical_memory_limit "
    "hierarchical_memsw_limit total_cache total_rss total_rss_huge total_mapped_file total_dirty "
    "total_writeback total_pgpgin total_pgpgout total_pgfault total_pgmajfault total_inactive_anon "
    "total_active_anon total_inactive_file total_active_file total_unevictable";
constexpr std::string_view kThrottlingV1 = "nr_periods nr_throttled throttled_time";
constexpr std::string_view kOomControlV1 = "oom_kill_disable under_oom oom_kill";
constexpr std::string_view kMemoryV2 =
    "anon file kernel_stack slab sock shmem file_mapped file_dirty file_writeback anon_thp "
    "inactive_anon active_anon inactive_file active_file unevictable slab_reclaimable "
    "slab_unreclaimable pgfault pgmajfault workingset_refault workingset_activate "
    "workingset_nodereclaim pgrefill pgscan pgsteal pgactivate pgdeactivate pglazyfree pglazyfreed "
    "thp_fault_alloc thp_collapse_alloc";
constexpr std::string_view kCpuV2 =
    "usage_usec user_usec system_usec nr_periods nr_throttled throttled_usec";
constexpr std::string_view kMemoryEventsV2 = "low high max oom oom_kill oom_group_kill";

Words Split(std::string_view text, const char* separators) {
  return absl::StrSplit(Absl(text), absl::ByAnyChar(separators), absl::SkipEmpty());
}

uint64_t ToNumber(const std::string& text) {
  uint64_t value = 0;
  return absl::SimpleAtoi(text, &value) ? value : 0;
}

// A message with a field for each key. Zeros are written too, so that it is never absent.
std::string Encode(std::string_view keys, Counters table) {
  std::string bytes;
  {
    google::protobuf::io::StringOutputStream sink(&bytes);
    google::protobuf::io::CodedOutputStream out(&sink);
    uint32_t field = 0;
    for (const std::string& key : Split(keys, " ")) {
      out.WriteTag(++field << 3);
      out.WriteVarint64(table[key]);
    }
  }
  return bytes;
}

void ReadPids(const CgroupFiles& cgroup, api::PidsMetrics& pids) {
  pids.set_current(cgroup.Number("pids.current"));
  const uint64_t limit = cgroup.Number("pids.max");
  pids.set_limit(limit == UINT64_MAX ? 0 : limit);
}

void ReadCpu(const CgroupFiles& cgroup, api::MetricsV1::Cpu& cpu) {
  const uint64_t tick = 1'000'000'000 / sysconf(_SC_CLK_TCK);
  Counters ticks = cgroup.Table("cpuacct.stat");
  api::MetricsV1::Cpu::Usage& usage = *cpu.mutable_usage();
  usage.set_total(cgroup.Number("cpuacct.usage"));
  usage.set_kernel(ticks["system"] * tick);
  usage.set_user(ticks["user"] * tick);
  for (const std::string& each : Split(cgroup.Text("cpuacct.usage_percpu"), " \n")) {
    usage.add_per_cpu(ToNumber(each));
  }
  cpu.set_throttling(Encode(kThrottlingV1, cgroup.Table("cpu.stat")));
}

void ReadCounter(const CgroupFiles& cgroup, std::string_view prefix,
                 api::MetricsV1::Memory::Counter& counter) {
  counter.set_limit(cgroup.Number(Cat(prefix, ".limit_in_bytes")));
  counter.set_usage(cgroup.Number(Cat(prefix, ".usage_in_bytes")));
  counter.set_peak(cgroup.Number(Cat(prefix, ".max_usage_in_bytes")));
  counter.set_failures(cgroup.Number(Cat(prefix, ".failcnt")));
}

// Lines such as "8:0 Read 4096".
void ReadBlockIo(const std::string& text,
                 google::protobuf::RepeatedPtrField<api::MetricsV1::BlockIo::Entry>& entries) {
  for (const std::string& line : Split(text, "\n")) {
    const Words words = Split(line, ": ");
    if (words.size() != 4) continue;
    api::MetricsV1::BlockIo::Entry& entry = *entries.Add();
    entry.set_major_number(ToNumber(words[0]));
    entry.set_minor_number(ToNumber(words[1]));
    entry.set_operation(words[2]);
    entry.set_value(ToNumber(words[3]));
  }
}

std::string ReadV1(const CgroupFiles& cgroup) {
  api::MetricsV1 metrics;
  ReadPids(cgroup, *metrics.mutable_pids());
  ReadCpu(cgroup, *metrics.mutable_cpu());
  api::MetricsV1::Memory& memory = *metrics.mutable_memory();
  memory.MergeFromString(Encode(kMemoryV1, cgroup.Table("memory.stat")));
  ReadCounter(cgroup, "memory", *memory.mutable_usage());
  ReadCounter(cgroup, "memory.memsw", *memory.mutable_with_swap());
  ReadCounter(cgroup, "memory.kmem", *memory.mutable_kernel());
  ReadCounter(cgroup, "memory.kmem.tcp", *memory.mutable_kernel_tcp());
  metrics.set_oom_control(Encode(kOomControlV1, cgroup.Table("memory.oom_control")));
  api::MetricsV1::BlockIo& io = *metrics.mutable_block_io();
  ReadBlockIo(cgroup.Text("blkio.throttle.io_service_bytes"), *io.mutable_bytes());
  ReadBlockIo(cgroup.Text("blkio.throttle.io_serviced"), *io.mutable_requests());
  return metrics.SerializeAsString();
}

// Lines such as "8:0 rbytes=4096 wbytes=0 rios=1 wios=0".
void ReadIo(const std::string& text, api::MetricsV2::Io& io) {
  for (const std::string& line : Split(text, "\n")) {
    const Words words = Split(line, ":= ");
    if (words.size() < 2) continue;
    Counters table;
    for (size_t at = 2; at + 1 < words.size(); at += 2) table[words[at]] = ToNumber(words[at + 1]);
    api::MetricsV2::Io::Device& device = *io.add_devices();
    device.set_major_number(ToNumber(words[0]));
    device.set_minor_number(ToNumber(words[1]));
    device.set_read_bytes(table["rbytes"]);
    device.set_written_bytes(table["wbytes"]);
    device.set_reads(table["rios"]);
    device.set_writes(table["wios"]);
  }
}

std::string ReadV2(const CgroupFiles& cgroup) {
  api::MetricsV2 metrics;
  ReadPids(cgroup, *metrics.mutable_pids());
  metrics.set_cpu(Encode(kCpuV2, cgroup.Table("cpu.stat")));
  api::MetricsV2::Memory& memory = *metrics.mutable_memory();
  memory.MergeFromString(Encode(kMemoryV2, cgroup.Table("memory.stat")));
  memory.set_usage(cgroup.Number("memory.current"));
  memory.set_limit(cgroup.Number("memory.max"));
  memory.set_peak(cgroup.Number("memory.peak"));
  memory.set_swap_usage(cgroup.Number("memory.swap.current"));
  memory.set_swap_limit(cgroup.Number("memory.swap.max"));
  memory.set_swap_peak(cgroup.Number("memory.swap.peak"));
  metrics.set_memory_events(Encode(kMemoryEventsV2, cgroup.Table("memory.events")));
  ReadIo(cgroup.Text("io.stat"), *metrics.mutable_io());
  return metrics.SerializeAsString();
}

}  // namespace

absl::StatusOr<api::Any> ReadMetrics(const CgroupFiles& cgroup) {
  if (!cgroup.Exists()) return absl::NotFoundError("the container's cgroup does not exist");
  api::Any metrics;
  metrics.set_type(Cat("io.containerd.cgroups.", cgroup.is_v2() ? "v2" : "v1", ".Metrics"));
  metrics.set_value(cgroup.is_v2() ? ReadV2(cgroup) : ReadV1(cgroup));
  return metrics;
}

}  // namespace picket::shim
