// containerd's and Podman's TOML. It is edited as text, which keeps comments and layout, and each
// edit is parsed again to see that it did what was meant and no more.

#include <algorithm>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/strings.h"
#include "base/toml.h"
#include "cli/install_merge.h"

namespace picket::cli {
namespace {

using Keys = std::vector<std::string>;

constexpr const char* kRuntimeType = "io.containerd.picket.v1";
constexpr const char* kCriV2 = "io.containerd.grpc.v1.cri";
constexpr const char* kCriV3 = "io.containerd.cri.v1.runtime";
constexpr int64_t kNewestVersion = 4;

std::string Quote(const std::string& text) {
  std::string quoted = "\"";
  for (const char letter : text) {
    if (letter == '"' || letter == '\\') quoted += '\\';
    quoted += letter;
  }
  return quoted + '"';
}

Keys operator+(Keys keys, const char* last) {
  keys.emplace_back(last);
  return keys;
}

std::string Dotted(const Keys& keys) {
  return absl::StrJoin(keys, ".", [](std::string* out, const std::string& key) {
    *out += key.find('.') == std::string::npos ? key : Quote(key);
  });
}

absl::StatusOr<toml::table> Parse(const std::string& text) {
  toml::parse_result parsed = toml::parse(text);
  if (parsed) return std::move(parsed).table();
  return absl::InvalidArgumentError(
      Cat("line ", parsed.error().source().begin.line, ": ", parsed.error().description()));
}

class Document {
 public:
  static absl::StatusOr<Document> Read(const std::string& text) {
    Document document;
    document.text_ = text;
    document.root_ = TRY_STATUS(Parse(text));
    return document;
  }

  const std::string& text() const { return text_; }

  toml::node_view<const toml::node> At(const Keys& keys) const {
    toml::node_view<const toml::node> node(root_);
    for (const std::string& key : keys) node = node[key];
    return node;
  }

  // `value` is in TOML.
  absl::Status Set(const Keys& table, const std::string& key, const std::string& value) {
    const std::string line = Cat(key, " = ", value);
    const toml::table wanted = TRY_STATUS(With(table, key, TRY_STATUS(Parse(line))));
    if (wanted == root_) return absl::OkStatus();
    for (const std::string& edited : {Replacing(table, key, value), Inserting(table, line),
                                      Appending(Cat("[", Dotted(table), "]\n", line))}) {
      absl::StatusOr<Document> result = Read(edited);
      if (!result.ok() || result->root_ != wanted) continue;
      *this = *std::move(result);
      return absl::OkStatus();
    }
    return absl::FailedPreconditionError(
        Cat("its layout allows no safe edit; set ", line, " in [", Dotted(table), "] by hand"));
  }

 private:
  std::string Appending(const std::string& lines) const {
    const char* gap = text_.empty() ? "" : text_.ends_with('\n') ? "\n" : "\n\n";
    return Cat(text_, gap, lines, "\n");
  }

  absl::StatusOr<toml::table> With(const Keys& keys, const std::string& key,
                                   const toml::table& from) const {
    toml::table root = root_;
    toml::table* table = &root;
    for (const std::string& step : keys) {
      table = table->emplace<toml::table>(step).first->second.as_table();
      if (table == nullptr) return absl::InvalidArgumentError(step + " is not a table");
    }
    table->insert_or_assign(key, from[key]);
    return root;
  }

  // Columns count characters, not bytes.
  size_t OffsetOf(toml::source_position position) const {
    size_t at = 0;
    for (size_t line = 1; line < position.line; ++line) at = text_.find('\n', at) + 1;
    for (size_t column = 1; column < position.column && at < text_.size(); ++column) {
      do ++at;
      while ((text_[at] & 0xc0) == 0x80);
    }
    return at;
  }

  std::string Replacing(const Keys& table, const std::string& key, const std::string& value) const {
    const toml::node* old = At(table)[key].node();
    if (old == nullptr) return text_;
    return Cat(text_.substr(0, OffsetOf(old->source().begin)), value,
               text_.substr(OffsetOf(old->source().end)));
  }

