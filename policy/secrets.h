// The `secrets` section: what becomes of the caller's variables. Pure.
//
//  - `deny` beats `inject`, `expose` and --env.
//  - The ceiling gives nothing. What it denies stays out; what it injects may only be injected, and
//    only for its hosts; and what it exposes is masked, if --env passes it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "policy/network.h"

namespace picket::policy {

struct Value;

struct SecretsSection {
  struct Host {
    Target target;       // A name or *.name.
    bool plain = false;  // Written as an http:// URL.
  };

  struct Entry {
    std::string name;         // Under `deny`, a '*' in it is any text.
    std::string source;       // "FILE:LINE".
    std::vector<Host> hosts;  // For `inject`.
  };

  bool empty() const { return expose.empty() && inject.empty() && deny.empty(); }

  // A name is in `expose` and `inject` at most once in all.
  std::vector<Entry> expose;
  std::vector<Entry> inject;
  std::vector<Entry> deny;
};

absl::Status ReadSecrets(const Value& section, SecretsSection& secrets);

struct SecretDecision {
  enum class Verdict {
    kUnlisted,  // Absent, unless --env passes it.
    kMask,      // The same, and then masked.
    kExpose,
    kInject,
    kDeny,
  };

  Verdict verdict = Verdict::kUnlisted;
  std::string rule;  // "secrets.deny CLOUD_*"
  std::string reason;
  std::string instead;
};

SecretDecision JudgeSecret(const SecretsSection& secrets, const SecretsSection& ceiling,
                           std::string_view name);

}  // namespace picket::policy
