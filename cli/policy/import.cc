#include "cli/policy/import.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/status.h"
#include "base/strings.h"
#include "base/within.h"
#include "policy/network.h"
#include "sandbox/paths.h"

namespace picket::cli {
namespace {

using policy::Draft;
using Key = Settings::Key;
using enum Draft::Effect;

constexpr size_t kMaxProfiles = 16;
constexpr std::string_view kUnknown =
    " is not carried over; if it restricts anything, this policy does not";

bool IsGlob(std::string_view path) { return path.find_first_of("*?[") != std::string_view::npos; }

// What the two formats have in common. `key` names the setting, for notes.
class Importer {
 public:
  Importer(Settings settings, const policy::Places& places)
      : settings_(std::move(settings)), places_(places) {}

  absl::StatusOr<Draft> FromSandboxRuntime();
  absl::StatusOr<Draft> FromCodex();

 private:
  std::string Absolute(const std::string& path) const {
    if (path == "~" || path.starts_with("~/"))
      return sandbox::Normalize(places_.home + path.substr(1));
    return sandbox::Normalize(path.starts_with('/') ? path
                                                    : sandbox::Join(places_.workspace, path));
  }

  // `path` is within the workspace.
  std::string Relative(const std::string& path) const {
    if (path == places_.workspace) return ".";
    return Draft::PathRule(path.substr(places_.workspace.size() + 1));
  }

  void AllowWriting(const std::string& key, const std::string& written) {
    const std::string path = Absolute(written);
    if (IsWithin(path, places_.workspace)) {
      draft_.writable_paths.insert(Relative(path));
      return;
    }
    if (IsWithin(places_.workspace, path)) draft_.writable_paths.insert(".");
    draft_.Add(kNarrower, Cat(key, ": ", written, " is outside the workspace; ",
                              path == "/tmp" ? "the guest has a /tmp of its own"
                                             : "share what is needed of it with --rw"));
  }

  void Restrict(const std::string& written, Draft::Texts& rules) {
    const std::string path = Absolute(written);
    rules.insert(IsWithin(path, places_.workspace) ? Relative(path) : path);
  }

  // Both tools let a path within a hidden one be shown again, which a policy cannot.
  void Hide(const std::string& key, const std::string& written) {
    const std::string path = Absolute(written);
    if (path == places_.workspace || !IsWithin(places_.workspace, path)) {
      return Restrict(written, draft_.hidden_paths);
    }
    draft_.Add(kWider, Cat(key, ": ", written,
                           " holds the workspace, so it is not hidden; the guest sees the "
                           "workspace and the programs in it"));
  }

  void AddHost(const std::string& key, const std::string& pattern, bool allow) {
    const absl::StatusOr<policy::Target> target = policy::Target::Parse(pattern);
    if (!target.ok()) {
      return draft_.Add(allow ? kNarrower : kWider, Cat(key, ": ", target.status().message()));
    }
    if (allow && target->name == "localhost") {
      return draft_.Add(kNarrower,
                        Cat(key, ": localhost is the guest's own; for the host's, allow ",
                            policy::kHostName, ":PORT"));
    }
    (allow ? draft_.allowed_hosts : draft_.denied_hosts).insert(target->ToString());
    if (!allow) return;
    draft_.Add(kWider, Cat(key, ": these hosts can be reached over UDP too, and with no proxy"));
  }

  // Whether it was there.
  bool Drop(const Key& key, Draft::Effect effect, std::string_view why) {
    if (settings_.TakeAll(key).empty()) return false;
    draft_.Add(effect, Cat(NameOf(key), why));
    return true;
  }

  void DropIfSet(const Key& key, std::string_view why) {
    if (settings_.TakeFlag(key).value_or(false)) draft_.Add(kNarrower, Cat(NameOf(key), why));
  }

  absl::StatusOr<Draft> Finish() {
    TRY_STATUS(settings_.status());
    draft_.mode = draft_.writable_paths.empty() ? "read-only" : "workspace-write";
    if (draft_.writable_paths.contains(".")) draft_.writable_paths.clear();
    // A list would make it writable too.
    if (!draft_.writable_paths.empty() && !draft_.writable_paths.contains(".git")) {
      draft_.readonly_paths.insert(".git");
    }
    draft_.Add(
        kNarrower,
        "of the host's files, only the workspace and programs are shown; add others with --ro");
    draft_.Add(kNarrower, "of your variables, only those of secrets and --env are passed");
    draft_.Add(kOther, "the guest can write to a /tmp and a home folder of its own");
    return std::move(draft_);
  }