  // After the table's last plain key, or else its header.
  std::string Inserting(const Keys& keys, const std::string& line) const {
    const toml::table* table = At(keys).as_table();
    if (table == nullptr) return text_;
    size_t after = table->source().begin.line;
    for (const auto& [key, node] : *table) {
      if (node.is_value()) after = std::max<size_t>(after, node.source().end.line);
    }
    std::vector<std::string> lines = absl::StrSplit(text_, '\n');
    if (after == 0 || after > lines.size()) return text_;
    const std::string& above = lines[after - 1];
    lines.insert(lines.begin() + after, above.substr(0, above.find_first_not_of(" \t")) + line);
    return absl::StrJoin(lines, "\n");
  }

  std::string text_;
  toml::table root_;
};

// The name of the plug-in that Kubernetes talks to.
absl::StatusOr<std::string> CriName(const Document& config) {
  const int64_t version = config.At({"version"}) ? config.At({"version"}).value_or(0) : 1;
  if (version < 1 || version > kNewestVersion) {
    return absl::InvalidArgumentError(Cat("its version is not one of 1 to ", kNewestVersion));
  }
  if (version >= 3) return kCriV3;
  // containerd 2 takes either name in version 1, but of both it would drop one.
  const bool uses_long_name = config.At({"plugins", kCriV2}) && !config.At({"plugins", "cri"});
  return version == 2 || uses_long_name ? kCriV2 : "cri";
}

std::vector<std::string> ContainerdWarnings(const Document& config, const std::string& cri) {
  std::vector<std::string> warnings;
  if (const toml::array* disabled = config.At({"disabled_plugins"}).as_array()) {
    for (const toml::node& item : *disabled) {
      const std::string name = item.value_or("");
      if (name != cri && name != "cri" && name != kCriV2) continue;
      warnings.push_back(Cat("Kubernetes needs ", name, ", which is in disabled_plugins"));
    }
  }
  if (config.At({"version"}).value_or(1) == 1) {
    warnings.emplace_back("containerd 2.1 ignores CRI settings unless `version` is 2 or more");
  }
  if (config.At({"imports"})[0]) {
    warnings.emplace_back(
        "in containerd 1, an imported file that configures CRI replaces all of this one's CRI "
        "settings; if there is one, name it with --config");
  }
  return warnings;
}

}  // namespace

absl::StatusOr<Merged> MergeContainerd(const std::string& text, const std::string& program) {
  Document config = TRY_STATUS(Document::Read(text));
  // Without a version it is of the first, which differs from the second only in plug-ins' names.
  const bool names_plugins = config.At({"plugins"}) || config.At({"disabled_plugins"})[0] ||
                             config.At({"required_plugins"})[0] || config.At({"imports"})[0];
  if (!config.At({"version"}) && !names_plugins) {
    config = TRY_STATUS(Document::Read("version = 2\n" + text));
  }
  const std::string cri = TRY_STATUS(CriName(config));
  const Keys runtimes = {"plugins", cri, "containerd", "runtimes"};
  const Keys picket = runtimes + "picket";
  const std::string type = config.At(picket + "runtime_type").value_or(kRuntimeType);
  if (type != kRuntimeType) {
    return absl::FailedPreconditionError("the runtime \"picket\" is there, with the type " + type);
  }

  // In containerd 1 the first runtime in the file displaces the built-in one.
  const toml::table* listed = config.At(runtimes).as_table();
  if (cri != kCriV3 && (listed == nullptr || listed->empty())) {
    TRY_STATUS(config.Set(runtimes + "runc", "runtime_type", Quote("io.containerd.runc.v2")));
  }
  TRY_STATUS(config.Set(picket, "runtime_type", Quote(kRuntimeType)));
  TRY_STATUS(config.Set(picket, "runtime_path", Quote(program)));
  if (!config.At(picket + "pod_annotations")) {
    TRY_STATUS(config.Set(picket, "pod_annotations", "[\"io.picket.policy\"]"));
  }
  return Merged{config.text(), ContainerdWarnings(config, cri)};
}

absl::StatusOr<Merged> MergePodman(const std::string& text, const std::string& program) {
  Document config = TRY_STATUS(Document::Read(text));
  // Podman takes the first of the list that exists.
  if (config.At({"engine", "runtimes", "picket"})[0].value<std::string>() != program) {
    TRY_STATUS(config.Set({"engine", "runtimes"}, "picket", Cat("[", Quote(program), "]")));
  }
  return Merged{config.text()};
}

}  // namespace picket::cli
