#include "server/routes.h"

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/time/time.h"
#include "base/bounded_json.h"
#include "base/status.h"
#include "base/strings.h"
#include "server/tokens.h"

namespace picket::server {
namespace {

constexpr uint64_t kMaxJsonBody = uint64_t{4} << 20;

}  // namespace

std::string AccessTokenOf(const std::string& secret, const std::string& id) {
  return Sign(secret, "access " + id);
}

std::string JsonText(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string TimeText(int64_t milliseconds) {
  constexpr int64_t kLatest = 253'402'300'799'000;  // The end of the year 9999.
  return absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ",
                          absl::FromUnixMillis(std::min(milliseconds, kLatest)),
                          absl::UTCTimeZone());
}

std::string InSandbox(const std::string& path, const std::optional<sandbox::UserIds>& user) {
  if (path != "~" && !path.starts_with("~/")) return path;
  return (user && user->uid == 0 ? "/root" : sandbox::kAnonymousHome) + path.substr(1);
}

absl::StatusOr<Json> Request::ReadJson(size_t framing) const {
  const std::string body =
      TRY_STATUS(http.WholeBody(std::min<uint64_t>(kMaxJsonBody, settings.max_body)));
  if (body.size() <= framing) return Json::object();
  Json value = ParseBounded(std::string_view(body).substr(framing));
  if (!value.is_object())
    return absl::InvalidArgumentError("the body is not a JSON object, or is too complex");
  for (auto field = value.begin(); field != value.end();)
    field = field->is_null() ? value.erase(field) : std::next(field);
  return value;
}

absl::Status Request::Reply(int status, const Json& body) const {
  return http.Respond(status, "application/json", JsonText(body));
}

std::string Request::AccessToken() const { return AccessTokenOf(secret, sandbox.id); }

std::string Request::TrafficToken() const { return Sign(secret, "traffic " + sandbox.id); }

absl::StatusOr<std::optional<sandbox::UserIds>> Request::User() const {
  std::string name = http.Parameter("username");
  if (const std::string given = http.head().Header("authorization"); given.starts_with("Basic ")) {
    absl::Base64Unescape(given.substr(given.find(' ') + 1), &name);
    name = name.substr(0, name.find(':'));
  }
  if (name.empty() || name == sandbox::kAnonymousName) return std::nullopt;
  uint32_t id = 0;
  if (name == "root" || (absl::SimpleAtoi(name, &id) && id < INT32_MAX))
    return sandbox::UserIds{id, id};
  return absl::InvalidArgumentError(
      Cat("the user must be 'user', 'root' or a number, not '", name, "'"));
}

}  // namespace picket::server
