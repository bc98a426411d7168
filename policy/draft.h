// A policy that Picket writes for a person to read over. Pure.
//
// Every text in it may be hostile. Each is written as one quoted value, or within one comment.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

namespace picket::policy {

struct Draft {
  using Texts = std::set<std::string>;

  // How the policy compares with what it was made from.
  enum class Effect { kWider, kNarrower, kOther };
  struct Note {
    Effect effect = Effect::kOther;
    std::string text;

    auto operator<=>(const Note&) const = default;
  };
  struct RequestRule {
    std::string host;
    Texts methods;
    Texts paths;
  };

  // A glob from the workspace, such that the reader sees nothing special at its start or end.
  static std::string PathRule(const std::string& glob);

  void Add(Effect effect, std::string text) { notes.insert({effect, std::move(text)}); }
  // With the notes and options as comments at its head.
  std::string ToYaml() const;

  std::set<Note> notes;
  Texts options;  // Of `picket run`, for what a policy cannot say.

  std::string mode;
  Texts writable_paths;
  Texts readonly_paths;
  Texts hidden_paths;

  std::string command_default;
  Texts auto_allow;

  std::string network_default = "deny";
  Texts allowed_hosts;
  std::vector<RequestRule> allowed_requests;
  Texts denied_hosts;
  std::map<std::string, Texts> addresses;
  Texts unix_sockets;

  std::map<std::string, Texts> injected;
  Texts denied_secrets;
};

// "wider", "narrower" or "note".
std::string NameOf(Draft::Effect effect);

}  // namespace picket::policy
