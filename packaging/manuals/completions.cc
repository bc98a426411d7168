#include "packaging/manuals/completions.h"

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/strings.h"

namespace picket::manuals {
namespace {

using cli::Outline;
using cli::Parameter;

// What to offer as a value, told by the name that the help gives it. These are the arguments of the
// function _picket_offer, which each shell's fixed part defines.
std::string Offer(const Parameter& parameter) {
  const std::string& value = parameter.value;
  if (!parameter.choices.empty()) return "words " + absl::StrJoin(parameter.choices, " ");
  if (value.find('|') != std::string::npos &&
      value.find_first_not_of("abcdefghijklmnopqrstuvwxyz|") == std::string::npos) {
    return "words " + absl::StrReplaceAll(value, {{"|", " "}});
  }
  if (value == "NAME" && (parameter.flags.empty() || parameter.flags.back() == "--name")) {
    return "listed ls";
  }
  if (value == "SNAPSHOT") return "listed snapshots";
  if (value.starts_with("DIR")) return "folders";
  for (const char* name : {"FILE", "PATH", "FROM", "TO", "HOST[:GUEST]"}) {
    if (value == name) return "files";
  }
  return "words";
}

// The command, and all beneath it.
std::vector<const Outline*> AllCommands(const Outline& top) {
  std::vector<const Outline*> all = {&top};
  for (size_t i = 0; i < all.size(); ++i) {
    for (const Outline& command : all[i]->commands) all.push_back(&command);
  }
  return all;
}

// A help of several lines explains the value's choices, which are offered anyway.
std::string Brief(const Parameter& parameter) {
  return absl::StrContains(parameter.help, '\n') ? absl::StrJoin(parameter.choices, ", ")
                                                 : parameter.help;
}

std::string Quoted(const std::string& text) {
  return Cat("'", absl::StrReplaceAll(text, {{"'", "'\\''"}}), "'");
}

std::string BashCase(const Outline& command) {
  std::string text = Cat("    ", Quoted(absl::StrJoin(command.path, " ")), ")\n      commands=(");
  for (const Outline& child : command.commands) text += Cat(" ", child.path.back());
  text += ")\n      positionals=(";
  for (const Parameter& one : command.positionals) text += Cat(" ", Quoted(Offer(one)));
  const bool repeats = !command.positionals.empty() && command.positionals.back().takes_many;
  text += Cat(")\n      rest=", Quoted(repeats ? Offer(command.positionals.back()) : "words"),
              "\n      options=(");
  for (const Parameter& option : command.options) {
    for (const std::string& flag : option.flags) {
      text += Cat("\n        [", flag, "]=", Quoted(option.value.empty() ? "" : Offer(option)));
    }
  }
  return text + ")\n      ;;\n";
}

std::string ForZsh(const std::string& text) {
  return absl::StrReplaceAll(text, {{"[", "\\["}, {"]", "\\]"}, {":", "\\:"}});
}

std::string ZshValue(const Parameter& parameter) {
  return Cat(":", absl::StrReplaceAll(parameter.value, {{":", "\\:"}}), ": _picket_offer ",
             Offer(parameter));
}

std::string ZshFunction(const Outline& command) {
  const std::string name = "_picket_at_" + absl::StrJoin(command.path, "_");
  std::vector<std::string> specifications;
  for (const Parameter& option : command.options) {
    for (const std::string& flag : option.flags) {
      const bool valued = !option.value.empty();
      specifications.push_back(Cat(valued ? "*" : "", flag, valued ? "=[" : "[",
                                   ForZsh(Brief(option)), "]", valued ? ZshValue(option) : ""));
    }
  }
  for (const Parameter& one : command.positionals) {
    specifications.push_back(Cat(one.takes_many ? "*" : "", ZshValue(one)));
  }
  std::string text = Cat("\n", name, "() {\n");
  if (command.takes_guest_command) text += "  _picket_guest_command && return\n";
  if (!command.commands.empty()) {
    text += "  local -a choices=(";
    for (const Outline& child : command.commands) {
      text += Cat("\n    ", Quoted(Cat(child.path.back(), ":", child.summary)));
    }
    text += ")\n";
    specifications.emplace_back(":command: _describe command choices");
    specifications.push_back(Cat("*:: : _picket_descend ", name));
  }
  text += "  _arguments";
  for (const std::string& one : specifications) text += Cat(" \\\n    ", Quoted(one));
  return text + "\n}\n";
}

std::string FishLines(const Outline& command) {
  const std::string path = absl::StrJoin(command.path.begin() + 1, command.path.end(), " ");
  const std::string start =
      Cat("complete -c picket -n ",
          Quoted((command.commands.empty() ? "_picket_in " : "_picket_at ") + path));
  const auto offer = [](const Parameter& parameter) {
    return Cat(" -a ", Quoted(Cat("(_picket_offer ", Offer(parameter), ")")));
  };
  std::string text = "\n";
  for (const Outline& child : command.commands) {
    text += Cat(start, " -a ", child.path.back(), " -d ", Quoted(child.summary), "\n");
  }
  for (const Parameter& one : command.positionals) text += Cat(start, offer(one), "\n");
  for (const Parameter& option : command.options) {
    text += start;
    for (const std::string& flag : option.flags) {
      text += flag.starts_with("--") ? " -l " + flag.substr(2) : " -s " + flag.substr(1);
    }
    text +=
        Cat(option.value.empty() ? "" : " -x" + offer(option), " -d ", Quoted(Brief(option)), "\n");
  }
  return text;
}

}  // namespace

std::string BashGrammar(const Outline& picket) {
  std::string text = "\n_picket_grammar() {\n  case $1 in\n";
  for (const Outline* command : AllCommands(picket)) text += BashCase(*command);
  return text + "  esac\n}\n";
}

std::string ZshGrammar(const Outline& picket) {
  std::string text;
  for (const Outline* command : AllCommands(picket)) text += ZshFunction(*command);
  return text + "\n_picket \"$@\"\n";
}

std::string FishGrammar(const Outline& picket) {
  std::string text;
  for (const Outline* command : AllCommands(picket)) text += FishLines(*command);
  return text;
}

}  // namespace picket::manuals
