#include "policy/requests_reader.h"

#include "base/status.h"
#include "base/strings.h"
#include "policy/requests.h"

namespace picket::policy {
namespace {

// An empty list could be taken for "none" as well as for "any".
Read NonEmptyListOf(Read read) {
  return [list = ListOf(std::move(read))](const Value& value) {
    const bool empty = value.node.IsNull() || (value.node.IsSequence() && value.node.size() == 0);
    return empty ? value.Error("the list is empty; for any, leave the key out") : list(value);
  };
}

}  // namespace

Read MethodsInto(wire::NetworkPolicy::Rule& rule) {
  return NonEmptyListOf([&rule](const Value& item) -> absl::Status {
    const absl::StatusOr<std::string> method = ParseMethod(TRY_STATUS(TextOf(item)));
    if (!method.ok()) return item.Error(Cat(method.status().message()));
    rule.add_methods(*method);
    return absl::OkStatus();
  });
}

Read PathsInto(wire::NetworkPolicy::Rule& rule) {
  return NonEmptyListOf([&rule](const Value& item) -> absl::Status {
    const absl::StatusOr<UrlPath> glob = UrlPath::ParseGlob(TRY_STATUS(TextOf(item)));
    if (!glob.ok()) return item.Error(Cat(glob.status().message()));
    rule.add_paths(glob->text());
    return absl::OkStatus();
  });
}

Read CaFilesInto(wire::NetworkPolicy& network) {
  return ListOf([&network](const Value& item) -> absl::Status {
    const std::string path = TRY_STATUS(TextOf(item));
    if (path.empty() || path.starts_with('~') ||
        path.find_first_of(std::string_view("*\0", 2)) != path.npos) {
      return item.Error(Cat("'", path, "' is not a plain path; '~' and '*' are not expanded"));
    }
    network.add_ca_files(path);
    return absl::OkStatus();
  });
}

absl::Status CheckRequestRule(const Value& value, const wire::NetworkPolicy::Rule& rule) {
  if (!IsOnRequests(rule) || !TRY_STATUS(Target::Parse(rule.target())).name.empty()) {
    return absl::OkStatus();
  }
  return value.Error("'methods' and 'paths' need a name; give the address one under network.hosts");
}

}  // namespace picket::policy
