#include "cli/policy/learn.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/strings.h"
#include "base/within.h"
#include "cli/policy/programs.h"
#include "policy/glob.h"
#include "policy/requests.h"
#include "sandbox/audit_chain.h"
#include "sandbox/audit_line.h"
#include "sandbox/paths.h"
#include "sandbox/review/logged_event.h"

namespace picket::cli {
namespace {

using policy::Draft;
using sandbox::LoggedEvent;
using Texts = Draft::Texts;
using enum Draft::Effect;

// More written files than this in one folder become the folder.
constexpr int kMostFiles = 8;
// Of a temporary file's name, as in sedAb3xYz.
constexpr size_t kStablePrefix = 3;
constexpr uint16_t kHttpPort = 80;

constexpr auto kWithSubcommands = std::to_array<std::string_view>(
    {"apt", "apt-get", "cargo", "gh", "git", "go", "npm", "pip", "pip3", "pnpm", "uv", "yarn"});

std::string LastName(const std::string& path) { return path.substr(path.rfind('/') + 1); }

// Whether a rule on commands takes it as it stands.
bool IsPlain(const std::string& word) {
  const auto plain = [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("+-./@_[", c);
  };
  return !word.empty() && word[0] != '-' && word != "..." && std::ranges::all_of(word, plain);
}

// The log has "\xNN" for a byte that cannot be printed.
std::string GlobOf(const std::string& path) {
  std::string glob;
  for (const absl::string_view part : absl::StrSplit(path, "\\x")) {
    const bool first = part.data() == path.data();
    glob +=
        Cat(first ? "" : "?", policy::EscapeGlob(Cat(first ? part : absl::ClippedSubstr(part, 2))));
  }
  return glob;
}

// "a/b" has "a", which has "".
std::string FolderOf(const std::string& path) {
  return path.substr(0, path.find('/') == path.npos ? 0 : path.rfind('/'));
}

bool IsBeneath(const Texts& folders, std::string path) {
  while (!(path = FolderOf(path)).empty()) {
    if (folders.contains(path)) return true;
  }
  return false;
}

class Learner {
 public:
  void See(const LoggedEvent& event) {
    const std::string& type = event["type"];
    if (type == "run" && event["phase"] == "start") return SeeStart(event);
    if (event["verdict"] == "deny") return SeeDenial(event);
    if (event["verdict"] != "allow") return;
    if (type == "exec") SeeExec(event);
    if (type == "file" && event["access"] == "write") SeeWrite(event);
    if (type == "dns") looked_up_.insert(event["destination"]);
    if (type == "connect" && event["direction"] == "out") SeeConnection(event);
    if (type == "http") SeeRequest(event);
    if (type == "approval") {
      draft_.Add(kWider, Cat("a person approved this, and is no longer asked: ", event.Subject()));
    }
  }

  absl::StatusOr<Draft> Finish() {
    if (draft_.mode.empty()) return absl::InvalidArgumentError("the log records no `picket run`");
    FinishPaths();
    FinishNetwork();
    draft_.Add(kOther, "the guest chose what is listed here: read it before you use it");
    draft_.Add(kOther,
               "a log does not show limits, secrets.expose, ca_files, review_paths or rules that "
               "refused nothing: copy those from the run's policy");
    return std::move(draft_);
  }

 private:
  struct Command {
    std::string rule;          // Its own, or that of the command that it runs as a part of.
    bool through_env = false;  // A script whose "#!" line names env.
  };

  void SeeStart(const LoggedEvent& event) {
    draft_.mode = event["mode"];
    commands_.clear();
    for (const std::string& option : event.List("options")) {
      if (!option.starts_with("--allow-host ")) draft_.options.insert(option);
    }
  }

  // From the workspace. Empty for the workspace itself, and for what is outside.
  std::string Relative(const std::string& path) const {
    if (workspace_.empty() || path == workspace_ || !IsWithin(path, workspace_)) return "";
    return path.substr(workspace_.size() + 1);
  }

  void SeeDenial(const LoggedEvent& event) {
    draft_.Add(kOther, "what was denied in the run is not listed as allowed");
    if (event["type"] == "exec") {
      draft_.Add(kWider,
                 Cat("this was denied, and runs if its program is listed: ", event.Subject()));
    }
    const std::string path = event["type"] == "file" ? Relative(event["path"]) : "";
    if (path.empty() || !event["new_path"].empty()) return;
    if (event["rule"].starts_with("hidden_paths "))
      draft_.hidden_paths.insert(Draft::PathRule(GlobOf(path)));
    if (event["rule"].starts_with("readonly_paths "))
      draft_.readonly_paths.insert(Draft::PathRule(GlobOf(path)));
  }

  // Empty if no rule would match it again.
  std::string ProgramOf(const LoggedEvent& event, bool is_script) const {
    const std::string& called = event["called"];
    const std::string name = LastName(called);
    const std::string first = LastName(event.List("arguments")[0]);
    if (!is_script && first != name && first != "-" + name) return "";
    const std::string path =
        sandbox::Normalize(called.starts_with('/') ? called : Cat(event["directory"], "/", called));
    std::string program = path;
    if (const std::string relative = Relative(path); !relative.empty()) {
      program = "./" + relative;
    } else if (IsWithin(path, "/tmp") || IsWithin(path, "/proc") || IsWithin(path, "/dev")) {
      return "";
    } else if (FindProgram(name) == path) {
      program = name;
    }
    return IsPlain(program) ? program : "";
  }

