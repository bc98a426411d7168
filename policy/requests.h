// Which HTTP requests may go over a connection that policy/network.h has allowed. Pure.
//
//  - A deny rule with `methods` or `paths` refuses what it matches.
//  - A host that has allow rules with them gets only what those match, whatever the default is,
//    unless another rule allows the whole host.
//  - The ceiling is judged in the same way, and its refusal stands.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "policy/network.h"
#include "policy/url_path.h"

namespace picket::policy {

// Names are normal (NormalName), and methods in capitals.
struct Request {
  std::string name;
  uint16_t port = 0;
  std::string method;
  std::string path;  // Without the query.
};

struct RequestDecision {
  bool allowed = false;
  // "allow api.example.com GET /repos/**". Empty if no rule on requests speaks of the host.
  std::string rule;
  std::string reason;
  std::string instead;
  // What was judged, and so must be sent in place of the request's own.
  std::string path;
};

// Immutable, so thread-safe.
class RequestPolicy {
 public:
  static absl::StatusOr<RequestPolicy> Create(const wire::NetworkPolicy& rules);

  // Whether requests there have to be judged.
  bool Limits(std::string_view name, uint16_t port) const;
  // Each NAME or *.NAME for which some have.
  std::vector<std::string> LimitedNames() const;
  RequestDecision Judge(const Request& request) const;

  // A sentence for each allow rule that limits nothing, since another allows its whole host.
  std::vector<std::string> Warnings() const;

 private:
  struct Rule {
    bool whole_host() const { return methods.empty() && paths.empty(); }
    std::string Requests() const;
    std::string Text(std::string_view verb) const;
    bool Matches(const Request& request, const UrlPath& path, bool denies) const;

    Target target;
    std::string source;
    std::vector<std::string> methods;  // Empty for any.
    std::vector<UrlPath> paths;        // The same.
  };

  struct Layer {
    std::vector<Rule> allow;
    std::vector<Rule> deny;
  };

  static absl::StatusOr<Layer> ReadLayer(const wire::NetworkPolicy& rules);
  static RequestDecision JudgeIn(const Layer& layer, const Request& request, const UrlPath& path);
  std::vector<const Rule*> Limiting() const;

  Layer own_;
  Layer ceiling_;
};

// Whether `target`, a name or *.name, includes that port of that name. `name` may be a *.name too,
// and `port` kAnyPort, which is included only by a target for all ports.
bool Covers(const Target& target, std::string_view name, uint16_t port);

// In capitals.
absl::StatusOr<std::string> ParseMethod(std::string_view text);

}  // namespace picket::policy
