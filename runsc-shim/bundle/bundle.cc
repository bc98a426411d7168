#include "runsc-shim/bundle/bundle.h"

#include <fcntl.h>

#include <climits>

#include "base/fd.h"
#include "base/status.h"
#include "base/strings.h"
#include "runsc-shim/bundle/sections.h"
#include "runsc-shim/resources.h"
#include "sandbox/paths.h"

namespace picket::oci {
namespace {

constexpr size_t kMaxConfig = size_t{16} << 20;

void AddHooks(const Field& list, std::vector<Hook>& hooks) {
  for (const Field& item : list.Items()) {
    Hook hook{item["path"].AbsolutePath(), item["args"].Texts(), item["env"].Texts()};
    if (hook.arguments.empty()) hook.arguments.push_back(hook.path);
    if (const Field timeout = item["timeout"]; timeout.present()) {
      hook.timeout_seconds = static_cast<int>(timeout.SignedNumber(1, INT_MAX));
    }
    hooks.push_back(std::move(hook));
  }
}

Hooks ReadHooks(const Field& section) {
  Hooks hooks;
  AddHooks(section["prestart"], hooks.create_runtime);
  AddHooks(section["createRuntime"], hooks.create_runtime);
  AddHooks(section["createContainer"], hooks.create_container);
  AddHooks(section["startContainer"], hooks.start_container);
  AddHooks(section["poststart"], hooks.poststart);
  AddHooks(section["poststop"], hooks.poststop);
  return hooks;
}

void RefuseUnsupported(const Field& section) {
  if (section["intelRdt"].present()) section["intelRdt"].Refuse("Intel RDT is not supported");
  section["mountLabel"].RefuseIfFilled("SELinux labels are not supported; turn labelling off");
  section["memoryPolicy"].RefuseIfFilled("NUMA memory policies are not supported");
  section["netDevices"].RefuseIfFilled("the guest cannot be given a network device");
  const Field personality = section["personality"];
  if (personality.filled() && personality["domain"].Text() != "LINUX") {
    personality["domain"].Refuse("only LINUX is supported");
  }
  personality["flags"].RefuseIfFilled("no flag is supported");
}

void ReadConfig(const Field& config, Bundle& bundle) {
  const Field version = config["ociVersion"];
  bundle.oci_version = version.Required().Text();
  if (!bundle.oci_version.starts_with("1.")) version.Refuse("only version 1 is supported");
  for (const auto& [key, value] : config["annotations"].Members()) {
    bundle.annotations[key] = value.Text();
  }
  bundle.first = ReadProcessSection(config["process"].Required());
  bundle.hooks = ReadHooks(config["hooks"]);
  bundle.spec.set_container(true);
  *bundle.spec.mutable_process() = bundle.first.process;

  const Field section = config["linux"].Required();
  RefuseUnsupported(section);
  ReadNamespaces(config, bundle);
  ReadView(config, bundle);
  if (section["seccomp"].filled()) *bundle.spec.mutable_seccomp() = ReadSeccomp(section["seccomp"]);
  bundle.cgroups_path = section["cgroupsPath"].Text();
}

absl::StatusOr<std::string> ReadConfigFile(const std::string& directory) {
  const std::string path = sandbox::Join(directory, "config.json");
  return Explain(ReadFileAt(AT_FDCWD, path, kMaxConfig), Cat("cannot read ", path));
}

}  // namespace

absl::StatusOr<ProcessConfig> LoadFirstProcess(const std::string& directory) {
  Document document(TRY_STATUS(ReadConfigFile(directory)), "config.json");
  ProcessConfig first = ReadProcessSection(document.root()["process"].Required());
  TRY_STATUS(document.status());
  return first;
}

absl::StatusOr<Bundle> LoadBundle(const std::string& directory) {
  Bundle bundle;
  bundle.directory =
      TRY_STATUS(Explain(sandbox::RealPath(directory), Cat("cannot find the bundle ", directory)));
  Document document(TRY_STATUS(ReadConfigFile(bundle.directory)), "config.json");
  ReadConfig(document.root(), bundle);
  bundle.resources = ReadResources(document.root()["linux"]["resources"]);
  TRY_STATUS(document.status());
  InheritTmpfsModes(*bundle.spec.mutable_view());
  bundle.warnings = document.warnings();
  return bundle;
}

}  // namespace picket::oci
