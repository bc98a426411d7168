#include "sandbox/host_system.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>

#include "base/fd.h"
#include "base/within.h"
#include "sandbox/paths.h"

namespace picket::sandbox {
namespace {

constexpr auto kTrees = std::to_array<std::string_view>(
    {"bin", "lib", "lib32", "lib64", "libx32", "nix/store", "opt", "sbin", "usr"});

// An entry belongs here only if toolchains need it and no tool keeps credentials in it. That rules
// out environment, gitconfig, npmrc, pip.conf, profile.d and ssh, among others. A final '*' stands
// for any ending.
// clang-format off
constexpr auto kEtcNames = std::to_array<std::string_view>({
    // Finding programs and libraries.
    "alternatives", "ld-musl-*", "ld.so.cache", "ld.so.conf", "ld.so.conf.d",
    // Which system this is.
    "debian_version", "lsb-release", "os-release", "redhat-release",
    // Time, language and file types.
    "locale.alias", "localtime", "magic", "mime.types", "timezone",
    // Names of protocols and ports.
    "protocols", "services",
    // Trusted certificates.
    "ca-certificates", "crypto-policies",
    // Shells and terminals.
    "bash.bashrc", "bashrc", "inputrc", "profile", "shells", "terminfo",
    // Text and graphics.
    "chromium.d", "fonts", "groff", "ImageMagick-*", "manpath.config", "papersize", "sgml", "texmf",
    "vim", "xml",
    // Languages.
    "fpc*", "ghc", "gnucobol", "java", "java-*", "mono", "perl", "python2*", "python3*"});

// Parts of folders that also hold private keys or passwords.
constexpr auto kEtcPaths = std::to_array<std::string_view>({
    "maven/logging", "maven/m2.conf",
    "pki/ca-trust", "pki/java", "pki/tls/cert.pem", "pki/tls/certs", "pki/tls/openssl.cnf",
    "R/ldpaths", "R/Makeconf", "R/Renviron",
    "ssl/cert.pem", "ssl/certs", "ssl/openssl.cnf"});
// clang-format on

bool IsAllowedInEtc(std::string_view name) {
  return std::ranges::any_of(kEtcNames, [&](std::string_view pattern) {
    return pattern.ends_with('*') ? name.starts_with(pattern.substr(0, pattern.size() - 1))
                                  : name == pattern;
  });
}

// A symlink is shown as one, so it leads only to what the view has anyway.
void AddAsItIs(MountPlan& plan, const std::string& root, const std::string& relative) {
  const std::string path = Join(root, relative);
  const std::string guest = Join("/", relative);
  struct stat info {};
  if (lstat(path.c_str(), &info) != 0) return;
  if (S_ISLNK(info.st_mode)) {
    const Result<std::string> target = ReadLinkAt(AT_FDCWD, path);
    if (target.ok()) plan.PutSymlink(guest, *target);
  } else if ((S_ISDIR(info.st_mode) || S_ISREG(info.st_mode)) && (info.st_mode & S_IROTH) != 0) {
    const Result<std::string> host = RealPath(path);
    if (host.ok()) plan.PutReadOnly(guest, *host, MountPlan::Readers::kEveryone);
  }
}

void AddTree(MountPlan& plan, const std::string& root, const std::string& relative) {
  const Result<std::string> host = RealPath(Join(root, relative));
  if (!host.ok() || *host == root) return;
  if (IsWithin(*host, Join(root, "usr"))) return AddAsItIs(plan, root, relative);
  // It may be a symlink to another disk, which the view would not have.
  plan.PutReadOnly(Join("/", relative), *host, MountPlan::Readers::kEveryone);
}

void AddEtc(MountPlan& plan, const std::string& root) {
  const Result<OwnedFd> etc = OpenAt(AT_FDCWD, Join(root, "etc"), O_PATH | O_DIRECTORY);
  if (!etc.ok()) return;
  const Result<std::vector<DirectoryEntry>> entries = ListDirectory(etc->get());
  if (!entries.ok()) return;
  for (const DirectoryEntry& entry : *entries) {
    if (IsAllowedInEtc(entry.name)) AddAsItIs(plan, root, Join("etc", entry.name));
  }
  for (const std::string_view path : kEtcPaths) AddAsItIs(plan, root, Join("etc", path));
}

}  // namespace

void AddHostSystem(MountPlan& plan, const std::string& root) {
  for (const std::string_view tree : kTrees) AddTree(plan, root, std::string(tree));
  AddEtc(plan, root);
}

}  // namespace picket::sandbox
