// The real values of injected secrets, and which host may have each. Pure.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "netstack/gate/http_head.h"
#include "netstack/gate/watcher.h"
#include "policy/masker.h"
#include "policy/network.h"

namespace picket::wire {
class Interception;
}  // namespace picket::wire

namespace picket::gate {

class Injector {
 public:
  static absl::StatusOr<Injector> Create(const wire::Interception& spec);

  // Each NAME or *.NAME that may have a secret.
  std::vector<std::string> Names() const;
  bool Serves(const NamedPort& host) const;
  // For the replies of `host`. Empty unless it is served.
  const policy::Masker& MaskerFor(const NamedPort& host) const {
    return Serves(host) ? masker_ : no_masker_;
  }

  // Puts the values that `host` may have in place of their placeholders, and returns their names.
  // It is an error if one would go `in_the_clear` and may not; `head` must then not be sent.
  absl::StatusOr<std::vector<std::string>> Inject(const NamedPort& host, bool in_the_clear,
                                                  HttpHead& head) const;

 private:
  struct Secret {
    std::string name;
    std::string placeholder;
    std::string value;
    std::vector<policy::Target> hosts;
    std::vector<policy::Target> plain_hosts;  // Some of `hosts`.
  };

  std::vector<Secret> secrets_;
  policy::Masker masker_;
  policy::Masker no_masker_;
};

}  // namespace picket::gate
