// The bundle's Markdown, for a pull request. Whatever a guest may have chosen stands in a code span
// or block, where it can be no link, image, mention or HTML.

#include <algorithm>

#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/log.h"
#include "base/strings.h"
#include "sandbox/review/dossier.h"

namespace picket::sandbox {
namespace {

// A pull request's text may have 65,536 characters.
constexpr size_t kMaxSummaryRows = 12;
constexpr size_t kMaxSpan = 160;
constexpr size_t kMaxSummaryTask = 2000;

std::string Fence(std::string_view text, size_t least) {
  size_t run = 0;
  for (const char byte : text) {
    run = byte == '`' ? run + 1 : 0;
    least = std::max(least, run + 1);
  }
  std::string fence(least, '`');
  return fence;
}

std::string Span(std::string_view text) {
  std::string shown = Printable(text);
  if (shown.size() > kMaxSpan) shown = Printable(shown.substr(0, kMaxSpan)) + "...";
  const std::string fence = Fence(shown, 1);
  const char* space = fence.size() > 1 || shown.empty() ? " " : "";
  return Cat(fence, space, shown, space, fence);
}

std::string Block(std::string_view text) {
  std::string lines;
  for (const absl::string_view line : absl::StrSplit(Absl(text.substr(0, kMaxSummaryTask)), '\n')) {
    lines += Printable(Cat(absl::StripSuffix(line, "\r"))) + '\n';
  }
  const std::string fence = Fence(lines, 3);
  return Cat(fence, "text\n", lines, text.size() > kMaxSummaryTask ? "...\n" : "", fence, "\n");
}

std::string More(size_t all) {
  return all > kMaxSummaryRows ? Cat("- and ", all - kMaxSummaryRows, " more\n") : "";
}

std::string MarkdownSection(const Heading& heading) {
  const std::vector<Item>& items = heading.list->items();
  if (items.empty()) return "";
  std::string text = Cat("\n### ", heading.title, " (", heading.list->size(), ")\n\n");
  for (size_t i = 0; i < std::min(items.size(), kMaxSummaryRows); ++i) {
    const Item& item = items[i];
    text += Cat("- ", Span(item.subject), item.remark.empty() ? "" : ": " + Span(item.remark),
                item.count > 1 ? Cat(" (", item.count, " times)") : "", "\n");
  }
  return text + More(heading.list->size());
}

std::string Changes(const Dossier& dossier) {
  std::string text =
      Cat("\n### Changes\n\n", DescribeChanges(dossier), ". ", dossier.patch_source, "\n\n");
  size_t own = 0;
  for (const FileDiff& file : dossier.files) {
    if (file.installed || ++own > kMaxSummaryRows) continue;
    text += Cat("- ", Span(file.path), ": ", file.status, ", +", file.added, " -", file.removed,
                file.note.empty() ? "" : ": " + Span(file.note), "\n");
  }
  return text + More(own);
}

}  // namespace

std::string RenderSummary(const Dossier& dossier) {
  std::string text = "## Sandboxed run\n\n";
  if (!dossier.task.empty()) text += Block(dossier.task) + '\n';
  text += Cat("- Command: ", Span(dossier.command), "\n- Result: ", Span(dossier.ending),
              "\n- Base commit: ", dossier.base_commit.empty() ? "none" : Span(dossier.base_commit),
              "\n- Sandbox: ", Span(dossier.sandbox), ", in ", dossier.mode, " mode\n");
  if (!dossier.options.empty()) text += Cat("- Also granted: ", Span(dossier.options), "\n");
  text += Changes(dossier);
  std::string flags;
  for (const Heading& heading : FlagsOf(dossier)) flags += MarkdownSection(heading);
  text += flags.empty() ? "\nNothing was flagged.\n" : flags;
  for (const Heading& heading : RecordsOf(dossier)) text += MarkdownSection(heading);
  return Cat(text, "\nThe audit log has ", dossier.log_lines, " lines, and its last hash is ",
             Span(dossier.log_hash), ".\n");
}

}  // namespace picket::sandbox
