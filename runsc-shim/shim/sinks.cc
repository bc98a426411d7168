#include "runsc-shim/shim/sinks.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <charconv>
#include <csignal>

#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "base/host_files.h"
#include "base/status.h"
#include "base/strings.h"
#include "runsc-shim/shim/host.h"

namespace picket::shim {
namespace {

constexpr absl::Duration kLoggerStartPatience = absl::Seconds(30);

absl::StatusOr<std::string> Unescape(std::string_view text, char plus) {
  std::string plain;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] != '%') {
      plain += text[at] == '+' ? plus : text[at];
      continue;
    }
    const std::string_view digits = text.substr(at + 1, 2);
    uint8_t byte = 0;
    if (std::from_chars(digits.begin(), digits.end(), byte, 16).ptr != digits.begin() + 2 ||
        byte == 0) {
      return absl::InvalidArgumentError(Cat("bad escape in the stream URI part '", text, "'"));
    }
    plain += static_cast<char>(byte);
    at += 2;
  }
  return plain;
}

// The client opens its end in the background. Were we to write and close before that, it would
// wait for ever.
void AwaitReader(const std::string& fifo, OwnedFd& writer) {
  for (int attempt = 0; attempt < 1000; ++attempt) {
    writer = OwnedFd(open(fifo.c_str(), O_WRONLY | O_NONBLOCK | O_CLOEXEC));
    if (writer.valid() || errno != ENXIO) return;
    absl::SleepFor(absl::Milliseconds(2));
  }
}

Result<OwnedFd> OpenFifo(const std::string& path, Sinks& sinks) {
  OwnedFd writer;
  AwaitReader(path, writer);
  sinks.keepers.push_back(TRY(OpenAt(AT_FDCWD, path, O_RDONLY | O_NONBLOCK)));
  if (writer.valid()) return writer;
  return OpenAt(AT_FDCWD, path, O_WRONLY | O_NONBLOCK);
}

Result<OwnedFd> OpenPath(const StreamUri& uri, Sinks& sinks) {
  int flags = O_WRONLY | O_APPEND | O_NOCTTY;
  if (uri.scheme == "file") {
    TRY(MakeDirectories(uri.path.substr(0, uri.path.rfind('/') + 1), 0755));
    flags |= O_CREAT;
  }
  struct stat info {};
  if (stat(uri.path.c_str(), &info) == 0 && S_ISFIFO(info.st_mode))
    return OpenFifo(uri.path, sinks);
  return OpenAt(AT_FDCWD, uri.path, flags, 0644);
}

absl::StatusOr<OwnedFd> OpenSink(const std::string& name, Sinks& sinks) {
  if (name.empty()) return OwnedFd();
  const StreamUri uri = TRY_STATUS(ParseStreamUri(name));
  if (uri.scheme != "fifo" && uri.scheme != "file") {
    return absl::InvalidArgumentError(Cat("cannot send a stream to ", uri.scheme, "://"));
  }
  return Explain(OpenPath(uri, sinks), "cannot open " + uri.path);
}

// A logger reads the streams from descriptors 3 and 4, and closes 5 when it is ready.
absl::StatusOr<Sinks> StartLogger(Reaper& reaper, const StreamUri& uri,
                                  std::vector<std::string> environment) {
  Pipe output = TRY_STATUS(Explain(MakePipe(), "cannot make a pipe"));
  Pipe errors = TRY_STATUS(Explain(MakePipe(), "cannot make a pipe"));
  Pipe ready = TRY_STATUS(Explain(MakePipe(), "cannot make a pipe"));
  Program program{
      .arguments = uri.query,
      .environment = std::move(environment),
      .descriptors = {-1, -1, -1, output.reader.get(), errors.reader.get(), ready.writer.get()}};
  program.arguments.insert(program.arguments.begin(), uri.path);
  std::shared_ptr<Child> logger = TRY_STATUS(reaper.Spawn(program));
  ready.writer = {};
  if (!AwaitReadable(ready.reader.get(), kLoggerStartPatience)) {
    reaper.Signal(*logger, SIGKILL).IgnoreError();
    return absl::DeadlineExceededError(Cat("the logger ", uri.path, " did not become ready"));
  }
  return Sinks{.output = std::move(output.writer),
               .errors = std::move(errors.writer),
               .logger = std::move(logger)};
}

}  // namespace

absl::StatusOr<StreamUri> ParseStreamUri(const std::string& text) {
  if (text.starts_with('/')) return StreamUri{.scheme = "fifo", .path = text};
  const size_t colon = text.find(":///");
  if (colon == std::string::npos) {
    return absl::InvalidArgumentError(Cat("the stream '", text, "' names no absolute path"));
  }
  const std::pair<std::string, std::string> parts =
      absl::StrSplit(text.substr(colon + 3), absl::MaxSplits('?', 1));
  StreamUri uri{.scheme = text.substr(0, colon), .path = TRY_STATUS(Unescape(parts.first, '+'))};
  for (const absl::string_view item : absl::StrSplit(parts.second, '&', absl::SkipEmpty())) {
    const std::pair<std::string, std::string> pair = absl::StrSplit(item, absl::MaxSplits('=', 1));
    uri.query.push_back(TRY_STATUS(Unescape(pair.first, ' ')));
    uri.query.push_back(TRY_STATUS(Unescape(pair.second, ' ')));
  }
  return uri;
}

absl::StatusOr<Sinks> OpenSinks(Reaper& reaper, const std::string& output,
                                const std::string& errors, const std::string& name_space,
                                const std::string& id) {
  if (output.starts_with("binary:")) {
    const StreamUri uri = TRY_STATUS(ParseStreamUri(output));
    return StartLogger(reaper, uri, {"CONTAINER_ID=" + id, "CONTAINER_NAMESPACE=" + name_space});
  }
  Sinks sinks;
  sinks.output = TRY_STATUS(OpenSink(output, sinks));
  sinks.errors = TRY_STATUS(OpenSink(errors, sinks));
  return sinks;
}

void StopLogger(Reaper& reaper, const Child& logger) {
  if (logger.AwaitExit(absl::Seconds(2))) return;
  reaper.Signal(logger, SIGTERM).IgnoreError();
  if (!logger.AwaitExit(absl::Seconds(10))) reaper.Signal(logger, SIGKILL).IgnoreError();
}

}  // namespace picket::shim
