// Finds the policy that is chosen for a container.

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "base/status.h"
#include "base/strings.h"
#include "policy/commands.h"
#include "runsc-shim/network.h"

namespace picket::oci {
namespace {

constexpr const char* kAnnotation = "io.picket.policy";
constexpr size_t kMaxPolicy = size_t{1} << 20;

absl::Status CheckTrusted(int fd, mode_t type, const std::string& path) {
  struct stat info {};
  TRY_STATUS(Explain(Succeeded(fstat(fd, &info)), path));
  if ((info.st_mode & S_IFMT) != type) {
    return absl::InvalidArgumentError(Cat("the policy ", path, " is not a regular file"));
  }
  if (info.st_uid == geteuid() && (info.st_mode & (S_IWGRP | S_IWOTH)) == 0) {
    return absl::OkStatus();
  }
  return absl::FailedPreconditionError(
      Cat("others can write ", path,
          ": a policy and its folder must belong to root, and be writable by nobody else"));
}

absl::StatusOr<policy::Policy> ReadNamed(const std::string& directory, const std::string& name) {
  const OwnedFd folder = TRY_STATUS(Explain(OpenAt(AT_FDCWD, directory, O_PATH | O_DIRECTORY),
                                            Cat("no policy '", name, "': ", directory)));
  TRY_STATUS(CheckTrusted(folder.get(), S_IFDIR, directory));
  OwnedFd file;
  std::string path;
  for (const char* extension : {".yaml", ".yml", ".json"}) {
    Result<OwnedFd> opened = OpenAt(folder.get(), name + extension, O_RDONLY | O_NONBLOCK);
    if (opened.Is(ENOENT)) continue;
    const std::string found = Cat(directory, "/", name, extension);
    if (file.valid()) {
      return absl::InvalidArgumentError(Cat("both ", path, " and ", found, " exist; remove one"));
    }
    path = found;
    file = TRY_STATUS(Explain(std::move(opened), "cannot open " + path));
  }
  if (!file.valid()) {
    return absl::NotFoundError(
        Cat("no policy '", name, "': ", directory, " has no ", name, ".yaml, .yml or .json"));
  }
  TRY_STATUS(CheckTrusted(file.get(), S_IFREG, path));
  return policy::ReadPolicy(
      TRY_STATUS(Explain(ReadAll(file.get(), kMaxPolicy), "cannot read " + path)), path);
}

// Null if there is none.
const char* KeyForRunOnly(const policy::Policy& policy) {
  if (policy.workspace.stated) return "workspace";
  if (policy::RulesOnCommands(policy.commands)) return "commands";
  if (!policy.denied_calls.empty()) return "syscalls.deny";
  if (policy.approval_timeout) return "approvals";
  return policy.network.default_ask() ? "network.default: require_approval" : nullptr;
}

}  // namespace

absl::StatusOr<std::optional<policy::Policy>> LoadPolicy(const Bundle& bundle,
                                                         const PolicyChoice& choice) {
  const auto annotation = bundle.annotations.find(kAnnotation);
  const bool annotated = annotation != bundle.annotations.end();
  if (!annotated && choice.name.empty()) return std::nullopt;
  // Podman takes annotations from the image too, which must not get to choose.
  if (annotated && !choice.name.empty() && annotation->second != choice.name) {
    return absl::PermissionDeniedError(Cat("config.json: annotations: ", kAnnotation,
                                           ": this runtime runs every container under the policy '",
                                           choice.name, "'"));
  }
  const std::string& name = annotated ? annotation->second : choice.name;
  if (name.empty() || name.starts_with('.') || name.find('/') != name.npos ||
      name != Printable(name)) {
    return absl::InvalidArgumentError(
        Cat(annotated ? Cat("config.json: annotations: ", kAnnotation, ": ") : "", "'",
            Printable(name), "' is not a policy's name, which has no slash and no leading dot"));
  }
  policy::Policy policy = TRY_STATUS(ReadNamed(choice.directory, name));
  if (!policy.artifacts.paths.empty()) {
    return absl::UnimplementedError(
        Cat("the policy '", name, "' has artifacts.capture, but a container has no review bundle"));
  }
  if (const char* key = KeyForRunOnly(policy)) {
    return absl::UnimplementedError(
        Cat("the policy '", name, "' has `", key, "`, which only `picket run` can enforce"));
  }
  if (policy.limits != policy::Limits()) {
    return absl::InvalidArgumentError(
        Cat("policy '", name, "': limits: a container's limits are set through its engine"));
  }
  return std::optional(std::move(policy));
}

}  // namespace picket::oci
