// TLS hellos and HTTP: what the gate reads of a connection, and what picket-server reads of a
// client.

#include "base/status.h"
#include "base/strings.h"
#include "netstack/gate/channels.h"
#include "netstack/gate/http_exchange.h"
#include "netstack/gate/inspector.h"
#include "netstack/gate/proxy.h"
#include "server/http/multipart.h"
#include "server/http/parser.h"
#include "tests/fuzz/target.h"
#include "tests/support/loopback.h"
#include "wire/policy.pb.h"
#include "wire/secrets.pb.h"

namespace picket::fuzz {
namespace {

using gate::TakeFront;

constexpr const char* kWebHost = "example.com";
constexpr const char* kWebSecret = "real-value-0123";

Seeds SampleRequests() {
  const std::string host = " HTTP/1.1\r\nHost: example.com\r\n";
  return {"GET /open/a/../b%2f;c?d" + host + "Authorization: Bearer placeholder\r\n\r\n",
          "POST http://example.com/open/x" + host +
              "Expect: 100-continue\r\nContent-Length: 4\r\n\r\nbodyHEAD /open" + host + "\r\n",
          "PUT /open" + host + "Transfer-Encoding: chunked\r\n\r\n2;a=b\r\nhi\r\n0\r\nA: b\r\n\r\n",
          "GET /closed" + host + "Connection: upgrade, close\r\nUpgrade: websocket\r\n\r\n"};
}

// Reads what the gate has let out as a server would, by Beast, and gives each head to `check`.
template <typename Check>
void ForEachRequest(std::string_view bytes, Check check) {
  while (!bytes.empty()) {
    TakeFront(bytes, bytes.find_first_not_of("\r\n"));
    server::RequestParser parser;
    while (!parser.done()) {
      const bool had_head = parser.has_head();
      const absl::StatusOr<size_t> used = parser.Put(bytes);
      if (!used.ok() || *used == 0) return;
      bytes.remove_prefix(*used);
      if (!had_head && parser.has_head()) check(parser.head());
    }
  }
}

void RequireOwnHost(const server::RequestHead& head) {
  const std::string host = head.Header("host");
  Require(policy::NormalName(host.substr(0, host.find(':'))) == kWebHost, "no other host is asked");
}

// The guest's bytes in pieces of one size, the server's answer, and more of the guest's.
void InspectStream(std::string_view bytes) {
  Input input(bytes);
  const bool web_port = input.Take<uint8_t>() % 2 == 0;
  const size_t step = 1 + input.Take<uint8_t>();
  gate::Inspector inspector({kWebHost, static_cast<uint16_t>(web_port ? 443 : 5000)});
  std::string cleared;
  const auto say = [&](std::string_view said) {
    while (!said.empty()) {
      std::string more;
      if (!inspector.FromGuest(TakeFront(said, step), more).ok()) return false;
      cleared += more;
    }
    return true;
  };
  const std::string_view first = input.TakePiece();
  gate::OpensSecureSession(first);
  const bool accepted = say(first);
  if (web_port && !cleared.starts_with("SSH-")) {
    Require(cleared.size() <= first.size(), "nothing is added to a stream");
    if (!cleared.starts_with('\x16')) ForEachRequest(cleared, RequireOwnHost);
  }
  if (!accepted) return;
  inspector.FromServer(input.TakePiece());
  say(input.TakeRest());
}

Seeds SampleStreams() {
  const std::string hello =
      test::ClientHello(test::TlsExtension(43, "\2\3\4") + test::ServerNameExtension(kWebHost));
  const std::string whole = test::TlsRecord(22, hello);
  const std::string start = Byte(0) + Byte(200);
  Seeds seeds = {
      start + Piece(whole) + Piece(whole) + test::TlsRecord(23, "data"),
      start + Piece(test::TlsRecord(22, hello.substr(0, 9)) + test::TlsRecord(22, hello.substr(9))),
      Byte(1) + Byte(3) + Piece("SSH-2.0-client\r\n")};
  for (const std::string& request : SampleRequests()) {
    seeds.push_back(Cat(start, Piece(request), Piece("HTTP/1.1 101 Switching\r\n\r\n"), request));
  }
  return seeds;
}

policy::RequestPolicy OnlyOpenPaths() {
  wire::NetworkPolicy rules;
  wire::NetworkPolicy::Rule& rule = *rules.add_allow();
  rule.set_target(kWebHost);
  rule.add_paths("/open/**");
  return policy::RequestPolicy::Create(rules).value();
}

gate::Injector WebInjector() {
  wire::Interception spec;
  wire::Interception::Injection& secret = *spec.add_injections();
  secret.set_name("TOKEN");
  secret.set_placeholder("placeholder");
  secret.set_value(kWebSecret);
  secret.add_hosts()->set_target(kWebHost);
  return gate::Injector::Create(spec).value();
}

// Turns of the guest and of the server, for a host that has rules on requests and a secret.
void ExchangeRequests(std::string_view bytes) {
  static const policy::RequestPolicy kPolicy = OnlyOpenPaths();
  static const gate::Injector kInjector = WebInjector();
  gate::StopAuditing();
  wire::AuditEvent connection;
  connection.set_host(kWebHost);
  connection.set_port(443);
  gate::HttpExchange exchange(kPolicy, kInjector, connection);
  exchange.ServerReady(/*in_the_clear=*/false);
  std::string unread;
  for (Input input(bytes); !input.empty();) {
    std::string_view rest = unread += input.TakePiece();
    while (exchange.FromGuest(rest)) {
    }
    unread = std::string(rest);
    const std::string_view reply = input.TakePiece();
    gate::StatusCode(reply);
    exchange.FromServer(reply);
  }
  exchange.ServerEnded("");
  ForEachRequest(exchange.for_server(), [](const server::RequestHead& head) {
    RequireOwnHost(head);
    const std::string path = head.target.substr(0, head.target.find('?')) + "/";
    Require(path.find("/../") == std::string::npos && path.starts_with('/'),
            "a path that is sent is normal");
    Require(path.starts_with("/open/") || path.find_first_of("%;\\") != std::string::npos,
            "only allowed paths are asked for");
  });
}

Seeds SampleExchanges() {
  const std::string value = kWebSecret;
  const std::vector<std::string> replies = {
      "HTTP/1.1 200 OK\r\nEcho: " + value + "\r\nContent-Length: 15\r\n\r\n" + value,
      "HTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
      "5\r\nreal-\r\na\r\nvalue-0123\r\n0\r\nA: b\r\n\r\n",
      "HTTP/1.0 200 OK\r\nContent-Encoding: identity\r\n\r\ncmVhbC12YWx1ZS0wMTIz "
      "real%2dvalue-0123"};
  Seeds seeds;
  for (const std::string& request : SampleRequests()) {
    for (const std::string& reply : replies) seeds.push_back(Piece(request) + Piece(reply));
  }
  return seeds;
}

// A body as picket-server takes an upload. What it reads must not depend on how the body is cut.
void ReadUpload(std::string_view bytes) {
  Input input(bytes);
  const size_t small_step = 1 + input.Take<uint8_t>();
  const std::string_view type = input.TakePiece();
  const std::string_view body = input.TakeRest();
  const auto read = [&](size_t step) -> absl::StatusOr<std::string> {
    server::MultipartReader reader = TRY_STATUS(server::MultipartReader::Open(
        type, [rest = body, step]() mutable { return TakeFront(rest, step); }));
    std::string all;
    while (const std::optional<std::string> name = TRY_STATUS(reader.Next())) {
      all += Piece(*name);
      TRY_STATUS(transfer::Copy(reader.Content(), [&](std::string_view piece) {
        all += piece;
        return absl::OkStatus();
      }));
    }
    return all;
  };
  Require(read(small_step).value_or("error") == read(SIZE_MAX).value_or("error"),
          "an upload is the same however it is cut");
}

Seeds SampleUploads() {
  return {Byte(2) + Piece("multipart/form-data; boundary=\"b\"") +
          "--b\r\nContent-Disposition: form-data; filename=\"a%22\"\r\n\r\none\r\n"
          "--b\r\nA: b\r\n\r\ntwo\r\n--b--\r\n"};
}

const Target kWeb("web", {{InspectStream, SampleStreams},
                          {ExchangeRequests, SampleExchanges},
                          {ReadUpload, SampleUploads}});

}  // namespace
}  // namespace picket::fuzz
