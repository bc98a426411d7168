// The bundle's HTML page. Whatever a guest may have chosen passes through Escaped, and stands only
// between tags: never in an attribute. The page has no script, and may load nothing.

#include <algorithm>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/log.h"
#include "base/strings.h"
#include "sandbox/audit_chain.h"
#include "sandbox/review/dossier.h"

namespace picket::sandbox {
namespace {

constexpr size_t kMaxFiles = 2000;
constexpr size_t kMaxTask = 8000;

constexpr std::string_view kStyle = R"(
:root{color-scheme:light dark;--page:#f6f7f9;--card:#fff;--text:#1c2128;--dim:#59636e;
--rule:#d5dae0;--plus:#e1f7e6;--minus:#ffe9e7;--hunk:#e8f1fd;--bad:#b3261e;--warn:#8a5a00;
--good:#1a7336;--warn-bg:#fff4d1}
@media(prefers-color-scheme:dark){:root{--page:#111418;--card:#1a1f26;--text:#e3e8ee;--dim:#9aa5b1;
--rule:#343c46;--plus:#16321f;--minus:#40201f;--hunk:#1a2a40;--bad:#ff8f87;--warn:#e8bd5a;
--good:#6cd08a;--warn-bg:#382d10}}
*{box-sizing:border-box}
body{margin:0 auto;max-width:72rem;padding:1.5rem 1rem 4rem;background:var(--page);
color:var(--text);font:15px/1.5 system-ui,sans-serif}
h1{font-size:1.4rem;margin:0 0 .5rem}h2{font-size:1.1rem;margin:2rem 0 .5rem}
code,pre,table{font:13px/1.5 ui-monospace,"DejaVu Sans Mono",monospace;tab-size:4}
code,pre,td,li,dd,summary{overflow-wrap:anywhere}
code,pre,td{white-space:pre-wrap;unicode-bidi:isolate}
pre{margin:0;padding:.6rem .8rem;max-height:32rem;overflow:auto}
pre.task{font:inherit;max-height:10rem;margin-bottom:.7rem;border-left:4px solid var(--dim)}
dl{display:grid;grid-template-columns:max-content 1fr;gap:.1rem 1rem;margin:0}dd{margin:0}
dt,.dim,.n{color:var(--dim)}p{margin:.4rem 0}
nav{display:flex;flex-wrap:wrap;gap:.4rem;margin-top:1rem}
nav>*,.tag{border:1px solid var(--rule);border-radius:1rem;padding:.15rem .7rem;color:var(--dim);
text-decoration:none}
nav a,.tag{background:var(--warn-bg);color:var(--warn);border-color:var(--warn);font-weight:600}
nav a.bad,.tag.bad{background:var(--minus);border-color:var(--bad)}.tag{font-size:.8rem;padding:0 .5rem}
.bad{color:var(--bad)}.good{color:var(--good)}
.card{background:var(--card);border:1px solid var(--rule);border-radius:6px;overflow:hidden}
details.card{margin:.6rem 0}details details.card{margin:.6rem}
summary{padding:.4rem .8rem;cursor:pointer}summary code{font-weight:600}
summary span{margin-left:.5rem}details>p{padding:0 .8rem}
table{width:100%;border-collapse:collapse;border-top:1px solid var(--rule)}
td{padding:0 .5rem;vertical-align:top}
td.n{width:1%;min-width:3rem;text-align:right;white-space:nowrap;user-select:none}
mark{background:var(--warn-bg);color:var(--warn);outline:1px solid;border-radius:2px}
.plus{background:var(--plus)}.minus{background:var(--minus)}
.hunk{background:var(--hunk);color:var(--dim)}
ul{list-style:none;margin:0;padding:0}li{padding:.35rem .8rem;overflow:hidden}
li+li{border-top:1px solid var(--rule)}li div{font-size:.87rem}
)";

// Marks each "\xNN" that it makes, so that it cannot pass for those four characters in a program.
std::string Escaped(std::string_view text) {
  constexpr size_t kEscapeSize = 4;
  std::vector<std::string> parts = absl::StrSplit(Absl(text), '\\');
  for (std::string& part : parts) {
    const std::string plain = absl::StrReplaceAll(
        Printable(part),
        {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}, {"'", "&#39;"}});
    part.clear();
    size_t done = 0;
    for (size_t at = 0; (at = plain.find('\\', done)) != plain.npos;) {
      part.append(plain, done, at - done);
      for (done = at; done < plain.size() && plain[done] == '\\';) done += kEscapeSize;
      part += Cat("<mark>", plain.substr(at, done - at), "</mark>");
    }
    part.append(plain, done);
  }
  return absl::StrJoin(parts, "\\");
}

// Keeps tabs and line ends.
std::string EscapedLines(std::string_view text) {
  std::string html;
  while (!text.empty()) {
    const size_t end = std::min(text.find_first_of("\t\n"), text.size());
    html.append(Escaped(text.substr(0, end))).append(text.substr(end, 1));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return html;
}

std::string Code(std::string_view text) { return Cat("<code>", Escaped(text), "</code>"); }

// The number after `mark` in a hunk's first line.
long StartOf(const std::string& header, char mark) {
  const size_t at = header.find(mark);
  return at == std::string::npos ? 0 : std::strtol(header.c_str() + at + 1, nullptr, 10);
}

std::string Table(const std::string& hunks) {
  std::string html = "<table>";
  long before = 0;
  long after = 0;
  for (const absl::string_view piece : absl::StrSplit(hunks, '\n', absl::SkipEmpty())) {
    const std::string line(piece);
    const char kind = line[0];
    if (kind == '@') {
      before = StartOf(line, '-');
      after = StartOf(line, '+');
    }
    const char* style = kind == '+'   ? "plus"
                        : kind == '-' ? "minus"
                        : kind == ' ' ? "same"
                                      : "hunk";
    html +=
        Cat("<tr class=", style, "><td class=n>", kind == '-' || kind == ' ' ? Cat(before++) : "",
            "<td class=n>", kind == '+' || kind == ' ' ? Cat(after++) : "", "<td>",
            EscapedLines(line), "</tr>\n");
  }
  return html + "</table>";
}

std::string File(const FileDiff& file) {
  return Cat("<details class=card", file.installed ? "" : " open", "><summary>", Code(file.path),
             "<span class=dim>", file.status, "</span><span class=good>+", file.added,
             "</span><span class=bad>-", file.removed, "</span>",
             file.for_review ? "<span class=tag>review</span>" : "",
             file.has_secret ? "<span class=\"tag bad\">secret</span>" : "", "</summary>",
             file.note.empty() ? "" : Cat("<p class=dim>", Escaped(file.note), "</p>"),
             file.hunks.empty() ? "" : Table(file.hunks), "</details>\n");
}

// Those to review come first.
std::string Files(const Dossier& dossier, bool installed) {
  std::string html;
  size_t count = 0;
  for (const bool for_review : {true, false}) {
    for (const FileDiff& file : dossier.files) {
      if (file.installed != installed || file.for_review != for_review) continue;
      if (++count <= kMaxFiles) html += File(file);
    }
  }
  if (count > kMaxFiles)
    html += Cat("<p class=bad>", count - kMaxFiles, " more are in changes.patch.</p>");
  if (!installed || count == 0) return html;
  return Cat("<details class=card><summary>", count, count == 1 ? " file" : " files",
             " in installed packages</summary>", html, "</details>");
}

std::string List(const ItemList& list) {
  std::string html = "<ul class=card>";
  for (const Item& item : list.items()) {
    html +=
        Cat("<li>", Code(item.subject),
            item.count > 1 ? Cat(" <span class=dim>&times;", item.count, "</span>") : "",
            "<div class=", item.bad ? "bad" : "dim", ">", Escaped(item.remark), "</div></li>\n");
  }
  if (list.left_out() > 0) html += Cat("<li class=bad>and ", list.left_out(), " more</li>");
  return html + "</ul>";
}

std::string Anchor(const Heading& heading) {
  return absl::StrReplaceAll(heading.title, {{" ", "-"}});
}

std::string Section(const Heading& heading) {
  if (heading.list->size() == 0) return "";
  return Cat("<h2 id=", Anchor(heading), ">", heading.title, "</h2>", List(*heading.list));
}

std::string Badges(const Dossier& dossier) {
  std::string html = "<nav>";
  for (const Heading& flag : FlagsOf(dossier)) {
    const std::string label = Cat(flag.title, ": ", flag.list->size());
    const bool grave = flag.list == &dossier.secrets || flag.list == &dossier.denials;
    html += flag.list->size() == 0
                ? Cat("<span>", label, "</span>")
                : Cat("<a href=#", Anchor(flag), grave ? " class=bad>" : ">", label, "</a>");
  }
  return html + "</nav>";
}

std::string Header(const Dossier& dossier) {
  const std::string task = Cat(EscapedLines(dossier.task.substr(0, kMaxTask)),
                               dossier.task.size() > kMaxTask ? "..." : "");
  return Cat(
      "<h1>Review of sandbox ", Escaped(dossier.sandbox), "</h1>",
      task.empty() ? "" : Cat("<pre class=\"task card\">\n", task, "</pre>"), "<dl><dt>Command<dd>",
      Code(dossier.command), "<dt>Result<dd class=", dossier.exit_status == 0 ? "good>" : "bad>",
      Escaped(dossier.ending), "<dt>Base commit<dd>",
      dossier.base_commit.empty() ? "none" : Code(dossier.base_commit), "<dt>Mode<dd>",
      dossier.mode, dossier.options.empty() ? "" : "<dt>Also granted<dd>" + Code(dossier.options),
      "</dl>", Badges(dossier));
}

std::string Activity(const Dossier& dossier) {
  std::string html = Section({"Commands", &dossier.commands});
  if (!dossier.output.empty()) {
    html += Cat("<h2>Output</h2>",
                dossier.output_cut ? "<p class=dim>Its end. More is in output.txt.</p>" : "",
                "<pre class=card>\n", EscapedLines(dossier.output), "</pre>");
  }
  return Cat(html, "<h2>Audit log</h2><p class=dim>audit.jsonl has ", dossier.log_lines,
             " lines, with ", dossier.files_read, " reads and ", dossier.files_written,
             " changes of files. Its last hash is ", Code(dossier.log_hash), ".</p>");
}

}  // namespace

std::string RenderPage(const Dossier& dossier) {
  const std::string style_hash = absl::Base64Escape(absl::HexStringToBytes(Sha256Hex(kStyle)));
  std::string html =
      Cat("<!doctype html>\n<html lang=en><head><meta charset=utf-8>\n"
          "<meta http-equiv=Content-Security-Policy content=\"default-src 'none'; base-uri 'none'; "
          "form-action 'none'; style-src 'sha256-",
          style_hash, "'\">\n<meta name=viewport content=\"width=device-width,initial-scale=1\">\n",
          "<title>Review of sandbox ", Escaped(dossier.sandbox), "</title>\n<style>", kStyle,
          "</style></head><body>\n", Header(dossier));
  html += Cat("<h2>", DescribeChanges(dossier), "</h2><p class=dim>", dossier.patch_source, "</p>",
              Files(dossier, /*installed=*/false), Files(dossier, /*installed=*/true));
  for (const Heading& heading : FlagsOf(dossier)) html += Section(heading);
  for (const Heading& heading : RecordsOf(dossier)) html += Section(heading);
  return Cat(html, Activity(dossier), "\n</body></html>\n");
}

}  // namespace picket::sandbox