  void SeeExec(const LoggedEvent& event) {
    const std::span<const std::string> arguments = event.List("arguments");
    if (event["parent"].empty()) workspace_ = event["directory"];
    const Command parent = commands_[event["parent"]];
    Command& command = commands_[event["command"]] = {parent.rule};
    if (parent.through_env) return;

    const auto own = std::ranges::find(arguments, event["called"]);
    const bool is_script = own != arguments.end() && own != arguments.begin() &&
                           LastName(arguments[0]) != LastName(*own);
    std::string rule = arguments.empty() ? "" : ProgramOf(event, is_script);
    if (rule.empty()) return AllowAsChild(parent);
    const auto next = (is_script ? own : arguments.begin()) + 1;
    if (std::ranges::count(kWithSubcommands, rule) > 0 && next != arguments.end() &&
        IsPlain(*next)) {
      rule += " " + *next;
    }
    command = {rule, is_script && LastName(arguments[0]) == "env"};
    draft_.auto_allow.insert(rule);
  }

  void AllowAsChild(const Command& parent) {
    if (parent.rule.empty()) {
      draft_.command_default = "allow";
      return draft_.Add(kWider, "no rule can name the first command, so all commands are allowed");
    }
    draft_.auto_allow.insert(parent.rule + " ...");
    draft_.Add(kWider, Cat(parent.rule, " ran a program that no rule can name, so it may run any"));
  }

  void SeeWrite(const LoggedEvent& event) {
    const std::string path = Relative(event["path"]);
    const std::string& operation = event["operation"];
    if ((operation == "remove" || operation == "rename") && created_.contains(path))
      temporary_.insert(path);
    if (operation == "create") created_.insert(path);
    written_.insert({path, Relative(event["new_path"])});
  }

  // The paths that were written, with a folder in place of names that may differ the next time.
  Texts WrittenPlaces() const {
    std::map<std::string, int> counts;
    for (const std::string& path : written_) ++counts[FolderOf(path)];
    Texts places;
    for (const std::string& path : written_) {
      const std::string folder = FolderOf(path);
      const bool whole =
          !folder.empty() && (temporary_.contains(path) || counts[folder] > kMostFiles);
      places.insert(IsWithin("/" + path, "/.git") ? ".git" : whole ? folder : path);
    }
    return places;
  }

  void FinishPaths() {
    written_.erase("");
    if (written_.empty()) {
      draft_.mode = "read-only";
      return;
    }
    const Texts places = WrittenPlaces();
    for (const std::string& path : places) {
      if (IsBeneath(places, path)) continue;
      std::string glob = GlobOf(path);
      if (temporary_.contains(path) && FolderOf(path).empty() && IsPlain(path)) {
        glob = GlobOf(path.substr(0, kStablePrefix)) + "*";
        draft_.Add(kWider, Cat(glob, " stands for the temporary file ", path));
      }
      draft_.writable_paths.insert(Draft::PathRule(glob));
    }
    // A list would make it writable too.
    if (!places.contains(".git")) draft_.readonly_paths.insert(".git");
  }

  void SeeConnection(const LoggedEvent& event) {
    const std::string& destination = event["destination"];
    if (event["protocol"] == "unix") {
      draft_.unix_sockets.insert(destination);
      return;
    }
    const absl::StatusOr<policy::Target> target = policy::Target::Parse(destination);
    if (!target.ok() || destination.find_first_of("*/") != destination.npos) return;
    draft_.allowed_hosts.insert(target->ToString());
    reached_.insert(target->name);
    const std::optional<policy::IpAddress> address = policy::IpAddress::Parse(event["address"]);
    if (target->name.empty() || target->name == policy::kHostName || !address) return;
    if (policy::Classify(*address).space != policy::AddressSpace::kPublic) {
      draft_.addresses[target->name].insert(address->ToString());
    }
  }

  void SeeRequest(const LoggedEvent& event) {
    const std::string& host = event["destination"];
    const std::string path = event["path"].substr(0, event["path"].find('?'));
    for (const std::string& secret : event.List("secrets")) {
      const bool plain = host.ends_with(Cat(":", kHttpPort));
      draft_.injected[secret].insert(plain ? "http://" + host : host);
    }
    auto& methods = requests_[host];
    if (!absl::StrContains(path, '*') && !path.ends_with("...") &&
        policy::UrlPath::ParseGlob(path).ok() && policy::ParseMethod(event["method"]).ok()) {
      methods[event["method"]].insert(path);
    } else {
      draft_.Add(kNarrower, Cat("no rule can name just this request: ", event.Subject()));
    }
  }

  void FinishNetwork() {
    for (const auto& [host, methods] : requests_) {
      draft_.allowed_hosts.erase(host);
      for (const auto& [method, paths] : methods)
        draft_.allowed_requests.push_back({host, {method}, paths});
    }
    for (const std::string& name : looked_up_) {
      if (reached_.contains(name) || !policy::NormalName(name)) continue;
      draft_.Add(kNarrower, Cat(name, " was looked up but not reached, and is left out"));
    }
  }

  Draft draft_{.command_default = "deny"};
  std::string workspace_;                    // The guest's path.
  std::map<std::string, Command> commands_;  // By number.
  Texts written_;
  Texts created_;
  Texts temporary_;
  Texts looked_up_;
  Texts reached_;
  std::map<std::string, std::map<std::string, Texts>> requests_;  // Paths, by host and method.
};

}  // namespace

absl::StatusOr<Draft> Learn(int log) {
  Learner learner;
  TRY_STATUS(sandbox::ForEachLine(log, [&](std::string_view line) {
    const std::optional<LoggedEvent> event = LoggedEvent::Parse(line);
    if (!event || event->version() > uint64_t{sandbox::kAuditVersion}) {
      return absl::FailedPreconditionError("the log is damaged, or needs a newer Picket");
    }
    learner.See(*event);
    return absl::OkStatus();
  }));
  return learner.Finish();
}

}  // namespace picket::cli
