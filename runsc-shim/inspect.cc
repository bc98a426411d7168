// The commands that change no container.

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/time/time.h"
#include "base/c_strings.h"
#include "base/descendants.h"
#include "base/log.h"
#include "base/status.h"
#include "base/strings.h"
#include "runsc-shim/commands.h"
#include "runsc-shim/resources.h"
#include "runsc-shim/state.h"
#include "sandbox/child.h"
#include "sandbox/pump.h"

namespace picket::oci {
namespace {

using Row = std::vector<std::string>;

constexpr size_t kMaxText = size_t{256} << 20;

absl::StatusOr<int> Print(std::string_view text) {
  TRY_STATUS(Explain(WriteAll(STDOUT_FILENO, text), "cannot write to standard output"));
  return 0;
}

Row SplitWords(absl::string_view text) {
  return absl::StrSplit(text, absl::ByAnyChar(" \t\n"), absl::SkipEmpty());
}

std::string Table(const std::vector<Row>& rows) {
  std::vector<size_t> widths(rows[0].size());
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const Row& row : rows) {
    for (size_t i = 0; i + 1 < row.size(); ++i) {
      text += row[i] + std::string(widths[i] - row[i].size() + 3, ' ');
    }
    text += row.back() + '\n';
  }
  return text;
}

// How many PID namespaces it is in, from ours down. 0 if it has gone.
size_t Depth(pid_t pid) {
  const Result<std::string> status = ReadFileAt(AT_FDCWD, Cat("/proc/", pid, "/status"), kMaxText);
  const size_t at = status.ok() ? status->find("\nNSpid:") : std::string::npos;
  if (at == std::string::npos) return 0;
  return SplitWords(status->substr(at, status->find('\n', at + 1) - at)).size() - 1;
}

// The guest's processes, by our numbers. They are two PID namespaces beneath the monitor.
Row GuestProcesses(const Container& container) {
  if (!container.Monitor().valid()) return {};
  const size_t guest_depth = Depth(container.record().pid) + 2;
  Row guests;
  for (const pid_t pid : DescendantsOf(container.record().pid)) {
    if (Depth(pid) == guest_depth) guests.push_back(Cat(pid));
  }
  return guests;
}

absl::StatusOr<std::string> RunPs(Row arguments) {
  if (arguments.empty()) arguments = {"-ef"};
  arguments.insert(arguments.begin(), "ps");
  const std::vector<char*> pointers = CStrings(arguments);
  const OwnedFd output = TRY_STATUS(Explain(MemoryFile(""), "cannot run ps"));
  sandbox::Child ps = TRY_STATUS(sandbox::Child::Start([&] {
    dup2(output.get(), STDOUT_FILENO);
    execvp(pointers[0], pointers.data());
    return 127;
  }));
  if (const int status = TRY_STATUS(Explain(ps.Reap(), "ps")); status != 0) {
    return absl::FailedPreconditionError("ps " + sandbox::DescribeWaitStatus(status));
  }
  lseek(output.get(), 0, SEEK_SET);
  return Explain(ReadAll(output.get(), kMaxText), "ps");
}

absl::StatusOr<std::string> OnlyRowsOf(const Row& pids, const std::string& listing) {
  const Row lines = absl::StrSplit(listing, '\n');
  const Row header = SplitWords(lines[0]);
  const auto column = static_cast<size_t>(std::ranges::find(header, "PID") - header.begin());
  if (column == header.size()) return absl::InvalidArgumentError("ps printed no PID column");
  std::string text = lines[0] + '\n';
  for (const std::string& line : lines) {
    const Row fields = SplitWords(line);
    if (column < fields.size() && std::ranges::count(pids, fields[column]) > 0) text += line + '\n';
  }
  return text;
}

// An id needs no escaping.
absl::StatusOr<int> PrintEvent(std::string_view type, const std::string& id,
                               std::string_view data) {
  return Print(Cat(R"({"type":")", type, R"(","id":")", id, data.empty() ? "\"" : R"(","data":)",
                   data, "}\n"));
}

}  // namespace

