// What the sentry and the gate report to the monitor, from the message to the review bundle.

#include <sys/stat.h>

#include <algorithm>

#include "base/strings.h"
#include "sandbox/approvals.h"
#include "sandbox/relay.h"
#include "sandbox/report.h"
#include "sandbox/review/bundle.h"
#include "sandbox/review/installs.h"
#include "sandbox/review/lock_files.h"
#include "sandbox/review/logged_event.h"
#include "sandbox/store.h"
#include "tests/fuzz/target.h"
#include "tests/support/scratch.h"
#include "wire/approvals.pb.h"

namespace picket::fuzz {
namespace {

using sandbox::Reporter;
using wire::AuditEvent;

constexpr const char* kMaskedValue = "masked-value-0123";

// Messages of the sentry's, and then whatever stops the sandbox.
void TakeReports(std::string_view pieces, sandbox::AuditLog& log, sandbox::Approvals& approvals) {
  for (Input input(pieces); !input.empty();) {
    const Reporter asker = input.Take<uint8_t>() % 2 == 0 ? Reporter::kSentry : Reporter::kGate;
    const auto report = input.TakeMessage<wire::Report>();
    if (report.has_audit()) log.RecordBatch(report.audit()).IgnoreError();
    if (report.has_question()) approvals.Take(asker, report.question()).IgnoreError();
    const int status =
        sandbox::ExitStatus(report.has_failed() ? sandbox::OutcomeOf(report.failed())
                                                : sandbox::OutcomeOf(report.exited()));
    Require(status >= 0 && status <= UINT8_MAX, "an exit status is one");
  }
  approvals.Close().IgnoreError();
  for (const std::string& answer : approvals.TakeAnswers(Reporter::kSentry)) {
    wire::Answer read;
    Require(read.ParseFromString(answer) && !read.approved(), "nothing is approved by itself");
  }
}

void RequireSoundLog(const sandbox::AuditLog& log) {
  sandbox::AuditChain chain;
  sandbox::ForEachLine(log.fd(), [&chain](std::string_view line) {
    Require(std::ranges::all_of(line, [](char byte) { return byte >= ' ' && byte <= '~'; }),
            "a line of the log is printable ASCII");
    Require(chain.Follow(line) == sandbox::AuditChain::Link::kSound, "the chain holds");
    Require(sandbox::LoggedEvent::Parse(line).has_value(), "a line of the log reads back");
    Require(line.find(kMaskedValue) == std::string::npos, "a secret is masked in the log");
    return absl::OkStatus();
  }).IgnoreError();
}

// Reports, and the two versions of a lock file that the guest has changed.
void MonitorRun(std::string_view bytes) {
  Input input(bytes);
  const test::Scratch state;
  std::filesystem::create_directories(sandbox::Store::SandboxesPath(state.path()) + "/name");
  sandbox::AuditLog log(state.Path("log"));
  policy::Masker masker;
  Require(masker.Add("TOKEN", kMaskedValue) && log.Prepare().ok(), "the log can be made");
  log.MaskWith(masker);
  sandbox::Installs installs;
  log.Watch([&installs](const AuditEvent& event) { installs.See(event); });
  sandbox::Relay relay({-1, -1, -1}, std::nullopt);
  TakeReports(input.TakePiece(), log,
              *sandbox::Approvals::Open({"name", state.path()}, log, relay).value());

  const std::string path(
      sandbox::kUsualLockFiles[input.Take<uint8_t>() % sandbox::kUsualLockFiles.size()]);
  std::string before(input.TakePiece());
  std::string after(input.TakeRest());
  const sandbox::ChangedFiles changed{
      {{path, S_IFREG | 0644, S_IFREG | 0644, [&] { return before; }, [&] { return after; }}}};
  installs.Record(changed, log).IgnoreError();
  RequireSoundLog(log);

  const auto folder = sandbox::BundleFolder::Open(state.Path("bundle")).value();
  const sandbox::BundlePlan plan{.sandbox = "name",
                                 .review_reason = [](const auto&) { return std::string(); }};
  Require(sandbox::WriteBundle(folder, plan, changed, log).ok(), "no guest can stop its bundle");
  const std::string page = state.Read("bundle/index.html");
  Require(page.find("<marquee") == std::string::npos, "the page has no markup of the guest's");
  Require(page.find(kMaskedValue) == std::string::npos, "a secret is masked in the page");
}

std::string ReportOfEvent(AuditEvent::Type type, bool allowed) {
  wire::AuditBatch batch;
  AuditEvent& event = *batch.add_events();
  event.set_type(type);
  event.set_allowed(allowed);
  event.set_command(1);
  event.set_pid(2);
  event.set_program("/usr/bin/npm");
  event.set_host("packages.example.com");
  event.set_path("/w/node_modules/a/package.json");
  event.set_reason(Cat("<marquee>\x1b\xe2\x80\xae", kMaskedValue));
  for (const char* word : {"npm", "install"}) event.add_arguments(word);
  wire::Report report;
  report.set_audit(batch.SerializeAsString());
  return Byte(0) + Piece(report.SerializeAsString());
}

Seeds SampleRuns() {
  wire::Question question;
  question.mutable_subject()->add_arguments("git");
  wire::Report asks;
  asks.set_question(question.SerializeAsString());
  wire::Report exits;
  exits.mutable_exited()->add_stats()->set_name("openat");
  const std::string install = ReportOfEvent(AuditEvent::EXEC, true);
  Seeds seeds = {Piece(Byte(0) + Piece(asks.SerializeAsString()) + Byte(0) +
                       Piece(exits.SerializeAsString()))};
  for (int type = 0; type < AuditEvent::Type_ARRAYSIZE; ++type) {
    seeds.push_back(
        Piece(install + ReportOfEvent(static_cast<AuditEvent::Type>(type), type % 2 == 1)));
  }
  const std::string packages = R"({"packages":{"node_modules/a":{"version":"1.0"}}})";
  const std::string toml = "[[package]]\nname = \"a\"\nversion = \"1.0\"\n";
  const std::map<std::string_view, std::string> contents = {
      {"package.json", R"({"dependencies":{"a":"^1"}})"},
      {"package-lock.json", packages},
      {"yarn.lock", "\"@a/b@^1\":\n  version \"1.0\"\n"},
      {"pnpm-lock.yaml", "packages:\n  /a@1.0(b):\n    dev: true\n"},
      {"requirements.txt", Cat("a[b]==1.0 # <marquee>", kMaskedValue, "\n")},
      {"Cargo.lock", toml},
      {"go.sum", "example.com/a v1.0/go.mod h1:x\n"}};
  for (const auto& [name, content] : contents) {
    const size_t index =
        std::ranges::find(sandbox::kUsualLockFiles, name) - sandbox::kUsualLockFiles.begin();
    seeds.push_back(Piece(install) + Byte(index) + Piece("") + content);
  }
  return seeds;
}

const Target kMonitor("monitor", {{MonitorRun, SampleRuns}}, 300);

}  // namespace
}  // namespace picket::fuzz
