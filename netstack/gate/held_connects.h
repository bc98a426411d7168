// Requests to connect that wait for a person, and then for their name's addresses. Nothing is sent
// out for them, not even a query, until the monitor has said yes.
//
// Those for one host and port share a question, as a client's tries of both families must.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/fd.h"
#include "wire/approvals.pb.h"
#include "wire/gate.pb.h"

namespace picket::gate {

class HeldConnects {
 public:
  struct Connect {
    wire::GateRequest request;
    OwnedFd guest;
  };
  struct Group {
    wire::AuditEvent subject;
    std::vector<Connect> connects;
    std::optional<wire::Answer> answer;
  };

  bool empty() const { return groups_.empty(); }

  // Asks the monitor, unless it has been asked. False, leaving `guest`, if there is no room.
  bool Hold(const wire::AuditEvent& subject, const wire::GateRequest& request, OwnedFd& guest);
  // A wire::Answer. Returns its group, which stays held, or null.
  const Group* OnAnswer(const std::string& bytes);
  // Takes the groups of this host that have been approved, or those that have been refused.
  std::vector<Group> Take(const std::string& host, bool approved);
  bool HasApproved(const std::string& host) const;

 private:
  std::map<uint64_t, Group> groups_;  // By question.
  uint64_t last_question_ = 0;
};

}  // namespace picket::gate
