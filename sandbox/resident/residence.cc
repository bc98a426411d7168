#include "sandbox/resident/residence.h"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/status.h"
#include "base/strings.h"
#include "sandbox/folder_socket.h"
#include "sandbox/own_programs.h"
#include "sandbox/report.h"
#include "wire/launch.h"

namespace picket::sandbox {
namespace {

constexpr size_t kMaxSessions = 128;
// So that previews leave room for files, and both for commands.
constexpr ptrdiff_t kMaxPreviews = 64;
constexpr ptrdiff_t kMaxHelpers = 96;
constexpr size_t kMaxSilentCallers = 64;
// Well within what a socket that polls as writable can take.
constexpr int kOrdersPerTurn = 16;

absl::Status OutOfTurn() { return absl::InternalError("the sentry sent a report out of turn"); }

std::string_view VariableName(std::string_view variable) {
  return variable.substr(0, variable.find('='));
}

}  // namespace

absl::Status MakeResident(wire::Spec& spec) {
  spec.set_resident(true);
  wire::Mount& helper = *spec.add_mounts();
  helper.set_guest_path(wire::kHelperPath);
  helper.mutable_host()->set_path(TRY_STATUS(FindBesideSelf("picket-helper")));
  helper.set_read_only(true);
  return absl::OkStatus();
}

absl::Status Residence::Listen() {
  constexpr std::string_view kWhat = "cannot listen for commands";
  folder_ = TRY_STATUS(Explain(OpenSandboxFolder(plan_.address.state, plan_.address.name), kWhat));
  listener_ = TRY_STATUS(Explain(ListenInFolder(folder_.get(), kControlSocket), kWhat));
  return absl::OkStatus();
}

void Residence::Leave() {
  if (listener_.valid()) unlinkat(folder_.get(), kControlSocket, 0);
  listener_ = OwnedFd();
  callers_.clear();
}

absl::Status Residence::Open() {
  open_ = true;
  if (std::exchange(ending_, Ending::kNone) == Ending::kReset) Note("reset");
  Conclude(failure_);
  if (plan_.on_open) std::exchange(plan_.on_open, nullptr)();
  return failure_;
}

absl::Status Residence::Close(Outcome& outcome) {
  if (std::exchange(open_, false) && ending_ != Ending::kNone &&
      outcome.kind == Outcome::Kind::kSignaled) {
    outcome = {.kind = Outcome::Kind::kExited, .stats = std::move(outcome.stats)};
  }
  const bool expired = outcome.kind == Outcome::Kind::kTimedOut;
  const std::string why = Cat(expired ? "the sandbox has expired" : "the sandbox has stopped",
                              outcome.message.empty() ? "" : ": ", outcome.message);
  for (auto& [id, session] : sessions_) {
    session.OnEnded({Outcome::Kind::kSignaled, SIGKILL, why});
    failure_.Update(session.Finish());
  }
  sessions_.clear();
  orders_.clear();
  pausing_.clear();
  freezers_.clear();
  paused_ = false;
  return failure_;
}

void Residence::Conclude(const absl::Status& status) {
  for (const OwnedFd& caller : std::exchange(awaiting_end_, {})) {
    SendReply(caller.get(), ReplyOf(status));
  }
}

void Residence::Watch(int control, std::vector<pollfd>& watched) const {
  if (!IsServing(control)) return;
  watched.push_back({listener_.get(), POLLIN});
  if (!orders_.empty()) watched.push_back({control, POLLOUT});
  for (const OwnedFd& caller : callers_) watched.push_back({caller.get(), POLLIN});
  for (const OwnedFd& caller : freezers_) watched.push_back({caller.get(), POLLIN});
  for (const auto& [id, session] : sessions_) session.Watch(watched);
}

Session::Clock::time_point Residence::wake_at() const {
  auto earliest = Session::Clock::time_point::max();
  if (ending_ != Ending::kNone) return earliest;
  for (const auto& [id, session] : sessions_) earliest = std::min(earliest, session.wake_at());
  return earliest;
}

absl::Status Residence::Step(int control, std::span<const pollfd> watched) {
  if (!IsServing(control)) return failure_;
  ReadyEvents ready;
  for (const pollfd& entry : watched) {
    if (entry.revents != 0) ready[entry.fd] |= entry.revents;
  }
  if (freezers_.remove_if([&](const OwnedFd& one) { return ready.contains(one.get()); }) > 0) {
    ResumeIfFree();
  }
  for (auto at = sessions_.begin(); at != sessions_.end();) {
    failure_.Update(at->second.Step(ready));
    if (at->second.done()) failure_.Update(at->second.Finish());
    at = at->second.done() ? sessions_.erase(at) : std::next(at);
  }
  if (ready.contains(listener_.get())) Accept();
  callers_.remove_if([this](OwnedFd& caller) { return !Hear(caller); });
  for (int sent = 0; (ready[control] & POLLOUT) != 0 && sent < kOrdersPerTurn && !orders_.empty();
       ++sent, orders_.pop_front()) {
    const Order& order = orders_.front();
    // If it is ending, the supervisor hears of that anyway.
    SendMessage(control, order.command.SerializeAsString(), order.fd.get(), MSG_DONTWAIT)
        .IgnoreError();
  }
  return failure_;
}

void Residence::Accept() {
  OwnedFd caller(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
  if (caller.valid()) callers_.push_back(std::move(caller));
  if (callers_.size() > kMaxSilentCallers) callers_.pop_front();
}

bool Residence::Hear(OwnedFd& caller) {
  const Result<Message> packet = ReceivePacket(caller.get());
  if (!packet.ok()) return packet.Is(EAGAIN);
  wire::Call call;
  const absl::Status answered = call.ParseFromString(packet->bytes)
                                    ? Answer(call, caller)
                                    : absl::InvalidArgumentError("the call is malformed");
  if (caller.valid()) SendReply(caller.get(), ReplyOf(answered));
  return false;
}

absl::Status Residence::Answer(const wire::Call& call, OwnedFd& caller) {
  switch (call.kind_case()) {
    case wire::Call::kRun:
      return Run(call.run(), caller);
    case wire::Call::kStatus:
      SendReply(std::exchange(caller, {}).get(), DescribeSelf());
      break;
    case wire::Call::kPause:
    case wire::Call::kFreeze:
      if (call.has_pause() && !std::exchange(paused_, true)) Note("pause");
      pausing_.push_back({std::move(caller), call.has_freeze()});
      OrderPause(true);
      break;
    case wire::Call::kResume:
      if (std::exchange(paused_, false)) Note("resume");
      ResumeIfFree();
      break;
    case wire::Call::kStop:
    case wire::Call::kDiscard:
    case wire::Call::kReset:
      ending_ = std::max(ending_, call.has_reset()  ? Ending::kReset
                                  : call.has_stop() ? Ending::kStop
                                                    : Ending::kDiscard);
      awaiting_end_.push_back(std::move(caller));
      break;
    case wire::Call::kLayer: {
      const OwnedFd layer = TRY_STATUS(plan_.open_layer());
      SendReply(std::exchange(caller, {}).get(), {}, layer.get());
      break;
    }
    case wire::Call::kBundle:
      return plan_.write_bundle(call.bundle());
    case wire::Call::kPatch: {
      wire::Reply reply;
      const auto& paths = call.patch().paths();
      reply.mutable_output()->set_data(TRY_STATUS(plan_.make_patch({paths.begin(), paths.end()})));
      SendReply(std::exchange(caller, {}).get(), reply);
      break;
    }
    case wire::Call::kNoteSnapshot:
      Note("snapshot", call.note_snapshot());
      break;
    case wire::Call::kAttach:
    case wire::Call::kSignal:
    case wire::Call::kInput:
    case wire::Call::kCloseInput:
      return AnswerAboutCommand(call, caller);
    default:
      return absl::UnimplementedError("an earlier Picket started this sandbox; start it again");
  }
  return absl::OkStatus();
}

absl::Status Residence::AnswerAboutCommand(const wire::Call& call, OwnedFd& caller) {
  // All but one are 0.
  const uint32_t pid = call.attach() | call.signal().pid() | call.input() | call.close_input();
  const auto found = std::ranges::find_if(sessions_, [pid](const auto& entry) {
    return entry.second.running() && entry.second.pid() == pid && !entry.second.request().helper();
  });
  if (found == sessions_.end()) return absl::NotFoundError(Cat("no command has the pid ", pid));
  Session& session = found->second;
  if (call.has_attach()) return session.AddWatcher(caller);
  if (call.has_signal()) session.Signal(call.signal().number());
  if (call.has_close_input()) session.CloseInput();
  if (!call.has_input()) return absl::OkStatus();
  if (session.input() < 0) return absl::FailedPreconditionError("the command has no open input");
  SendReply(std::exchange(caller, {}).get(), {}, session.input());
  return absl::OkStatus();
}

absl::StatusOr<wire::Process> Residence::ProcessOf(const wire::RunRequest& request) const {
  if (request.arguments().empty()) return absl::InvalidArgumentError("no command was given");
  wire::Process process = plan_.defaults;
  process.clear_arguments();
  if (request.helper()) process.add_arguments(wire::kHelperPath);
  process.mutable_arguments()->MergeFrom(request.arguments());
  *process.mutable_environment() = request.environment();
  TRY_STATUS(plan_.guard(process));
  for (const std::string& usual : plan_.defaults.environment()) {
    if (std::ranges::count(request.environment(), VariableName(usual), VariableName) == 0) {
      process.add_environment(usual);
    }
  }
  const std::string& directory = request.directory();
  process.set_working_directory(
      directory.starts_with('/') ? directory : Cat(process.working_directory(), "/", directory));
  if (request.has_user()) {
    process.set_uid(request.user().uid());
    process.set_gid(request.user().gid());
    process.clear_groups();
  }
  process.set_terminal(request.has_terminal());
  process.set_helper(request.helper());
  return process;
}

absl::Status Residence::Run(wire::RunRequest request, OwnedFd& caller) {
  constexpr std::string_view kWhat = "cannot start a command";
  if (paused_ && !request.helper()) {
    return absl::FailedPreconditionError(Cat("sandbox ", plan_.address.name,
                                             " is paused; `picket resume ", plan_.address.name,
                                             "` lets it go on"));
  }
  const auto is_helper = [](const auto& entry) { return entry.second.request().helper(); };
  const auto is_preview = [](const wire::RunRequest& one) {
    return one.helper() && !one.arguments().empty() && one.arguments(0) == "connect";
  };
  const auto previews = std::ranges::count_if(
      sessions_, [&](const auto& entry) { return is_preview(entry.second.request()); });
  if (sessions_.size() == kMaxSessions || (is_preview(request) && previews == kMaxPreviews) ||
      (request.helper() && std::ranges::count_if(sessions_, is_helper) == kMaxHelpers)) {
    return absl::ResourceExhaustedError("the sandbox has too many commands at once");
  }
  OwnedFd file =
      TRY_STATUS(Explain(MemoryFile(TRY_STATUS(ProcessOf(request)).SerializeAsString()), kWhat));
  if (const int64_t asked = request.max_output(); plan_.max_output && !request.helper()) {
    request.set_max_output(asked > 0 ? std::min(asked, *plan_.max_output) : *plan_.max_output);
  }
  const uint64_t id = ++last_session_;
  Session session(std::move(request), audit_, [this, id](int number) {
    wire::Command::Signal& signal = *orders_.emplace_back().command.mutable_signal();
    signal.set_number(number);
    signal.set_process(id);
    signal.set_descendants(true);
  });
  for (OwnedFd& stream : TRY_STATUS(Explain(session.MakeStreams(), kWhat))) {
    orders_.emplace_back(Order{.fd = std::move(stream)}).command.set_next_descriptor(true);
  }
  orders_.emplace_back(Order{.fd = std::move(file)}).command.set_spawn(id);
  return sessions_.emplace(id, std::move(session)).first->second.AddWatcher(caller);
}

absl::Status Residence::Take(const wire::Report& report, OwnedFd fd) {
  if (report.has_paused()) {
    if (pausing_.empty()) return OutOfTurn();
    SendReply(pausing_.front().caller.get(), {});
    if (pausing_.front().freezes) freezers_.push_back(std::move(pausing_.front().caller));
    pausing_.pop_front();
    ResumeIfFree();
    return absl::OkStatus();
  }
  const auto found =
      sessions_.find(report.has_ended() ? report.ended().process() : report.spawned().process());
  if (found == sessions_.end()) return OutOfTurn();
  Session& session = found->second;
  if (report.has_ended()) {
    wire::Report::Exited exited;
    exited.set_wait_status(report.ended().wait_status());
    Outcome outcome = OutcomeOf(exited);
    if (const std::string why = plan_.explain_kill(); !why.empty()) outcome.message = why;
    session.OnEnded(std::move(outcome));
  } else if (const wire::Report::Spawned& spawned = report.spawned(); spawned.error().empty()) {
    // It is 0 if the process has gone already.
    return session.OnSpawned(std::max(spawned.pid(), 1U), std::move(fd));
  } else {
    wire::Report::Failed failed;
    failed.set_cause(spawned.cause());
    session.OnEnded({.kind = OutcomeOf(failed).kind, .message = spawned.error()});
  }
  return absl::OkStatus();
}

wire::Reply Residence::DescribeSelf() const {
  wire::Reply reply;
  wire::Reply::Status& status = *reply.mutable_status();
  status.set_paused(paused_);
  status.set_expires(plan_.expires);
  status.set_monitor(getpid());
  for (const auto& [id, session] : sessions_) {
    if (!session.running() || session.request().helper()) continue;
    wire::Reply::Status::Command& command = *status.add_commands();
    command.set_pid(session.pid());
    wire::RunRequest& request = *command.mutable_request() = session.request();
    for (auto* words : {request.mutable_arguments(), request.mutable_environment()}) {
      for (std::string& word : *words) word = audit_.masker().Mask(word);
    }
  }
  return reply;
}

void Residence::OrderPause(bool pause) { orders_.emplace_back().command.set_pause(pause); }

void Residence::ResumeIfFree() {
  if (!paused_ && pausing_.empty() && freezers_.empty()) OrderPause(false);
}

void Residence::Note(std::string_view action, std::string_view snapshot) {
  failure_.Update(audit_.Write(
      audit_.NewLine("sandbox").Text("action", action).TextIfAny("snapshot", snapshot)));
}

}  // namespace picket::sandbox
