#include "sandbox/review/installs.h"

#include <algorithm>
#include <optional>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/strings.h"
#include "policy/network.h"
#include "sandbox/review/lock_files.h"
#include "wire/audit.pb.h"

namespace picket::sandbox {
namespace {

using fs::changes::NameOf;
using Text = absl::string_view;
using wire::AuditEvent;

constexpr size_t kMaxKeptBytes = size_t{32} << 20;
constexpr size_t kOverhead = 64;
constexpr size_t kMaxListed = 5000;  // So that a line stays of a size that can be read.
constexpr size_t kMaxEntry = 256;

struct Manager {
  std::string_view name;
  // Words, each between spaces.
  std::string_view programs;
  std::string_view installing;  // Empty if it takes no verb, and installs what it lacks.
  std::string_view incidental;
};

constexpr Manager kManagers[] = {
    {"npm", " npm npm-cli.js ", " install i in add ci update up upgrade rebuild ", " exec x "},
    {"npm", " npx npx-cli.js ", "", ""},
    {"yarn", " yarn yarnpkg yarn.js ", " install add upgrade up ", ""},
    {"pnpm", " pnpm pnpm.cjs ", " install i add update up rebuild ", ""},
    {"pip", " pip pip3 __pip-runner__.py ", " install ", ""},
    {"uv", " uv ", " install add sync ", " run "},
    {"poetry", " poetry ", " install add update ", ""},
    {"apt", " apt apt-get ", " install upgrade dist-upgrade full-upgrade build-dep ", ""},
    {"cargo", " cargo ", " install add fetch update ", " build check test run "},
    {"go", " go ", " install get download tidy ", " build test run "},
};
// After one of these, a word such as "install" is some script's.
constexpr std::string_view kOtherVerbs = " run run-script test start help view info ";

bool IsAmong(std::string_view word, std::string_view words) {
  return !word.empty() && words.find(Cat(" ", word, " ")) != std::string_view::npos;
}

struct Invocation {
  std::string_view manager;
  bool incidental = false;
  size_t first = 0;  // The argument that names the manager.
};

// Passes over an interpreter and its options.
size_t ToolIndex(const std::vector<std::string>& words) {
  const std::string_view first = NameOf(words[0]);
  if (!first.starts_with("node") && !first.starts_with("python")) return 0;
  size_t at = 1;
  while (at < words.size() && words[at].starts_with('-')) ++at;
  return at;
}

std::optional<Invocation> InvocationOf(const std::vector<std::string>& words) {
  const size_t first = words.empty() ? 0 : ToolIndex(words);
  if (first >= words.size()) return std::nullopt;
  std::string_view tool = NameOf(words[first]);
  if (tool.starts_with("pip3.")) tool = "pip";
  for (const Manager& manager : kManagers) {
    if (!IsAmong(tool, manager.programs)) continue;
    if (manager.installing.empty()) return Invocation{manager.name, true, first};
    const auto rest = std::span(words).subspan(first + 1);
    for (const std::string& word : rest) {
      if (IsAmong(word, manager.installing)) return Invocation{manager.name, false, first};
      if (IsAmong(word, manager.incidental)) return Invocation{manager.name, true, first};
      if (IsAmong(word, kOtherVerbs)) return std::nullopt;
    }
    // Without a verb it installs, unless an option is such as --version.
    const auto is_option = [](const std::string& word) { return word.starts_with('-'); };
    if (manager.name == "yarn" && std::ranges::all_of(rest, is_option)) {
      return Invocation{"yarn", !rest.empty(), first};
    }
  }
  return std::nullopt;
}

// The name in `path` that follows `marker`, or nothing.
Text NameAfter(Text path, Text marker) {
  const size_t at = path.rfind(marker);
  if (at == Text::npos) return "";
  path.remove_prefix(at + marker.size());
  return path.substr(0, path.find('/'));
}

Text BeforeLast(Text text, char mark) { return text.substr(0, text.rfind(mark)); }

// "NAME@VERSION", if `path` is where `manager` puts a package. Otherwise empty.
std::string PackageAt(std::string_view manager, std::string_view whole_path) {
  const Text path = Absl(whole_path);
  Text name = Absl(NameOf(whole_path));
  if (manager == "apt" && absl::ConsumeSuffix(&name, ".deb")) {
    return absl::StrReplaceAll(BeforeLast(name, '_'), {{"_", "@"}, {"%3a", ":"}});
  }
  if (manager == "cargo" && absl::ConsumeSuffix(&name, ".crate")) {
    const size_t dash = name.rfind('-', name.find('.'));
    return dash == Text::npos ? "" : Cat(name.substr(0, dash), "@", name.substr(dash + 1));
  }
  constexpr Text kDownloads = "/cache/download/";
  if (manager == "go" && absl::ConsumeSuffix(&name, ".ziphash")) {
    const size_t from = path.find(kDownloads);
    if (from == Text::npos) return "";
    const Text module = path.substr(from + kDownloads.size());
    return Cat(module.substr(0, module.rfind("/@v/")), "@", name);
  }
  Text folder = Absl(NameOf(fs::changes::ParentOf(whole_path)));
  const bool python = manager == "pip" || manager == "uv" || manager == "poetry";
  if (python && name == "METADATA" && absl::ConsumeSuffix(&folder, ".dist-info")) {
    const size_t dash = folder.rfind('-');
    if (dash != Text::npos) return Cat(folder.substr(0, dash), "@", folder.substr(dash + 1));
  }
  return "";
}

// The package and the stage, if the exec runs a package's own code for its install.
std::optional<std::pair<std::string, std::string>> ScriptOf(std::string_view manager,
                                                            const AuditEvent& event) {
  if (!event.package_stage().empty()) return {{event.package(), event.package_stage()}};
  if (manager == "cargo" && NameOf(event.program()).starts_with("build-script-")) {
    return {{Cat(BeforeLast(NameAfter(event.program(), "/build/"), '-')), "build"}};
  }
  for (int i = 0; i < std::min(event.arguments_size(), 4); ++i) {
    const std::string& word = event.arguments(i);
    const bool hook = word.ends_with("_in_process.py") && i + 1 < event.arguments_size();
    if (manager == "pip" && (hook || absl::StrContains(word, "setup.py"))) {
      // pip unpacks a source into a folder named NAME_RANDOM.
      const Text folder = Absl(NameOf(event.directory()));
      const bool unpacked = absl::StrContains(event.directory(), "/pip-install-");
      return {{Cat(unpacked ? BeforeLast(folder, '_') : folder),
               hook ? event.arguments(i + 1) : "setup.py"}};
    }
    const Text file = Absl(NameOf(word));
    const Text stage = file.substr(file.rfind('.') + 1);
    if (manager == "apt" && word.starts_with("/var/lib/dpkg/") &&
        (stage == "preinst" || stage == "postinst")) {
      return {{Cat(stage == file ? "" : BeforeLast(file, '.')), Cat(stage)}};
    }
  }
  return std::nullopt;
}

std::vector<std::string> Without(const std::set<std::string>& all,
                                 const std::set<std::string>& taken) {
  std::vector<std::string> left;
  std::ranges::set_difference(all, taken, std::back_inserter(left));
  return left;
}

void AddList(AuditLine& line, std::string_view key, std::span<const std::string> texts) {
  line.Texts(key, texts.first(std::min(texts.size(), kMaxListed)), kMaxEntry);
  if (texts.size() > kMaxListed) line.Number(Cat(key, "_left_out"), texts.size() - kMaxListed);
}

// Masks first, since parsing may cut or change a value.
absl::StatusOr<std::set<std::string>> EntriesOf(const LockFormat& format,
                                                const ChangedFile::Reader& read,
                                                const policy::Masker& masker, size_t& room) {
  const std::string content = room == 0 ? "" : TRY_STATUS(read());
  room -= std::min(room, content.size());
  if (room == 0) return absl::ResourceExhaustedError("the lock files are too large to compare");
  const std::string text = masker.Mask(content);
  if (text.empty()) return std::set<std::string>();
  std::optional<std::set<std::string>> entries = format.parse(text);
  if (!entries) return absl::InvalidArgumentError("it cannot be understood");
  return *std::move(entries);
}

}  // namespace

void Installs::See(const AuditEvent& event) {
  if (!event.allowed()) return;
  if (event.type() == AuditEvent::EXEC) return SeeExec(event);
  if (event.type() == AuditEvent::CONNECT && !event.inbound()) {
    const auto place = by_pid_.find(event.pid());
    if (place == by_pid_.end() || place->second.in_script) return;
    Add(installs_[place->second.install].registries,
        policy::JoinHostPort(event.host(), event.port()));
  } else if (event.type() == AuditEvent::FILE && event.access() == AuditEvent::WRITE) {
    const auto place = by_command_.find(event.command());
    if (place == by_command_.end() || place->second.in_script) return;
    if (event.operation() == "remove") return;
    Install& install = installs_[place->second.install];
    Add(install.packages,
        PackageAt(install.manager, event.new_path().empty() ? event.path() : event.new_path()));
  }
}

void Installs::SeeExec(const AuditEvent& event) {
  by_pid_.erase(event.pid());
  std::vector<std::string> words(event.arguments().begin(), event.arguments().end());
  const size_t size = event.ByteSizeLong() + words.size() * kOverhead;
  std::optional<Place> place;
  if (const auto found = by_command_.find(event.parent()); found != by_command_.end()) {
    place = found->second;
  }
  if (const std::optional<Invocation> call = InvocationOf(words); call && TakeRoom(size)) {
    words.erase(words.begin(), words.begin() + static_cast<ptrdiff_t>(call->first));
    words[0] = NameOf(words[0]).starts_with("npx") ? "npx" : call->manager;
    place = Place{installs_.size()};
    installs_.push_back({call->manager, call->incidental, event.command(), std::move(words)});
  } else if (place && !place->in_script) {
    Install& install = installs_[place->install];
    const auto script = ScriptOf(install.manager, event);
    place->in_script = script.has_value();
    // That stage is the command that was asked for, not a step of its install.
    if (script && script->second != "npx" && TakeRoom(size)) {
      install.scripts.push_back({event.command(), script->first, script->second, std::move(words)});
    }
  }
  if (!place || !TakeRoom(kOverhead)) return;
  by_command_[event.command()] = *place;
  by_pid_[event.pid()] = *place;
}

bool Installs::TakeRoom(size_t bytes) {
  full_ = full_ || kept_bytes_ + bytes > kMaxKeptBytes;
  kept_bytes_ += full_ ? 0 : bytes;
  return !full_;
}

void Installs::Add(std::set<std::string>& texts, std::string text) {
  if (!text.empty() && !texts.contains(text) && TakeRoom(text.size() + kOverhead)) {
    texts.insert(std::move(text));
  }
}

Installs::Install* Installs::LastOf(std::string_view manager) {
  const auto last = std::find_if(installs_.rbegin(), installs_.rend(), [&](const Install& install) {
    return install.manager == manager;
  });
  return last == installs_.rend() ? nullptr : &*last;
}

absl::Status Installs::Record(const ChangedFiles& changed, AuditLog& audit) {
  for (const ChangedFile& file : changed.files) {
    TRY_STATUS(RecordLockFile(file, audit));
    // Some installers move a whole folder into place, so that no event names its files.
    for (const std::string_view manager : {"pip", "uv", "poetry"}) {
      std::string package = file.old_mode == 0 ? PackageAt(manager, file.path) : "";
      const auto has_it = [&](const Install& known) { return known.packages.contains(package); };
      if (package.empty() || std::ranges::any_of(installs_, has_it)) continue;
      if (Install* install = LastOf(manager)) Add(install->packages, std::move(package));
    }
  }
  for (const Install& install : installs_) TRY_STATUS(RecordInstall(install, audit));
  return absl::OkStatus();
}

absl::Status Installs::RecordLockFile(const ChangedFile& file, AuditLog& audit) {
  const std::optional<LockFormat> format = LockFormatOf(file.path);
  if (!format) return absl::OkStatus();
  AuditLine line = audit.NewLine("package");
  line.Text("action", "lock").Text("manager", format->manager).Text("path", file.path);
  const auto before = EntriesOf(*format, file.read_old, audit.masker(), lock_room_);
  const auto after = EntriesOf(*format, file.read_new, audit.masker(), lock_room_);
  if (!before.ok() || !after.ok()) {
    return audit.Write(line.Text("error", Cat((after.ok() ? before : after).status().message())));
  }
  if (*before == *after) return absl::OkStatus();
  const std::vector<std::string> added = Without(*after, *before);
  AddList(line, "added", added);
  AddList(line, "removed", Without(*before, *after));
  if (Install* install = format->exact ? LastOf(format->manager) : nullptr) {
    for (const std::string& package : added) Add(install->packages, package);
  }
  return audit.Write(line);
}

absl::Status Installs::RecordInstall(const Install& install, AuditLog& audit) const {
  if (install.incidental && install.packages.empty() && install.scripts.empty()) {
    return absl::OkStatus();
  }
  AuditLine line = audit.NewLine("package");
  line.Text("action", "install").Text("manager", install.manager);
  line.Number("command", install.command).Texts("arguments", install.arguments);
  AddList(line, "registries", Without(install.registries, {}));
  AddList(line, "packages", Without(install.packages, {}));
  if (full_) line.Text("error", "there was too much to follow, so this may be incomplete");
  TRY_STATUS(audit.Write(line));
  for (const Script& script : install.scripts) {
    AuditLine ran = audit.NewLine("package");
    ran.Text("action", "script").Text("manager", install.manager).Number("command", script.command);
    ran.Text("package", script.package).Text("stage", script.stage);
    TRY_STATUS(audit.Write(ran.Texts("arguments", script.arguments)));
  }
  return absl::OkStatus();
}

}  // namespace picket::sandbox
