#include "runsc-shim/shim/options.h"

#include <algorithm>

#include "base/status.h"
#include "base/strings.h"
#include "base/toml.h"
#include "runsc-shim/shim/host.h"

namespace picket::shim {
namespace {

constexpr uint32_t kStoredVersion = 1;

std::string StoredPath(const std::string& bundle) { return bundle + "/picket-options"; }

template <typename T>
absl::StatusOr<T> As(const toml::node& node, std::string_view key) {
  if (std::optional<T> value = node.value<T>()) return *std::move(value);
  return absl::InvalidArgumentError(Cat("runtime option ", key, " has a value of the wrong kind"));
}

absl::Status Set(std::string_view key, const toml::node& node, Options& options) {
  if (key == "SystemdCgroup") {
    options.set_systemd_cgroup(TRY_STATUS(As<bool>(node, key)));
  } else if (key == "NoPivotRoot") {
    options.set_no_pivot_root(TRY_STATUS(As<bool>(node, key)));
  } else if (key == "NoNewKeyring") {
    options.set_no_new_keyring(TRY_STATUS(As<bool>(node, key)));
  } else if (key == "Root") {
    options.set_root(TRY_STATUS(As<std::string>(node, key)));
  } else if (key == "ShimCgroup") {
    options.set_shim_cgroup(TRY_STATUS(As<std::string>(node, key)));
  } else if (key == "BinaryName") {
    options.set_binary_name(TRY_STATUS(As<std::string>(node, key)));
  } else if (key == "IoUid") {
    options.set_io_uid(TRY_STATUS(As<uint32_t>(node, key)));
  } else if (key == "IoGid") {
    options.set_io_gid(TRY_STATUS(As<uint32_t>(node, key)));
  } else if (key == "Policy") {
    options.set_policy(TRY_STATUS(As<std::string>(node, key)));
  } else if (key == "PolicyDir") {
    options.set_policy_dir(TRY_STATUS(As<std::string>(node, key)));
  } else if (key == "AuditDir") {
    options.set_audit_dir(TRY_STATUS(As<std::string>(node, key)));
  } else if (key == "Platform") {
    options.set_platform(TRY_STATUS(As<std::string>(node, key)));
  } else if (key != "TypeUrl" && !key.starts_with("Criu")) {  // Checkpoints are refused anyway.
    return absl::InvalidArgumentError(Cat("unknown runtime option ", key));
  }
  return absl::OkStatus();
}

absl::StatusOr<Options> FromText(const api::TextOptions& given) {
  std::string text = given.body();
  if (!given.path().empty()) {
    text = TRY_STATUS(Explain(ReadFile(given.path()), "cannot read ConfigPath " + given.path()));
  }
  const toml::parse_result parsed = toml::parse(text);
  if (!parsed) {
    return absl::InvalidArgumentError(Cat("runtime options, line ",
                                          parsed.error().source().begin.line, ": ",
                                          parsed.error().description()));
  }
  Options options;
  for (const auto& [key, node] : parsed.table()) TRY_STATUS(Set(key.str(), node, options));
  return options;
}

absl::StatusOr<Options> Decode(const api::Any& given) {
  if (given.value().empty()) return Options();
  if (given.type().ends_with("containerd.runc.v1.Options")) {
    if (Options options; options.ParseFromString(given.value())) return options;
  } else if (given.type().ends_with("runtimeoptions.v1.Options")) {
    if (api::TextOptions text; text.ParseFromString(given.value())) return FromText(text);
  }
  return absl::InvalidArgumentError("cannot read runtime options of type " + given.type());
}

}  // namespace

absl::StatusOr<Options> ReadOptions(const api::Any& given, const std::string& cgroups_path) {
  Options options = TRY_STATUS(Decode(given));
  // Another runtime under Picket's name would be no sandbox, and nobody would notice.
  if (!options.binary_name().empty()) {
    return absl::InvalidArgumentError(
        "runtime option BinaryName is not supported: the shim runs the picket-oci beside it");
  }
  for (const std::string& path : {options.root(), options.policy_dir(), options.audit_dir()}) {
    if (path.empty() || path.starts_with('/')) continue;
    return absl::InvalidArgumentError(Cat("runtime options: '", path, "' is not an absolute path"));
  }
  if (!cgroups_path.starts_with('/') && std::ranges::count(cgroups_path, ':') == 2) {
    options.set_systemd_cgroup(true);
  }
  return options;
}

absl::Status StoreOptions(const std::string& bundle, const Options& options) {
  api::StoredOptions stored;
  stored.set_version(kStoredVersion);
  *stored.mutable_options() = options;
  const std::string path = StoredPath(bundle);
  return Explain(WriteFile(path, stored.SerializeAsString()), "cannot write " + path).status();
}

absl::StatusOr<Options> LoadOptions(const std::string& bundle) {
  const std::string path = StoredPath(bundle);
  const Result<std::string> bytes = ReadFile(path);
  // A shim that died before writing them had not yet run the runtime.
  if (bytes.Is(ENOENT) || (bytes.ok() && bytes->empty())) return Options();
  api::StoredOptions stored;
  if (!stored.ParseFromString(TRY_STATUS(Explain(bytes, "cannot read " + path))) ||
      stored.version() != kStoredVersion) {
    return absl::DataLossError(path + " is damaged, or from a newer release");
  }
  return stored.options();
}

}  // namespace picket::shim