absl::StatusOr<int> Execute(const Runtime& runtime, const StateCommand& command) {
  const Container container = TRY_STATUS(Container::Find(runtime.root, command.id));
  return Print(container.StateJson(container.phase(), 2) + '\n');
}

absl::StatusOr<int> Execute(const Runtime& runtime, const ListCommand& command) {
  Row ids;
  Row states;
  std::vector<Row> rows = {{"ID", "PID", "STATUS", "BUNDLE", "CREATED", "OWNER"}};
  for (const std::string& id : TRY_STATUS(Container::Ids(runtime.root))) {
    const absl::StatusOr<Container> container = Container::Find(runtime.root, id);
    if (!container.ok()) {
      if (!absl::IsNotFound(container.status())) LogWarning(Cat(container.status().message()));
      continue;
    }
    const Phase phase = container->phase();
    const Record& record = container->record();
    ids.push_back(id + '\n');
    states.push_back(container->StateJson(phase));
    rows.push_back({id, Cat(phase == Phase::kStopped ? 0 : record.pid), Cat(PhaseName(phase)),
                    Printable(record.bundle), record.created, container->Owner()});
  }
  if (command.quiet) return Print(absl::StrJoin(ids, ""));
  return Print(command.format == "json" ? Cat("[", absl::StrJoin(states, ","), "]\n")
                                        : Table(rows));
}

absl::StatusOr<int> Execute(const Runtime& runtime, const PsCommand& command) {
  const Row pids = GuestProcesses(TRY_STATUS(Container::Find(runtime.root, command.id)));
  if (command.format == "json") return Print(Cat("[", absl::StrJoin(pids, ","), "]\n"));
  return Print(TRY_STATUS(OnlyRowsOf(pids, TRY_STATUS(RunPs(command.ps_arguments)))));
}

absl::StatusOr<int> Execute(const Runtime& runtime, const EventsCommand& command) {
  absl::Duration interval;
  if (!absl::ParseDuration(command.interval, &interval) || interval <= absl::ZeroDuration()) {
    return absl::InvalidArgumentError(
        Cat("--interval ", command.interval, ": expected a positive duration, such as 5s"));
  }
  const auto milliseconds =
      static_cast<int>(std::clamp<int64_t>(absl::ToInt64Milliseconds(interval), 1, INT_MAX));
  const Container container = TRY_STATUS(Container::Find(runtime.root, command.id));
  const OwnedFd monitor = container.Monitor();
  if (!monitor.valid()) return absl::FailedPreconditionError("container not running");
  const std::unique_ptr<sandbox::Cgroup> cgroup = TRY_STATUS(container.Cgroup());
  if (command.once) return PrintEvent("stats", command.id, TRY_STATUS(StatsJson(*cgroup)));

  for (int64_t kills = cgroup->OutOfMemoryKills();;) {
    const bool ended = sandbox::PollOne(monitor.get(), POLLIN, milliseconds) != 0;
    for (; kills < cgroup->OutOfMemoryKills(); ++kills)
      TRY_STATUS(PrintEvent("oom", command.id, ""));
    if (ended) return 0;
    TRY_STATUS(PrintEvent("stats", command.id, TRY_STATUS(StatsJson(*cgroup))));
  }
}

absl::StatusOr<int> Execute(const Runtime&, const SpecCommand& command) {
  const std::string path = command.bundle + "/config.json";
  const OwnedFd file = TRY_STATUS(
      Explain(OpenAt(AT_FDCWD, path, O_WRONLY | O_CREAT | O_EXCL, 0666), "cannot make " + path));
  TRY_STATUS(Explain(WriteAll(file.get(), ExampleConfig(command.rootless)), path));
  return 0;
}

absl::StatusOr<int> Execute(const Runtime&, const PrintCommand& command) {
  return Print(command.text);
}

}  // namespace picket::oci
