#include "sandbox/git_identity.h"

#include <fcntl.h>

#include <map>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/fd.h"
#include "base/host_files.h"
#include "base/strings.h"
#include "sandbox/paths.h"

namespace picket::sandbox {
namespace {

constexpr size_t kMaxGitConfig = size_t{1} << 20;
constexpr int kMaxGitConfigs = 32;  // Includes can form a loop.

std::string Keyword(absl::string_view text) {
  return absl::AsciiStrToLower(absl::StripAsciiWhitespace(text));
}

// Drops quotes, escapes, the comment and outer white space.
std::string ParseValue(absl::string_view text) {
  text = absl::StripLeadingAsciiWhitespace(text);
  std::string value;
  size_t significant = 0;
  bool quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    char c = text[i];
    if (!quoted && (c == '#' || c == ';')) break;
    if (c == '"') {
      quoted = !quoted;
      continue;
    }
    if (c == '\\' && i + 1 < text.size()) {
      c = text[++i];
      if (c == 'n' || c == 't' || c == 'b') c = ' ';
    }
    value += c;
    if (quoted || !absl::ascii_isspace(c)) significant = value.size();
  }
  return value.substr(0, significant);
}

class ConfigReader {
 public:
  explicit ConfigReader(std::string home) : home_(std::move(home)) {}

  // A later value replaces an earlier one, as in git.
  void Read(const std::string& path) {
    if (++files_ > kMaxGitConfigs) return;
    const Result<std::string> content = ReadRegularFile(path, kMaxGitConfig);
    if (!content.ok()) return;
    std::string section;
    const std::string joined = absl::StrReplaceAll(*content, {{"\\\\", "\\\\"}, {"\\\n", ""}});
    for (absl::string_view line : absl::StrSplit(joined, '\n')) {
      line = absl::StripAsciiWhitespace(line);
      if (const size_t end = line.find(']'); end != line.npos && line.front() == '[') {
        section = Keyword(line.substr(1, end - 1));
        line.remove_prefix(end + 1);
      }
      const size_t equals = line.find('=');
      if (equals == line.npos) continue;
      Set(path, section, Keyword(line.substr(0, equals)), ParseValue(line.substr(equals + 1)));
    }
  }

  void ReadGlobal(const Environment& environment) {
    const std::string xdg = ValueOf(environment, "XDG_CONFIG_HOME");
    Read(Join(xdg.starts_with('/') ? xdg : Join(home_, ".config"), "git/config"));
    Read(Join(home_, ".gitconfig"));
  }

  const std::map<std::string, std::string>& identity() const { return identity_; }
  const GitPaths& paths() const { return paths_; }

 private:
  void Set(const std::string& file, const std::string& section, const std::string& key,
           const std::string& value) {
    if (section == "user" && (key == "name" || key == "email")) identity_[key] = value;
    const std::string path = value.starts_with("~/") ? home_ + value.substr(1) : value;
    if (section == "core" && key == "hookspath") paths_.hooks.push_back(path);
    if (!section.starts_with("include") || key != "path") return;
    const std::string included = path.starts_with('/') ? path : Join(Parent(file), path);
    paths_.included.push_back(included);
    if (section == "include") Read(included);
  }

  GitPaths paths_;
  std::string home_;
  int files_ = 0;
  std::map<std::string, std::string> identity_;
};

}  // namespace

GitPaths PathsInGitConfig(const Caller& caller, const std::vector<std::string>& files) {
  const std::optional<std::string> home = HomeOf(caller);
  ConfigReader reader(home.value_or(""));
  for (const std::string& file : files) reader.Read(file);
  if (home) reader.ReadGlobal(caller.environment);
  return reader.paths();
}

std::string GitIdentityFile(const Caller& caller) {
  const std::optional<std::string> home = HomeOf(caller);
  if (!home) return "";
  ConfigReader reader(*home);
  reader.ReadGlobal(caller.environment);

  std::string file = reader.identity().empty() ? "" : "[user]\n";
  for (const auto& [key, value] : reader.identity()) {
    file += Cat("\t", key, " = \"", absl::StrReplaceAll(value, {{"\\", "\\\\"}, {"\"", "\\\""}}),
                "\"\n");
  }
  return file;
}

}  // namespace picket::sandbox
