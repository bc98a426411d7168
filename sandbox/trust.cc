#include "sandbox/trust.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "absl/strings/escaping.h"
#include "base/fd.h"
#include "base/host_files.h"
#include "base/log.h"
#include "base/status.h"
#include "base/strings.h"
#include "base/within.h"
#include "sandbox/paths.h"
#include "sandbox/registry_setup.h"
#include "wire/control.pb.h"

namespace picket::sandbox {
namespace {

constexpr size_t kMaxTrustFile = size_t{4} << 20;
constexpr size_t kPemWidth = 64;
constexpr std::string_view kFolder = "/etc/picket/";
constexpr const char* kBundlePath = "/etc/picket/ca-bundle.pem";
constexpr const char* kExtraPath = "/etc/picket/ca-extra.pem";

// Fedora's and Arch's come first, since their other names are symlinks to these.
constexpr auto kSystemBundles = std::to_array<const char*>(
    {"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
     "/etc/ca-certificates/extracted/tls-ca-bundle.pem", "/etc/ssl/certs/ca-certificates.crt",
     "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"});

// For tools that bring roots of their own.
constexpr auto kBundleVariables = std::to_array<std::string_view>(
    {"AWS_CA_BUNDLE", "CARGO_HTTP_CAINFO", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT",
     "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"});

Result<std::string> ReadCertificates(const std::string& root, const std::string& path) {
  return CertificatesIn(TRY(ReadRegularFileIn(root, path, kMaxTrustFile)));
}

GuestTrust SystemRoots(const std::string& root) {
  for (const char* path : kSystemBundles) {
    const Result<std::string> roots = ReadCertificates(root, path);
    if (roots.ok() && !roots->empty()) return {*roots, path};
  }
  return {};
}

std::string Pem(std::string_view certificate) {
  const std::string text = absl::Base64Escape(Absl(certificate));
  std::string lines;
  for (size_t at = 0; at < text.size(); at += kPemWidth) lines += text.substr(at, kPemWidth) + "\n";
  return Cat("-----BEGIN CERTIFICATE-----\n", lines, "-----END CERTIFICATE-----\n");
}

void PutFile(wire::Spec& spec, const std::string& path, std::string content) {
  auto& mounts = *spec.mutable_mounts();
  const auto same = std::find_if(mounts.begin(), mounts.end(), [&](const wire::Mount& mount) {
    return mount.guest_path() == path;
  });
  wire::Mount& mount = same != mounts.end() ? *same : *mounts.Add();
  mount.set_guest_path(path);
  mount.set_file(std::move(content));
}

void SetUnlessSet(wire::Process& process, std::string_view name, std::string_view value) {
  const std::string prefix = Cat(name, "=");
  const auto sets_it = [&](const std::string& entry) { return entry.starts_with(prefix); };
  if (std::ranges::none_of(process.environment(), sets_it))
    process.add_environment(Cat(prefix, value));
}

}  // namespace

absl::StatusOr<std::string> ReadCaFiles(const std::vector<std::string>& paths, Mode mode,
                                        const Grants& grants) {
  std::string all;
  for (const std::string& written : paths) {
    const std::string path =
        written.starts_with('/') ? written : Join(grants.workspace.host, written);
    Result<std::string> read = ReadCertificates("/", path);
    if (read.Is(ENOENT)) {
      LogWarning(Cat("ca_files: there is no file at ", path));
      continue;
    }
    const std::string certificates =
        TRY_STATUS(Explain(std::move(read), "ca_files: cannot read " + path));
    if (certificates.empty()) {
      return absl::InvalidArgumentError(Cat("ca_files: ", path, " has no certificate in PEM; ",
                                            "`openssl x509 -inform DER -in FILE` converts one"));
    }
    const bool reviewed =
        mode != Mode::kWorkspaceWrite && IsWithin(Normalize(path), grants.workspace.host);
    if (!reviewed && GuestMayHaveWritten(path, grants)) {
      LogWarning(Cat("ca_files: the guest can rewrite ", path, " for later runs"));
    }
    all += certificates;
  }
  return all;
}

std::string HostRoots(const Environment& environment, const Grants& grants) {
  const std::string chosen = ValueOf(environment, "SSL_CERT_FILE");
  if (chosen.starts_with('/') && !GuestMayHaveWritten(chosen, grants)) {
    if (const Result<std::string> roots = ReadCertificates("/", chosen); roots.ok()) return *roots;
  }
  return SystemRoots("/").roots;
}

GuestTrust PlanTrust(std::string extra, const Grants& grants) {
  GuestTrust trust = SystemRoots(grants.rootfs.empty() ? "/" : grants.rootfs);
  // The variables take the place of the roots that tools bring, so they must name some.
  if (trust.roots.empty()) trust.roots = SystemRoots("/").roots;
  const auto holds_it = [&](const Grant& grant) { return IsWithin(trust.roots_path, grant.guest); };
  if (trust.roots_path.empty() || holds_it(grants.workspace) ||
      std::ranges::any_of(grants.shares, holds_it)) {
    trust.roots_path.clear();
  }
  trust.extra = std::move(extra);
  return trust;
}

void AddTrust(const GuestTrust& trust, std::string_view authority, wire::Spec& spec) {
  const std::string extra = trust.extra + (authority.empty() ? "" : Pem(authority));
  // Those of --allow-registry, which its tools use in place of the system's.
  for (wire::Mount& mount : *spec.mutable_mounts()) {
    const std::string& path = mount.guest_path();
    if (mount.has_file() && path.starts_with(kFolder) && path.ends_with(".pem")) {
      *mount.mutable_file() += extra;
    }
  }
  PutFile(spec, kExtraPath, extra);
  PutFile(spec, kBundlePath, trust.roots + extra);
  if (!trust.roots_path.empty()) PutFile(spec, trust.roots_path, trust.roots + extra);
  for (const std::string_view name : kBundleVariables) {
    SetUnlessSet(*spec.mutable_process(), name, kBundlePath);
  }
  SetUnlessSet(*spec.mutable_process(), "NODE_EXTRA_CA_CERTS", kExtraPath);
}

}  // namespace picket::sandbox
