// Commands and terminals. The sandbox's monitor holds them, so they outlast a client and the
// server.

#include <sys/ioctl.h>

#include <csignal>

#include "absl/strings/escaping.h"
#include "base/status.h"
#include "base/strings.h"
#include "server/connect.h"

namespace picket::server {
namespace {

using sandbox::Link;

// The client's own deadline passes first, so that it reports a timeout and not a kill.
constexpr std::chrono::milliseconds kKillAfterDeadline(50);

absl::StatusOr<wire::Reply::Status> StatusOfSandbox(const Request& request) {
  return TRY_STATUS(Ask(request.address(), &wire::Call::set_status)).reply().status();
}

absl::StatusOr<uint32_t> SelectedPid(const Request& request, const Json& call) {
  const Json& selector = call.at("process");
  if (!selector.contains("tag")) return selector.at("pid").get<uint32_t>();
  const wire::Reply::Status status = TRY_STATUS(StatusOfSandbox(request));
  for (const wire::Reply::Status::Command& command : status.commands()) {
    if (selector["tag"] == command.request().tag()) return command.pid();
  }
  return absl::NotFoundError("no command has the tag " + JsonText(selector["tag"]));
}

absl::StatusOr<Link> AskOfCommand(const Request& request, const Json& call,
                                  void (wire::Call::*what)(uint32_t)) {
  wire::Call order;
  (order.*what)(TRY_STATUS(SelectedPid(request, call)));
  return Link::Open(request.address(), order);
}

Json ProcessEvent(const char* kind, Json value) { return {{"event", {{kind, std::move(value)}}}}; }

Json EndEvent(const wire::Reply::Ended& ended) {
  const bool exited = ended.signal() == 0;
  const std::string status =
      exited ? Cat("exit status ", ended.status()) : Cat("signal ", ended.signal());
  Json end = {{"exitCode", exited ? ended.status() : -1}, {"exited", exited}, {"status", status}};
  if (ended.status() != 0)
    end["error"] = ended.message().empty() ? status : Cat(status, ": ", ended.message());
  return ProcessEvent("end", end);
}

absl::Status RelayEvents(absl::StatusOr<Link> opened, Stream& stream) {
  Link link = TRY_STATUS(std::move(opened));
  if (link.reply().has_ended()) return absl::InvalidArgumentError(link.reply().ended().message());
  link.TakeDescriptor();  // Or closing the input would not end it.
  TRY_STATUS(stream.Send(ProcessEvent("start", {{"pid", link.reply().pid()}})));
  while (true) {
    TRY_STATUS(stream.Await(link.fd(), ProcessEvent("keepalive", Json::object())));
    TRY_STATUS(link.Advance(Link::kUsualPatience));
    if (link.reply().has_ended()) return stream.Send(EndEvent(link.reply().ended()));
    const wire::Reply::Output& output = link.reply().output();
    constexpr std::array kNames = {"stdout", "stderr", "pty"};
    TRY_STATUS(stream.Send(
        ProcessEvent("data", {{kNames.at(output.stream()), absl::Base64Escape(output.data())}})));
  }
}

absl::StatusOr<Link> StartProcess(const Request& request, const Json& call) {
  const Json& process = call.at("process");
  const std::optional<sandbox::UserIds> user = TRY_STATUS(request.User());
  wire::Call order;
  wire::RunRequest& run = *order.mutable_run();
  run.add_arguments(process.at("cmd").get<std::string>());
  for (const std::string word : process.value("args", Json::array())) run.add_arguments(word);
  Json variables = user && user->uid == 0
                       ? Json{{"HOME", "/root"}, {"USER", "root"}, {"LOGNAME", "root"}}
                       : Json::object();
  variables.update(Json::parse(request.sandbox.environment));
  variables.update(process.value("envs", Json::object()));
  for (const auto& [name, value] : variables.items())
    run.add_environment(Cat(name, "=", value.get<std::string>()));
  run.set_directory(InSandbox(process.value("cwd", ""), user));
  if (user) {
    run.mutable_user()->set_uid(user->uid);
    run.mutable_user()->set_gid(user->gid);
  }
  if (call.contains("pty")) {
    const Json size = call["pty"].value("size", Json::object());
    run.mutable_terminal()->set_rows(size.value("rows", 24));
    run.mutable_terminal()->set_columns(size.value("cols", 80));
  }
  run.set_input(call.value("stdin", true));
  run.set_tag(call.value("tag", ""));
  run.set_detachable(true);
  if (const auto timeout = TimeoutOf(request))
    run.set_timeout(std::chrono::nanoseconds(*timeout + kKillAfterDeadline).count());
  return Link::Open(request.address(), order);
}

absl::Status StartRoute(Request& request) {
  const Json call = TRY_STATUS(ReadCall(request));
  Stream stream(request);
  return stream.End(RelayEvents(StartProcess(request, call), stream));
}

absl::Status AttachRoute(Request& request) {
  const Json call = TRY_STATUS(ReadCall(request));
  Stream stream(request);
  return stream.End(RelayEvents(AskOfCommand(request, call, &wire::Call::set_attach), stream));
}

absl::Status ListProcessesRoute(Request& request) {
  TRY_STATUS(ReadCall(request));
  Json processes = Json::array();
  const wire::Reply::Status status = TRY_STATUS(StatusOfSandbox(request));
  for (const wire::Reply::Status::Command& command : status.commands()) {
    const wire::RunRequest& run = command.request();
    Json config = {{"cmd", run.arguments(0)},
                   {"args", std::vector(run.arguments().begin() + 1, run.arguments().end())}};
    for (const std::string& variable : run.environment()) {
      config["envs"][variable.substr(0, variable.find('='))] =
          variable.substr(variable.find('=') + 1);
    }
    if (!run.directory().empty()) config["cwd"] = run.directory();
    processes.push_back({{"pid", command.pid()}, {"config", config}});
    if (!run.tag().empty()) processes.back()["tag"] = run.tag();
  }
  return request.Reply(200, {{"processes", processes}});
}

absl::Status InputRoute(Request& request) {
  const Json call = TRY_STATUS(ReadCall(request));
  const std::string encoded = call.at("input").value("stdin", call.at("input").value("pty", ""));
  std::string bytes;
  if (!absl::Base64Unescape(encoded, &bytes))
    return absl::InvalidArgumentError("the input is not base64");
  const OwnedFd input =
      TRY_STATUS(AskOfCommand(request, call, &wire::Call::set_input)).TakeDescriptor();
  TRY_STATUS(sandbox::WriteInput(input.get(), bytes, Link::kUsualPatience));
  return request.Reply(200, Json::object());
}

absl::Status CloseInputRoute(Request& request) {
  TRY_STATUS(AskOfCommand(request, TRY_STATUS(ReadCall(request)), &wire::Call::set_close_input));
  return request.Reply(200, Json::object());
}

absl::Status ResizeRoute(Request& request) {
  const Json call = TRY_STATUS(ReadCall(request));
  const Json& size = call.at("pty").at("size");
  const winsize window{size.value<uint16_t>("rows", 0), size.value<uint16_t>("cols", 0)};
  const OwnedFd master =
      TRY_STATUS(AskOfCommand(request, call, &wire::Call::set_input)).TakeDescriptor();
  if (ioctl(master.get(), TIOCSWINSZ, &window) != 0)
    return absl::FailedPreconditionError("the command has no terminal");
  return request.Reply(200, Json::object());
}

absl::Status SignalRoute(Request& request) {
  const Json call = TRY_STATUS(ReadCall(request));
  const Json& signal = call.at("signal");
  const bool kills = signal == "SIGNAL_SIGKILL" || signal == SIGKILL;
  if (!kills && signal != "SIGNAL_SIGTERM" && signal != SIGTERM) {
    return absl::InvalidArgumentError("the signal must be SIGNAL_SIGTERM or SIGNAL_SIGKILL");
  }
  wire::Call order;
  order.mutable_signal()->set_pid(TRY_STATUS(SelectedPid(request, call)));
  order.mutable_signal()->set_number(kills ? SIGKILL : SIGTERM);
  TRY_STATUS(Link::Open(request.address(), order));
  return request.Reply(200, Json::object());
}

absl::Status SandboxHealthRoute(Request& request) {
  TRY_STATUS(StatusOfSandbox(request));
  return request.http.Respond(204);
}

constexpr auto kProcessRoutes = std::to_array<Route>({
    {"GET", "/health", SandboxHealthRoute},
    {"POST", "/process.Process/Start", StartRoute},
    {"POST", "/process.Process/Connect", AttachRoute},
    {"POST", "/process.Process/List", ListProcessesRoute},
    {"POST", "/process.Process/SendInput", InputRoute},
    {"POST", "/process.Process/CloseStdin", CloseInputRoute},
    {"POST", "/process.Process/Update", ResizeRoute},
    {"POST", "/process.Process/SendSignal", SignalRoute},
});

}  // namespace

std::span<const Route> ProcessRoutes() { return kProcessRoutes; }

}  // namespace picket::server
