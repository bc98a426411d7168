#include "sentry/reasons.h"

#include <fcntl.h>
#include <linux/major.h>
#include <sys/socket.h>
#include <unistd.h>

#include "absl/hash/hash.h"
#include "absl/strings/str_join.h"
#include "base/event_loop.h"
#include "base/log.h"
#include "base/message.h"
#include "base/strings.h"
#include "policy/network.h"
#include "sentry/kernel.h"
#include "wire/audit.pb.h"

namespace picket::sentry {
namespace {

using wire::AuditEvent;

constexpr size_t kMaxKept = 256;
constexpr size_t kMaxTold = 4096;
// Four of these fit in PIPE_BUF, so a line never mixes with another writer's.
constexpr size_t kMaxPart = 400;
constexpr int kBurst = 10;
constexpr absl::Duration kInterval = absl::Seconds(1);

// Cuts between words, since the monitor could not mask the first half of a secret.
std::string Shown(std::string_view text) {
  std::string printable = Printable(text.substr(0, kMaxPart + 1));
  if (printable.size() <= kMaxPart) return printable;
  return printable.substr(0, printable.find_last_of(" ?", kMaxPart - 1) + 1) + "...";
}

std::string SubjectOf(const AuditEvent& event) {
  const std::string host = policy::JoinHostPort(event.host(), event.port());
  switch (event.type()) {
    case AuditEvent::DNS:
      return Cat("looking up ", event.host());
    case AuditEvent::CONNECT:
      return Cat("connecting to ", host);
    case AuditEvent::HTTP:
      return Cat(event.method(), " ", host, event.path());
    case AuditEvent::SYSCALL:
      return Cat("the system call ", event.operation());
    case AuditEvent::FILE:
      if (!event.new_path().empty()) {
        return Cat("the ", event.operation(), " of ", event.path(), " to ", event.new_path());
      }
      return Cat(event.access() == AuditEvent::READ ? "reading " : "changing ", event.path());
    default:
      if (!event.host().empty()) return Cat("connecting to ", host);
      return Cat("running `", absl::StrJoin(event.arguments(), " "), "`");
  }
}

std::string Instead(const AuditEvent& event) {
  if (!event.instead().empty()) return event.instead();
  if (event.host().empty()) return "go on without it, or ask the user to change the policy";
  if (event.rule() != policy::kDefaultDenyRule) return "go on without this host";
  return "go on without this host, or ask the user to allow it";
}

std::string Sentence(const AuditEvent& event) {
  return Cat("denied ", Shown(SubjectOf(event)), ": ", Shown(event.reason()),
             event.rule().empty() ? "" : Cat(" (rule: ", Shown(event.rule()), ")"), ". Instead, ",
             Shown(Instead(event)), ".");
}

bool IsStreamSocket(int fd) {
  int type = 0;
  socklen_t size = sizeof type;
  return getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &size) == 0 && type == SOCK_STREAM;
}

// A program that closed its standard error may since have opened any file under that number.
bool IsLog(const Descriptor& errors, int flags) {
  if ((flags & O_APPEND) != 0) return true;
  const auto end = static_cast<off_t>(errors.host_info().stx_size);
  return (flags & O_ACCMODE) == O_WRONLY && lseek(errors.fd(), 0, SEEK_CUR) == end;
}

// Fails if the descriptor is not fit for it, or is full.
Result<> WriteToErrors(Task& task, const std::string& line) {
  const Descriptor errors = TRY(task.DescribeOpen(GuestFd{STDERR_FILENO}));
  const int flags = TRY(Checked(fcntl(errors.fd(), F_GETFL)));
  if ((flags & O_ACCMODE) != O_WRONLY && (flags & O_ACCMODE) != O_RDWR) return Errno{EBADF};
  const struct statx& info = errors.host_info();
  if (S_ISSOCK(info.stx_mode) && IsStreamSocket(errors.fd())) {
    return SendMessage(errors.fd(), line, -1, MSG_DONTWAIT);
  }
  if (S_ISREG(info.stx_mode) && IsLog(errors, flags)) return WriteAll(errors.fd(), line);
  const bool terminal = S_ISCHR(info.stx_mode) && info.stx_rdev_major == UNIX98_PTY_SLAVE_MAJOR;
  if (!terminal && !S_ISFIFO(info.stx_mode)) return Errno{EBADF};
  // The guest shares its descriptor's flags, so only one of our own can be made not to block.
  const OwnedFd own = TRY(task.kernel().view().host().Reopen(errors.fd(), O_WRONLY | O_NONBLOCK));
  return Succeeded(write(own.get(), line.data(), line.size()));
}

}  // namespace

void Reasons::Tell(Task* task, const AuditEvent& event) {
  // apt and others first try a name such as _http._tcp.example.com, and do well without it.
  if (event.inbound() || event.host().starts_with('_')) return;
  const std::string sentence = Sentence(event);
  Keep(sentence);
  const absl::Time now = MonotonicNow();
  if (task == nullptr || rested_ > now + (kBurst - 1) * kInterval) return;
  if (!IsNews(*task, sentence)) return;
  const std::string more = has_file_ ? Cat(" All denials: ", kDenialsPath) : "";
  if (WriteToErrors(*task, Cat("picket: ", sentence, more, "\n")).ok()) {
    rested_ = std::max(rested_, now) + kInterval;
  }
}

bool Reasons::IsNews(Task& task, const std::string& sentence) {
  if (told_.size() >= kMaxTold) told_.clear();
  return told_.insert(absl::HashOf(platform::HostPid(task.process().leader), sentence)).second;
}

void Reasons::Keep(const std::string& sentence) {
  if (!is_kept_.insert(sentence).second) std::erase(kept_, sentence);
  kept_.push_back(sentence);
  if (kept_.size() <= kMaxKept) return;
  is_kept_.erase(kept_.front());
  kept_.pop_front();
}

std::string Reasons::Text() const {
  return Cat(absl::StrJoin(kept_, "\n"), kept_.empty() ? "" : "\n");
}

}  // namespace picket::sentry
