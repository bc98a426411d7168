#include "packaging/manuals/man_pages.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/strings.h"

namespace picket::manuals {
namespace {

// One line as roff, with what is between backquotes in bold.
std::string Roff(absl::string_view line) {
  std::string text = line.find_first_of(".'") == 0 ? "\\&" : "";
  bool quoted = false;
  for (const char c : absl::StrReplaceAll(line, {{"\\", "\\e"}, {"-", "\\-"}})) {
    quoted ^= c == '`';
    text += c != '`' ? std::string(1, c) : quoted ? "\\fB" : "\\fR";
  }
  return text;
}

std::string Bold(const std::string& text) { return Cat("\\fB", Roff(text), "\\fR"); }
std::string Italic(const std::string& text) { return Cat("\\fI", Roff(text), "\\fR"); }
std::string PageName(const cli::Outline& command) { return absl::StrJoin(command.path, "-"); }

// An entry of a list. Its help keeps its line breaks.
std::string Entry(const std::string& tag, const std::string& help) {
  std::vector<std::string> lines;
  for (const absl::string_view line : absl::StrSplit(help, '\n')) lines.push_back(Roff(line));
  return Cat(".TP\n", tag, "\n", absl::StrJoin(lines, "\n.br\n"), "\n");
}

std::string Synopsis(const cli::Outline& command) {
  std::string text = Cat(Bold(absl::StrJoin(command.path, " ")), " [", Italic("OPTIONS"), "]");
  for (const cli::Parameter& positional : command.positionals) {
    const std::string word = Italic(positional.value) + (positional.takes_many ? "..." : "");
    text += positional.required ? Cat(" ", word) : Cat(" [", word, "]");
  }
  if (!command.commands.empty()) text += Cat(" ", Italic("COMMAND"), " ...");
  if (command.takes_guest_command) {
    text += Cat(" ", Bold("--"), " ", Italic("COMMAND"), " [", Italic("ARG"), "...]");
  }
  return Cat(".SH SYNOPSIS\n", text, "\n");
}

// Paragraphs are filled, but for their indented lines.
std::string Description(const cli::Outline& command) {
  std::string text =
      Cat(".SH DESCRIPTION\n", Roff(command.summary), command.summary.ends_with('.') ? "" : ".");
  for (const absl::string_view part : absl::StrSplit(command.footer, "\n\n", absl::SkipEmpty())) {
    text += "\n.PP";
    for (const absl::string_view line : absl::StrSplit(part, '\n')) text += Cat("\n", Roff(line));
  }
  return text + "\n";
}

std::string Commands(const cli::Outline& parent) {
  std::string text = parent.commands.empty() ? "" : ".SH COMMANDS\n";
  for (const cli::Outline& command : parent.commands) {
    text += Entry(Bold(PageName(command)) + "(1)", command.summary);
  }
  return text;
}

std::string Arguments(const cli::Outline& command) {
  std::string text = command.positionals.empty() ? "" : ".SH ARGUMENTS\n";
  for (const cli::Parameter& one : command.positionals) text += Entry(Italic(one.value), one.help);
  return text;
}

std::string Options(const cli::Outline& command) {
  std::string text = ".SH OPTIONS\n";
  std::string group = "Options";  // CLI11's name for none.
  for (const cli::Parameter& option : command.options) {
    if (std::exchange(group, option.group) != option.group) text += Cat(".SS ", Roff(group), "\n");
    const std::string value = option.value.empty() ? "" : " " + Italic(option.value);
    text += Entry(Bold(absl::StrJoin(option.flags, ", ")) + value, option.help);
  }
  return text;
}

}  // namespace

std::string TitleLine(const std::string& name, const Edition& edition) {
  return Cat(".TH ", absl::AsciiStrToUpper(name), " 1 ", edition.date, " \"Picket ",
             edition.version, "\"\n");
}

std::map<std::string, std::string> ManPages(const cli::Outline& command, const Edition& edition) {
  const std::string name = PageName(command);
  std::map<std::string, std::string> pages;
  pages[name + ".1"] =
      Cat(TitleLine(name, edition), ".SH NAME\n", Roff(name), " \\- ", Roff(command.summary), "\n",
          Synopsis(command), Description(command), Commands(command), Arguments(command),
          Options(command), command.path.size() > 1 ? ".SH SEE ALSO\n.BR picket (1)\n" : "");
  for (const cli::Outline& child : command.commands) pages.merge(ManPages(child, edition));
  return pages;
}

}  // namespace picket::manuals
