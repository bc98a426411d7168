#include "sandbox/registry_setup.h"

#include <fcntl.h>
#include <glob.h>
#include <unistd.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/fd.h"
#include "base/log.h"
#include "base/status.h"
#include "base/strings.h"
#include "policy/network.h"
#include "sandbox/paths.h"
#include "wire/policy.pb.h"

namespace picket::sandbox {
namespace {

constexpr size_t kMaxToolConfig = size_t{4} << 20;

// The addresses of `host` if it is the host's loopback, which inside is the sandbox's own.
std::vector<std::string> LoopbackAddresses(const std::string& host) {
  if (host == "localhost" || host.ends_with(".localhost")) return {"127.0.0.1", "::1"};
  if (host == "0.0.0.0") return {"127.0.0.1"};
  const std::optional<policy::IpAddress> address = policy::IpAddress::Parse(host);
  if (address && policy::Classify(*address).space == policy::AddressSpace::kLoopback) return {host};
  return {};
}

}  // namespace

std::string RegistrySetup::InHome(std::string_view relative) const {
  const std::string home = Variable("HOME");
  return home.starts_with('/') ? Join(Normalize(home), relative) : "";
}

std::string RegistrySetup::InConfigHome(std::string_view relative) const {
  const std::string chosen = Variable("XDG_CONFIG_HOME");
  if (chosen.starts_with('/')) return Join(Normalize(chosen), relative);
  return InHome(Cat(".config/", relative));
}

std::string RegistrySetup::InSystem(std::string_view relative) const {
  return Join(host_.root, relative);
}

std::string RegistrySetup::FindProgram(std::string_view name) const {
  const std::vector<std::string> directories = absl::StrSplit(Variable("PATH"), ':');
  for (const std::string& directory : directories) {
    const std::string path = Cat(directory, "/", name);
    if (!directory.starts_with('/') || access(path.c_str(), X_OK) != 0) continue;
    const Result<std::string> real = RealPath(path);
    if (real.ok() && !GuestMayHaveWritten(path, host_.grants)) return *real;
  }
  return "";
}

std::vector<std::string> RegistrySetup::Matches(const std::string& directory,
                                                std::string_view pattern) const {
  if (directory.empty()) return {};
  const std::string literal =
      absl::StrReplaceAll(directory, {{"\\", "\\\\"}, {"*", "\\*"}, {"?", "\\?"}, {"[", "\\["}});
  glob_t found{};
  std::vector<std::string> paths;
  if (glob(Join(literal, pattern).c_str(), 0, nullptr, &found) == 0) {
    paths.assign(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  }
  globfree(&found);
  return paths;
}

absl::StatusOr<std::string> RegistrySetup::Read(const std::string& path) const {
  const std::string absolute = path.starts_with("~/") ? InHome(path.substr(2)) : path;
  if (absolute.empty() || access(absolute.c_str(), F_OK) != 0) return "";
  if (!absolute.starts_with('/') || GuestMayHaveWritten(absolute, host_.grants)) {
    LogWarning(
        Cat("--allow-registry ", tool_, ": ", path, " is not read, since ",
            absolute.starts_with('/') ? "a guest can write there" : "it is a relative path"));
    return "";
  }
  std::string text = TRY_STATUS(Explain(ReadFileAt(AT_FDCWD, absolute, kMaxToolConfig),
                                        Cat("--allow-registry ", tool_, ": cannot read ", path)));
  if (text.starts_with("\xef\xbb\xbf")) text.erase(0, 3);
  return text;
}

absl::StatusOr<Url> RegistrySetup::Allow(std::string_view setting, std::string_view text) {
  std::optional<Url> url = Url::Parse(text);
  // The value is not echoed: it may hold a password.
  if (!url) return Error(Cat(setting, " is not a well-formed http or https URL"));
  if (text.find_first_of("?#") != text.npos || !url->credentials.empty()) {
    LogWarning(Cat("--allow-registry ", tool_, ": the guest gets ", url->Public(),
                   " without its credentials"));
  }
  url->credentials.clear();

  for (const std::string& address : LoopbackAddresses(url->host)) {
    url->host = policy::kHostName;
    policy::GiveHostLoopback(rules_, address, url->EffectivePort());
  }
  wire::NetworkPolicy::Rule& rule = *rules_.add_allow();
  rule.set_target(policy::JoinHostPort(url->host, url->EffectivePort()));
  rule.set_source(Cat("--allow-registry ", tool_));
  rule.set_may_be_private(true);
  return *std::move(url);
}

absl::StatusOr<std::string> RegistrySetup::CopyCertificates(const std::string& path,
                                                            std::string_view name) {
  const std::string certificates = CertificatesIn(TRY_STATUS(Read(path)));
  if (certificates.empty()) return "";
  std::string guest_path = Cat("/etc/picket/", name, ".pem");
  guest_.files[guest_path] = certificates;
  return guest_path;
}

absl::Status RegistrySetup::Error(std::string_view problem) const {
  return absl::FailedPreconditionError(Cat("--allow-registry ", tool_, ": ", problem));
}

absl::Status RegistrySetup::NoneFound(std::string_view where) const {
  return Error(Cat("no registry is named in ", where, "; name its hosts with --allow-host"));
}

bool IsLoopbackStandIn(const Url& url) { return url.host == policy::kHostName; }

void ReadIni(std::string_view text, std::string_view separators, bool continuations, Ini& values) {
  std::string section;
  std::string* last = nullptr;
  size_t last_indent = 0;  // Only a line that is indented deeper than its key continues a value.
  for (const absl::string_view raw : absl::StrSplit(Absl(text), '\n')) {
    const std::string line(absl::StripAsciiWhitespace(raw));
    if (line.empty() || line[0] == '#' || line[0] == ';') continue;
    const size_t separator = line.find_first_of(separators);
    const size_t indent = raw.size() - absl::StripLeadingAsciiWhitespace(raw).size();
    if (continuations && last != nullptr && indent > last_indent) {
      *last += Cat(" ", line);
    } else if (line[0] == '[') {
      section = Between(line, "[", "]") + ".";
      last = nullptr;
    } else if (separator != line.npos) {
      last_indent = indent;
      last = &values[Cat(section, absl::StripAsciiWhitespace(line.substr(0, separator)))];
      *last = Cat(absl::StripAsciiWhitespace(line.substr(separator + 1)));
    }
  }
}

std::string CertificatesIn(std::string_view text) {
  constexpr std::string_view kBegin = "-----BEGIN CERTIFICATE-----";
  constexpr std::string_view kEnd = "-----END CERTIFICATE-----";
  std::string certificates;
  for (size_t at = text.find(kBegin); at != text.npos; at = text.find(kBegin, at + 1)) {
    const std::string body = Between(text.substr(at), kBegin, kEnd);
    // A certificate that lacks its end must not take a key along.
    if (!body.empty() && body.find('-') == body.npos) certificates += Cat(kBegin, body, kEnd, "\n");
  }
  return certificates;
}

std::vector<std::string> WordsOf(std::string_view text) {
  return absl::StrSplit(Absl(text), absl::ByAnyChar(" \t\r\n"), absl::SkipEmpty());
}

std::string Between(std::string_view text, std::string_view before, std::string_view after) {
  const size_t start = text.find(before);
  if (start == text.npos) return "";
  text.remove_prefix(start + before.size());
  const size_t end = text.find(after);
  return std::string(end == text.npos ? "" : text.substr(0, end));
}

}  // namespace picket::sandbox
