#include "tests/support/stage.h"

#include <filesystem>

#include "base/strings.h"
#include "tests/support/scratch.h"

namespace picket::test {
namespace {

namespace files = std::filesystem;

void CopyMissing(const Scratch& stage, const std::string& name) {
  const std::string original = BuildPath(name);
  if (files::is_directory(original)) {
    stage.MakeDirectory(name);
    for (const auto& entry : files::directory_iterator(original)) {
      CopyMissing(stage, Cat(name, "/", entry.path().filename().string()));
    }
  } else if (!stage.Exists(name)) {
    stage.Write(name, ReadFile(original), 0755);
  }
}

}  // namespace

std::string SourcePath(std::string_view name) { return Cat(PICKET_SOURCE_DIR "/", name); }

std::string BuildPath(std::string_view name) { return Cat(PICKET_BUILD_DIR "/", name); }

std::string Staged(std::string_view name) {
  static const Scratch kStage;
  CopyMissing(kStage, std::string(name));
  return kStage.Path(name);
}

std::string PicketPath() { return Staged("bin") + "/picket"; }

}  // namespace picket::test
