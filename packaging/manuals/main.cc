// picket-manuals SOURCES SHARE VERSION DATE: writes the man pages and completions under SHARE, from
// the grammar and the fixed parts in SOURCES.

#include <fcntl.h>

#include <filesystem>

#include "base/fd.h"
#include "base/log.h"
#include "base/status.h"
#include "base/strings.h"
#include "packaging/manuals/completions.h"
#include "packaging/manuals/man_pages.h"

namespace picket::manuals {
namespace {

constexpr size_t kMaxSource = size_t{1} << 20;

absl::Status Write(const std::filesystem::path& path, std::string_view text) {
  std::error_code ignored;  // The open says what is wrong.
  std::filesystem::create_directories(path.parent_path(), ignored);
  const std::string what = "cannot write " + path.string();
  const OwnedFd file = TRY_STATUS(
      Explain(OpenAt(AT_FDCWD, path.string(), O_WRONLY | O_CREAT | O_TRUNC, 0644), what));
  return Explain(WriteAll(file.get(), text), what).status();
}

absl::Status Main(const std::vector<std::string>& words) {
  if (words.size() != 5) {
    return absl::InvalidArgumentError("usage: picket-manuals SOURCES SHARE VERSION DATE");
  }
  const auto source = [&](const char* name) {
    return Explain(ReadFileAt(AT_FDCWD, Cat(words[1], "/", name), kMaxSource), name);
  };
  const Edition edition{.version = words[3], .date = words[4]};
  const cli::Outline picket = cli::OutlineOfGrammar();

  std::map<std::string, std::string> files;
  for (const auto& [name, page] : ManPages(picket, edition)) files["man/man1/" + name] = page;
  files["man/man1/picket.1"] += TRY_STATUS(source("picket.roff"));
  files["man/man1/picket-oci.1"] =
      TitleLine("picket-oci", edition) + TRY_STATUS(source("picket-oci.roff"));
  files["bash-completion/completions/picket"] =
      TRY_STATUS(source("completion.sh")) + BashGrammar(picket);
  files["zsh/site-functions/_picket"] = TRY_STATUS(source("completion.zsh")) + ZshGrammar(picket);
  files["fish/vendor_completions.d/picket.fish"] =
      TRY_STATUS(source("completion.fish")) + FishGrammar(picket);
  for (const auto& [name, text] : files) TRY_STATUS(Write(Cat(words[2], "/", name), text));
  return absl::OkStatus();
}

}  // namespace
}  // namespace picket::manuals

int main(int argc, char** argv) {
  const absl::Status status = picket::manuals::Main({argv, argv + argc});
  if (!status.ok()) picket::LogError(picket::Cat(status.message()));
  return status.ok() ? 0 : 1;
}