  void ReadRuntimeFiles();
  void ReadRuntimeNetwork();
  void ProtectCodexFolders();
  absl::Status ReadCodexMode(const std::string& mode);
  absl::Status ReadCodexPermissions(const std::string& name);
  void ReadCodexFiles();
  void ReadCodexNetwork();
  void ReadCodexApprovals();
  void ReadCodexEnvironment();

  Settings settings_;
  const policy::Places& places_;
  Draft draft_;
};

void Importer::ReadRuntimeFiles() {
  for (const std::string& path : settings_.TakeList({"filesystem", "allowWrite"})) {
    AllowWriting("filesystem.allowWrite", path);
    if (!IsGlob(path)) continue;
    draft_.Add(kWider,
               Cat("filesystem.allowWrite: the glob ", path, " holds, as it does only on macOS"));
  }
  for (const std::string& path : settings_.TakeList({"filesystem", "denyWrite"})) {
    Restrict(path, draft_.readonly_paths);
  }
  for (const std::string& path : settings_.TakeList({"filesystem", "denyRead"})) {
    Hide("filesystem.denyRead", path);
  }
  for (const std::string& path : settings_.TakeList({"filesystem", "allowRead"})) {
    if (Absolute(path) == places_.workspace) continue;
    draft_.Add(kNarrower, Cat("filesystem.allowRead: ", path,
                              " stays hidden if it is within a hidden path, and needs --ro if it "
                              "is outside the workspace"));
  }
  DropIfSet({"filesystem", "allowGitConfig"}, ": git's configuration stays protected");
  if (draft_.writable_paths.empty()) return;
  // It protects these at any depth, whatever its settings say.
  for (const char* name : {".bash_profile", ".bashrc", ".claude/agents", ".claude/commands",
                           ".gitconfig", ".gitmodules", ".idea", ".mcp.json", ".profile",
                           ".ripgreprc", ".vscode", ".zprofile", ".zshrc"}) {
    draft_.readonly_paths.insert(Cat("**/", name));
  }
}

void Importer::ReadRuntimeNetwork() {
  for (const std::string& host : settings_.TakeList({"network", "allowedDomains"})) {
    AddHost("network.allowedDomains", host, /*allow=*/true);
  }
  for (const std::string& host : settings_.TakeList({"network", "deniedDomains"})) {
    AddHost("network.deniedDomains", host, /*allow=*/false);
  }
  for (const std::string& path : settings_.TakeList({"network", "allowUnixSockets"})) {
    draft_.unix_sockets.insert(Absolute(path));
    draft_.Add(kWider, "network.allowUnixSockets: these can be reached, as they can only on macOS");
  }
  DropIfSet({"network", "allowAllUnixSockets"}, ": name each in network.unix_sockets");
  if (settings_.TakeFlag({"network", "allowLocalBinding"})) {
    draft_.Add(kOther,
               "network.allowLocalBinding: the guest can listen on its own loopback; "
               "--publish offers a port to the host");
  }
  for (const char* name : {"httpProxyPort", "socksProxyPort"}) {
    Drop({"network", name}, kWider,
         ": that proxy and its rules are not used; Picket honours HTTPS_PROXY");
  }
}

absl::StatusOr<Draft> Importer::FromSandboxRuntime() {
  const size_t count = settings_.left().size();
  ReadRuntimeFiles();
  ReadRuntimeNetwork();
  if (settings_.left().size() == count) {
    return absl::InvalidArgumentError(
        "it has none of sandbox-runtime's settings, such as network.allowedDomains");
  }
  for (const char* name : {"allowPty", "enableWeakerNestedSandbox", "ignoreViolations",
                           "mandatoryDenySearchDepth", "ripgrep"}) {
    Drop({name}, kOther, " has no counterpart");
  }
  for (const auto& [key, value] : settings_.left()) draft_.Add(kWider, Cat(NameOf(key), kUnknown));
  return Finish();
}

// Codex keeps these read-only at the top of a writable folder, unless a profile names them.
void Importer::ProtectCodexFolders() {
  for (const char* name : {".agents", ".aws", ".codex", ".git"}) {
    if (draft_.writable_paths.contains(name)) {
      draft_.readonly_paths.erase(name);
    } else {
      draft_.readonly_paths.insert(name);
    }
  }
}

absl::Status Importer::ReadCodexMode(const std::string& mode) {
  if (mode == "read-only" || mode == ":read-only") return absl::OkStatus();
  draft_.writable_paths.insert(".");
  if (mode == "workspace-write" || mode == ":workspace") {
    ProtectCodexFolders();
  } else if (mode == "danger-full-access" || mode == ":danger-full-access") {
    draft_.network_default = "allow";
    draft_.Add(kNarrower, mode + ": only the workspace is written, and only public hosts reached");
  } else {
    return absl::InvalidArgumentError(
        Cat("unknown sandbox mode '", mode,
            "'; expected read-only, workspace-write or danger-full-access"));
  }
  return absl::OkStatus();
}

// Gathers the profile, over those that it extends, under the one name "".
absl::Status Importer::ReadCodexPermissions(const std::string& name) {
  Settings::Words chain;
  std::optional<std::string> next = name;
  while (next && !next->starts_with(':') && chain.size() < kMaxProfiles) {
    chain.insert(chain.begin(), *next);
    next = settings_.TakeText({"permissions", *next, "extends"});
    if (!next && !settings_.Move({"permissions", chain[0]}, {"permissions", chain[0]})) {
      return absl::InvalidArgumentError(Cat("there is no [permissions.", chain[0], "]"));
    }
  }
  for (const std::string& profile : chain)
    settings_.Move({"permissions", profile}, {"permissions", ""});
  if (next) {
    TRY_STATUS(ReadCodexMode(*next));
  } else {
    draft_.Add(kWider, Cat("permissions.", name,
                           ": the workspace and the host's programs can be read, listed or not"));
  }
  settings_.TakeAll({"permissions", "", "description"});
  ReadCodexFiles();
  if (draft_.writable_paths.contains(".")) ProtectCodexFolders();
  ReadCodexNetwork();
  for (const auto& [root, value] : settings_.TakeAll({"permissions", "", "workspace_roots"})) {
    draft_.Add(kNarrower, Cat("workspace_roots: share ", NameOf(root), " with --ro or --rw"));
  }
  for (const auto& [key, value] : settings_.TakeAll({"permissions", ""})) {
    draft_.Add(kWider, Cat("permissions.", name, ".", NameOf(key), kUnknown));
  }
  return absl::OkStatus();
}

void Importer::ReadCodexFiles() {
  settings_.TakeAll({"permissions", "", "filesystem", "glob_scan_max_depth"});
  for (const auto& [key, value] : settings_.TakeAll({"permissions", "", "filesystem"})) {
    const std::string access = absl::StrJoin(value.words, " ");
    std::string path = absl::StrJoin(key, "/");
    const std::string setting = Cat("filesystem: ", path, " = ", access);
    path = absl::StrReplaceAll(path, {{":workspace_roots", "."}, {":project_roots", "."}});
    if (path.starts_with(':') || path.empty()) {
      draft_.Add(access == "read" || access == "write" ? kNarrower : kWider,
                 setting + " is not carried over");
    } else if (access == "write") {
      AllowWriting("filesystem", path);
    } else if (access == "deny" || access == "none") {
      Hide("filesystem", path);
    } else if (access != "read") {
      draft_.Add(kWider, Cat(setting, kUnknown));
    } else if (Absolute(path) == places_.workspace) {
      draft_.writable_paths.erase(".");
    } else if (IsWithin(Absolute(path), places_.workspace)) {
      Restrict(path, draft_.readonly_paths);
      draft_.Add(kOther, setting + ": nothing beneath it is writable, whatever else is listed");
    } else {
      draft_.Add(kNarrower, setting + ": share it with --ro");
    }
  }
}

void Importer::ReadCodexNetwork() {
  const auto key = [](const char* name) { return Key{"permissions", "", "network", name}; };
  if (!settings_.TakeFlag(key("enabled")).value_or(false)) {
    settings_.TakeAll({"permissions", "", "network"});
    return;
  }
  for (const auto& [name, value] : settings_.TakeAll(key("domains"))) {
    const bool allow = value.words == Settings::Words{"allow"};
    const std::string pattern = NameOf(name);
    if (pattern == "*" && allow) {
      draft_.network_default = "allow";
    } else if (pattern.starts_with("**.")) {
      AddHost("network.domains", pattern.substr(1), allow);
      AddHost("network.domains", pattern.substr(3), allow);
    } else {
      AddHost("network.domains", pattern, allow);
    }
  }
  for (const auto& [path, value] : settings_.TakeAll(key("unix_sockets"))) {
    if (value.words == Settings::Words{"allow"}) draft_.unix_sockets.insert(NameOf(path));
  }
  if (settings_.TakeText(key("mode")).value_or("full") != "full") {
    draft_.network_default = "deny";
    for (const std::string& host : std::exchange(draft_.allowed_hosts, {})) {
      draft_.allowed_requests.push_back({host, {"GET", "HEAD", "OPTIONS"}});
    }
  }
  if (draft_.network_default == "deny" && draft_.allowed_hosts.empty() &&
      draft_.allowed_requests.empty()) {
    draft_.Add(kNarrower, "network.enabled: no host is named, so none is allowed");
  }
}

void Importer::ReadCodexApprovals() {
  const auto given = settings_.TakeAll({"approval_policy"});
  if (given.empty()) return;
  const Settings::Words& words = given.begin()->second.words;
  if (words == Settings::Words{"untrusted"}) {
    draft_.command_default = "require_approval";
    draft_.Add(kNarrower,
               "approval_policy: no command is trusted; list yours in commands.auto_allow");
    draft_.Add(kWider,
               "approval_policy: edits to files need no approval; in review mode they wait for "
               "`picket apply`");
  } else if (words != Settings::Words{"never"}) {
    draft_.Add(kNarrower, "approval_policy: no approval lets a command leave the sandbox");
  }
}

void Importer::ReadCodexEnvironment() {
  constexpr const char* kTable = "shell_environment_policy";
  Settings::Words excluded = settings_.TakeList({kTable, "exclude"});
  for (const auto& [key, value] : settings_.TakeAll({kTable, "filters"})) {
    if (value.words == Settings::Words{"exclude"}) excluded.push_back(NameOf(key));
  }
  for (std::string pattern : excluded) {
    std::ranges::replace_if(
        pattern, [](char c) { return !absl::ascii_isalnum(c) && c != '_'; }, '*');
    // Codex ignores case here.
    if (!pattern.empty()) draft_.denied_secrets.insert({pattern, absl::AsciiStrToUpper(pattern)});
  }
  // Without their values, which may be keys.
  for (const auto& [key, value] : settings_.TakeAll({kTable, "set"})) {
    draft_.options.insert(Cat("--env ", NameOf(key), "=VALUE"));
  }
  for (const auto& [key, value] : settings_.TakeAll({kTable})) {
    draft_.Add(kOther, Cat(kTable, ".", NameOf(key), " has no counterpart"));
  }
}

absl::StatusOr<Draft> Importer::FromCodex() {
  if (const std::optional<std::string> profile = settings_.TakeText({"profile"})) {
    if (!settings_.Move({"profiles", *profile}, {})) {
      return absl::InvalidArgumentError(Cat("there is no [profiles.", *profile, "]"));
    }
  }
  const std::optional<std::string> mode = settings_.TakeText({"sandbox_mode"});
  const std::optional<std::string> permissions = settings_.TakeText({"default_permissions"});
  if (mode && permissions) {
    return absl::InvalidArgumentError(
        "it has both sandbox_mode and default_permissions; remove one");
  }
  TRY_STATUS(permissions ? ReadCodexPermissions(*permissions)
                         : ReadCodexMode(mode.value_or("read-only")));
  if (!mode && !permissions)
    draft_.Add(kOther, "there is no sandbox_mode, so it is taken as read-only");
  if (mode == "workspace-write") {
    for (const std::string& path :
         settings_.TakeList({"sandbox_workspace_write", "writable_roots"})) {
      AllowWriting("sandbox_workspace_write.writable_roots", path);
    }
    if (settings_.TakeFlag({"sandbox_workspace_write", "network_access"}).value_or(false)) {
      draft_.network_default = "allow";
      draft_.Add(kNarrower,
                 "sandbox_workspace_write.network_access: only public hosts are reached");
    }
  }
  ReadCodexApprovals();
  ReadCodexEnvironment();
  Drop({"profiles"}, kOther, ": only the one that `profile` names is read");
  Drop({"permissions"}, kOther, ": only the one that `default_permissions` names is read");
  for (const auto& [key, value] : settings_.left()) {
    const std::string name = NameOf(key);
    if (name.find("network") != name.npos && key[0] != "sandbox_workspace_write") {
      draft_.Add(kWider, Cat(name, kUnknown));
    } else {
      draft_.Add(kOther,
                 Cat(key[0] == "sandbox_workspace_write" ? name : key[0], " is not carried over"));
    }
  }
  draft_.Add(kWider, "Codex's .rules files and requirements.toml are not read");
  return Finish();
}

}  // namespace

absl::StatusOr<Draft> Import(Settings settings, const policy::Places& places) {
  const bool is_json = settings.is_json();
  Importer importer(std::move(settings), places);
  return is_json ? importer.FromSandboxRuntime() : importer.FromCodex();
}

}  // namespace picket::cli
