#include "policy/draft.h"

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/log.h"
#include "base/strings.h"

namespace picket::policy {
namespace {

// Printable's escapes are YAML's too.
std::string Quoted(const std::string& text) {
  return Cat("\"", Printable(absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"\"", "\\\""}})), "\"");
}

std::string InLine(const Draft::Texts& texts) {
  const auto quote = [](std::string* line, const std::string& text) { *line += Quoted(text); };
  return Cat("[", absl::StrJoin(texts, ", ", quote), "]");
}

std::string Items(const Draft::Texts& texts) {
  std::string lines;
  for (const std::string& text : texts) lines += Cat("    - ", Quoted(text), "\n");
  return lines;
}

// These give nothing for a key that has nothing.
std::string KeyWith(std::string_view key, const std::string& lines) {
  return lines.empty() ? "" : Cat(key, ":\n", lines);
}

std::string Word(std::string_view key, const std::string& word) {
  return word.empty() ? "" : Cat(key, ": ", word, "\n");
}

std::string Network(const Draft& draft) {
  std::string allowed = Items(draft.allowed_hosts);
  for (const Draft::RequestRule& rule : draft.allowed_requests) {
    allowed += Cat("    - host: ", Quoted(rule.host), "\n      methods: ", InLine(rule.methods),
                   "\n", Word("      paths", rule.paths.empty() ? "" : InLine(rule.paths)));
  }
  std::string hosts;
  for (const auto& [name, addresses] : draft.addresses) {
    hosts += Word("    " + Quoted(name), InLine(addresses));
  }
  return Cat(Word("  default", draft.network_default), KeyWith("  allow", allowed),
             KeyWith("  deny", Items(draft.denied_hosts)), KeyWith("  hosts", hosts),
             KeyWith("  unix_sockets", Items(draft.unix_sockets)));
}

std::string Secrets(const Draft& draft) {
  std::string injected;
  for (const auto& [name, hosts] : draft.injected) {
    injected += Cat("    - {env: ", Quoted(name), ", hosts: ", InLine(hosts), "}\n");
  }
  return KeyWith("  inject", injected) + KeyWith("  deny", Items(draft.denied_secrets));
}

}  // namespace

std::string NameOf(Draft::Effect effect) {
  if (effect == Draft::Effect::kWider) return "wider";
  return effect == Draft::Effect::kNarrower ? "narrower" : "note";
}

std::string Draft::PathRule(const std::string& glob) {
  return Cat(glob.find_first_of("!$~ ") == 0 ? "./" : "", glob, glob.ends_with(' ') ? "/" : "");
}

std::string Draft::ToYaml() const {
  std::string head;
  for (const Note& note : notes) {
    head += Cat("# ", NameOf(note.effect), ": ", Printable(note.text), "\n");
  }
  for (const std::string& option : options) head += Cat("# run with: ", Printable(option), "\n");
  return Cat(head,
             KeyWith("workspace",
                     Cat(Word("  mode", mode), KeyWith("  writable_paths", Items(writable_paths)),
                         KeyWith("  readonly_paths", Items(readonly_paths)),
                         KeyWith("  hidden_paths", Items(hidden_paths)))),
             KeyWith("commands", Word("  default", command_default) +
                                     KeyWith("  auto_allow", Items(auto_allow))),
             KeyWith("network", Network(*this)), KeyWith("secrets", Secrets(*this)));
}

}  // namespace picket::policy
