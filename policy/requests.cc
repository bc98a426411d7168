#include "policy/requests.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/strings.h"
#include "wire/policy.pb.h"

namespace picket::policy {

bool Covers(const Target& target, std::string_view name, uint16_t port) {
  const std::string_view pattern = target.name;
  return (target.port == kAnyPort || target.port == port) &&
         (pattern.starts_with('*') ? name.ends_with(pattern.substr(1)) : name == pattern);
}

absl::StatusOr<std::string> ParseMethod(std::string_view text) {
  const auto fits = [](char c) { return absl::ascii_isalpha(c) || c == '-'; };
  if (text.empty() || !std::ranges::all_of(text, fits)) {
    return absl::InvalidArgumentError(
        Cat("'", text, "' is not a method; write a list such as [GET, HEAD], or no key for any"));
  }
  return absl::AsciiStrToUpper(Absl(text));
}

std::string RequestPolicy::Rule::Requests() const {
  std::vector<std::string> words;
  if (!methods.empty()) words.push_back(absl::StrJoin(methods, ","));
  for (const UrlPath& path : paths) words.push_back(path.text());
  return absl::StrJoin(words, " ");
}

std::string RequestPolicy::Rule::Text(std::string_view verb) const {
  return Cat(verb, " ", target.ToString(), whole_host() ? "" : " ", Requests());
}

bool RequestPolicy::Rule::Matches(const Request& request, const UrlPath& path, bool denies) const {
  const auto fits = [&](const UrlPath& glob) {
    return denies ? path.MayMatch(glob) : path.SurelyMatches(glob);
  };
  return Covers(target, request.name, request.port) &&
         (methods.empty() || std::ranges::count(methods, request.method) > 0) &&
         (paths.empty() || std::ranges::any_of(paths, fits));
}

absl::StatusOr<RequestPolicy::Layer> RequestPolicy::ReadLayer(const wire::NetworkPolicy& rules) {
  Layer layer;
  for (const auto& [from, to] :
       {std::pair(&rules.allow(), &layer.allow), std::pair(&rules.deny_requests(), &layer.deny)}) {
    for (const wire::NetworkPolicy::Rule& written : *from) {
      Rule rule{.target = TRY_STATUS(Target::Parse(written.target())),
                .source = written.source(),
                .methods = {written.methods().begin(), written.methods().end()}};
      for (const std::string& glob : written.paths()) {
        rule.paths.push_back(TRY_STATUS(UrlPath::ParseGlob(glob)));
      }
      if (!rule.target.name.empty()) to->push_back(std::move(rule));
    }
  }
  return layer;
}

absl::StatusOr<RequestPolicy> RequestPolicy::Create(const wire::NetworkPolicy& rules) {
  RequestPolicy policy;
  policy.own_ = TRY_STATUS(ReadLayer(rules));
  policy.ceiling_ = TRY_STATUS(ReadLayer(rules.ceiling()));
  return policy;
}

std::vector<const RequestPolicy::Rule*> RequestPolicy::Limiting() const {
  std::vector<const Rule*> limiting;
  for (const auto* rules : {&own_.allow, &own_.deny, &ceiling_.allow, &ceiling_.deny}) {
    for (const Rule& rule : *rules) {
      if (!rule.whole_host()) limiting.push_back(&rule);
    }
  }
  return limiting;
}

bool RequestPolicy::Limits(std::string_view name, uint16_t port) const {
  return std::ranges::any_of(Limiting(),
                             [&](const Rule* rule) { return Covers(rule->target, name, port); });
}

std::vector<std::string> RequestPolicy::LimitedNames() const {
  std::vector<std::string> names;
  for (const Rule* rule : Limiting()) names.push_back(rule->target.name);
  return names;
}

RequestDecision RequestPolicy::JudgeIn(const Layer& layer, const Request& request,
                                       const UrlPath& path) {
  for (const Rule& rule : layer.deny) {
    if (!rule.Matches(request, path, /*denies=*/true)) continue;
    return {false, rule.Text("deny"), Cat("denied by ", rule.source),
            Cat("make no request to ", request.name, " that matches ", rule.Requests())};
  }
  const Rule* first = nullptr;
  std::vector<std::string> offered;
  for (const Rule& rule : layer.allow) {
    if (rule.Matches(request, path, /*denies=*/false)) {
      return {true, rule.Text("allow"), Cat("allowed by ", rule.source)};
    }
    if (!Covers(rule.target, request.name, request.port)) continue;
    if (first == nullptr) first = &rule;
    offered.push_back(rule.Requests());
  }
  if (first == nullptr) return {.allowed = true};
  return {
      false, first->Text("allow"),
      Cat(first->source, " limits the requests to ", request.name, ", and no rule allows this one"),
      Cat("the allowed requests are: ", absl::StrJoin(offered, "; "))};
}

RequestDecision RequestPolicy::Judge(const Request& request) const {
  const bool by_path = std::ranges::any_of(Limiting(), [&](const Rule* rule) {
    return !rule->paths.empty() && Covers(rule->target, request.name, request.port);
  });
  const absl::StatusOr<UrlPath> path = UrlPath::Parse(by_path ? request.path : "/");
  if (!path.ok()) {
    return {false, "unclear path", Cat("the path ", path.status().message()),
            "write the path plainly"};
  }
  RequestDecision decision = JudgeIn(ceiling_, request, *path);
  if (decision.allowed) decision = JudgeIn(own_, request, *path);
  decision.path = by_path ? path->text() : request.path;
  return decision;
}

std::vector<std::string> RequestPolicy::Warnings() const {
  std::vector<std::string> warnings;
  for (const Rule& rule : own_.allow) {
    if (rule.whole_host()) continue;
    const auto wider = std::ranges::find_if(own_.allow, [&](const Rule& other) {
      const uint16_t port = rule.target.port == kAnyPort ? other.target.port : rule.target.port;
      return other.whole_host() && Covers(other.target, rule.target.name, port);
    });
    if (wider == own_.allow.end()) continue;
    warnings.push_back(Cat(rule.source, ": its methods and paths are no limit, since ",
                           wider->source, " allows all of ", wider->target.ToString()));
  }
  return warnings;
}

}  // namespace picket::policy
