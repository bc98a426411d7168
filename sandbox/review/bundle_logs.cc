// A bundle's logs, and what they show. They were masked when they were written.

#include <map>
#include <set>

#include "absl/strings/str_replace.h"
#include "base/status.h"
#include "base/strings.h"
#include "sandbox/audit_chain.h"
#include "sandbox/review/bundle.h"
#include "sandbox/review/logged_event.h"

namespace picket::sandbox {
namespace {

constexpr size_t kShownOutput = size_t{32} * 1024;

// The log has escaped a terminal's codes. Those that only set colours would be in the way here.
std::string WithoutColours(std::string_view text) {
  constexpr std::string_view kStart = "\\x1b[";
  std::string plain;
  for (size_t at = 0; (at = text.find(kStart)) != text.npos;) {
    const size_t end = text.find_first_not_of("0123456789;", at + kStart.size());
    // grep and gcc put an erasure after each.
    const bool colour = end != text.npos && (text[end] == 'm' || text[end] == 'K');
    plain += text.substr(0, colour ? at : at + 1);
    text.remove_prefix(colour ? end + 1 : at + 1);
  }
  return absl::StrReplaceAll(plain.append(text), {{"\\x0d\n", "\n"}});
}

class LogReader {
 public:
  LogReader(OwnedFd commands, OwnedFd output, Dossier& dossier)
      : commands_(std::move(commands)), output_(std::move(output)), dossier_(dossier) {}

  absl::Status Read(std::string_view line) {
    const std::optional<LoggedEvent> parsed = LoggedEvent::Parse(line);
    if (!parsed) return absl::OkStatus();
    const LoggedEvent& event = *parsed;
    const std::string& type = event["type"];
    if (type == "output") return ReadOutput(event);
    if (type == "package") ReadPackage(event);
    if (type == "exec" || type == "exit") ReadCommand(event);
    if (type == "run") dossier_.ending = event.Detail();
    if (type == "approval") {
      if (event["answer"] != "pending") {
        dossier_.approvals.Add({event.Subject(), event.Detail(), 1, event["verdict"] == "deny"});
      }
    } else if (event["verdict"] == "deny") {
      const std::string by =
          type == "exec" || event["program"].empty() ? "" : Cat(" by ", event["program"]);
      dossier_.denials.Add({event.Subject(), Cat(type, by, "; ", event.Detail())});
    } else if (type == "connect" && event["phase"] == "open") {
      dossier_.hosts.Add({event.Subject(), Cat("by ", event["program"], "; ", event.Detail())});
    } else if (type == "file") {
      ++(event["access"] == "read" ? dossier_.files_read : dossier_.files_written);
    }
    const bool of_commands =
        type == "exec" || type == "exit" || type == "approval" || type == "run";
    return of_commands ? Append(commands_, Cat(line, "\n")) : absl::OkStatus();
  }

  void Finish() {
    for (Item& command : started_) dossier_.commands.Add(std::move(command));
    dossier_.commands.LeaveOut(commands_left_out_);
    CutOutput();
  }

 private:
  absl::Status ReadOutput(const LoggedEvent& event) {
    const std::string& left_out = event["bytes_left_out"];
    const std::string text = Cat(
        left_out.empty() ? "" : Cat("\n[", left_out, " bytes of ", event["stream"], " left out]\n"),
        WithoutColours(event["text"]));
    dossier_.output += text;
    if (dossier_.output.size() > 2 * kShownOutput) CutOutput();
    return Append(output_, text);
  }

  void CutOutput() {
    if (dossier_.output.size() <= kShownOutput) return;
    dossier_.output.erase(0, dossier_.output.size() - kShownOutput);
    dossier_.output_cut = true;
  }

  void ReadCommand(const LoggedEvent& event) {
    if (event["verdict"] == "allow" && started_.size() == ItemList::kMaxItems) {
      ++commands_left_out_;
    } else if (event["verdict"] == "allow") {
      running_[event["command"]] = started_.size();
      started_.push_back({event.Subject(), event.Detail()});
    } else if (const auto ended =
                   running_.extract(event["type"] == "exit" ? event["command"] : "")) {
      Item& command = started_[ended.mapped()];
      command.remark = Cat(event.Detail(), "; ", command.remark);
      command.bad = !event["status"].empty() && event["status"] != "0";
    }
  }

  void ReadPackage(const LoggedEvent& event) {
    const std::string& action = event["action"];
    if (action == "script") return dossier_.install_scripts.Add({event.Subject(), event.Detail()});
    if (action == "install") dossier_.installs.Add({event.Subject(), event.Detail()});
    if (!event["error"].empty()) {
      dossier_.omissions.Add(
          {event.Subject(), Cat("its dependencies are not known: ", event["error"])});
    }
    const std::string list = action == "lock" ? "added" : "packages";
    const std::string source = action == "lock" ? Cat("in ", event["path"]) : "installed";
    for (const std::string& package : event.List(list)) {
      if (dependencies_.insert(package).second) {
        dossier_.dependencies.Add({package, Cat(event["manager"], ", ", source)});
      }
    }
  }

  OwnedFd commands_;
  OwnedFd output_;
  Dossier& dossier_;
  std::vector<Item> started_;
  std::map<std::string, size_t> running_;  // From a command's number into `started_`.
  size_t commands_left_out_ = 0;
  std::set<std::string> dependencies_;
};

}  // namespace

absl::Status AddLogs(const BundleFolder& folder, int log, Dossier& dossier) {
  const OwnedFd copy = TRY_STATUS(folder.Create("audit.jsonl"));
  TRY_STATUS(Explain(CopyContent(log, copy.get()), "cannot copy the audit log into the bundle"));
  OwnedFd commands = TRY_STATUS(folder.Create("command-log.jsonl"));
  LogReader reader(std::move(commands), TRY_STATUS(folder.Create("output.txt")), dossier);
  AuditChain chain;
  TRY_STATUS(ForEachLine(log, [&](std::string_view line) {
    ++dossier.log_lines;
    if (chain.Follow(line) == AuditChain::Link::kBroken) {
      dossier.omissions.Add({Cat("audit.jsonl:", dossier.log_lines), "the hash chain breaks here"});
    }
    return reader.Read(line);
  }));
  reader.Finish();
  dossier.log_hash = chain.head();
  return absl::OkStatus();
}

}  // namespace picket::sandbox
