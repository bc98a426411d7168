// The requests and replies of one connection to a host that has rules on requests or a secret.
// Pure, but for the audit.
//
// Invariants:
//  - Nothing goes to the server but requests that HttpWatcher has framed, the policy has allowed
//    and the log has had. Nothing goes to the guest but replies to them, masked, and our own.
//  - Requests are taken one at a time: a pipelined one waits for the reply before it. So each reply
//    is known to belong to its request, and a refusal comes in its turn.
//  - The connection never turns to another protocol.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "netstack/gate/http_reply.h"
#include "netstack/gate/http_watcher.h"
#include "netstack/gate/injector.h"
#include "policy/requests.h"
#include "wire/audit.pb.h"

namespace picket::gate {

// The rule that the audit log gives for what cannot be judged as a request.
inline constexpr std::string_view kOnlyRequestsRule = "plain requests only";

class HttpExchange {
 public:
  // `connection` is its audit event, with a name for the host.
  HttpExchange(const policy::RequestPolicy& policy, const Injector& injector,
               const wire::AuditEvent& connection);

  // No request is looked at before one of these two.
  void ServerReady(bool in_the_clear);
  // `error` is empty if it just closed.
  void ServerEnded(std::string error);

  // Takes from the front of `bytes` the next piece that it can deal with now. False if none.
  bool FromGuest(std::string_view& bytes);
  void FromServer(std::string_view bytes);

  // The caller empties these.
  std::string& for_server() { return for_server_; }
  std::string& for_guest() { return for_guest_; }

  // The guest is owed a reply to a whole request.
  bool awaiting_reply() const { return reply_.has_value() && framing_.between_requests(); }
  // Once `for_guest` has been sent, the connection is to be closed.
  bool over() const { return over_; }
  // It is over in the middle of a reply.
  bool cut_short() const { return reply_ && reply_->begun() && !reply_->finished(); }
  // Why it is over, unless one side just closed.
  const std::string& error() const { return error_; }

 private:
  struct Request {
    std::string method;
    std::string target;
    std::string version;
    bool has_body = false;
    bool last = false;
    bool sent = false;
  };

  void OnHead(std::string_view text);
  void OnMalformed(std::string_view reason);
  policy::RequestDecision Judge(const HttpHead& head) const;
  void Send(HttpHead head, const std::string& path);
  void Refuse(const policy::RequestDecision& decision);
  void Answer(std::string_view status, std::string_view text);
  void Fail(std::string error);
  void EndReply();
  wire::AuditEvent EventFor(const policy::RequestDecision& decision) const;

  const policy::RequestPolicy& policy_;
  const Injector& injector_;
  wire::AuditEvent connection_;
  NamedPort host_;
  bool limited_;
  HttpWatcher framing_;

  bool ready_ = false;
  bool in_the_clear_ = true;
  std::string unreachable_;  // Why the server never became ready.
  Request request_;
  std::optional<HttpReply> reply_;
  std::string for_server_;
  std::string for_guest_;
  bool over_ = false;
  std::string error_;
};

}  // namespace picket::gate
