#include "netstack/gate/held_connects.h"

#include <algorithm>

#include "netstack/gate/channels.h"
#include "wire/launch.h"

namespace picket::gate {
namespace {

constexpr size_t kMaxInGroup = 256;
// They come out of the gate's spare descriptors.
constexpr size_t kMaxDescriptors = 16;

bool IsAnswered(const HeldConnects::Group& group, const std::string& host, bool approved) {
  return group.subject.host() == host && group.answer && group.answer->approved() == approved;
}

}  // namespace

bool HeldConnects::Hold(const wire::AuditEvent& subject, const wire::GateRequest& request,
                        OwnedFd& guest) {
  Group* same = nullptr;
  size_t descriptors = guest.valid() ? 1 : 0;
  for (auto& [id, group] : groups_) {
    for (const Connect& connect : group.connects) descriptors += connect.guest.valid() ? 1 : 0;
    if (!group.answer && group.subject.host() == subject.host() &&
        group.subject.port() == subject.port() && group.subject.protocol() == subject.protocol()) {
      same = &group;
    }
  }
  if (descriptors > kMaxDescriptors || (same != nullptr ? same->connects.size() >= kMaxInGroup
                                                        : groups_.size() >= wire::kMaxQuestions)) {
    return false;
  }
  if (same == nullptr) {
    same = &groups_[++last_question_];
    same->subject = subject;
    wire::Question question;
    question.set_id(last_question_);
    *question.mutable_subject() = subject;
    wire::GateReport report;
    report.set_question(question.SerializeAsString());
    TellMonitor(report);
  }
  same->connects.push_back({request, std::move(guest)});
  return true;
}

const HeldConnects::Group* HeldConnects::OnAnswer(const std::string& bytes) {
  wire::Answer answer;
  const auto found = answer.ParseFromString(bytes) ? groups_.find(answer.id()) : groups_.end();
  if (found == groups_.end()) return nullptr;
  found->second.answer = std::move(answer);
  return &found->second;
}

std::vector<HeldConnects::Group> HeldConnects::Take(const std::string& host, bool approved) {
  std::vector<Group> taken;
  for (auto next = groups_.begin(); next != groups_.end();) {
    const auto at = next++;
    if (IsAnswered(at->second, host, approved))
      taken.push_back(std::move(groups_.extract(at).mapped()));
  }
  return taken;
}

bool HeldConnects::HasApproved(const std::string& host) const {
  return std::ranges::any_of(
      groups_, [&](const auto& entry) { return IsAnswered(entry.second, host, true); });
}

}  // namespace picket::gate
