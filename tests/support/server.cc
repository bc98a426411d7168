#include "tests/support/server.h"

#include <arpa/inet.h>

#include <algorithm>
#include <filesystem>
#include <stdexcept>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "base/strings.h"
#include "tests/support/bundle.h"

namespace picket::test {
namespace {

constexpr const char* kTenantFolder = "server/tenants/default";

}  // namespace

std::ostream& operator<<(std::ostream& stream, const Answer& answer) {
  return stream << answer.status << " " << answer.body;
}

TestServer::TestServer(const Testbed& bed) : bed_(bed) {
  const bool is_root = bed.variant().starter == Starter::kRoot;
  bed.outside().Write("serve.yaml", Cat("reserve_disk: false\ntenants: {default: {quotas: {",
                                        is_root ? "disk: 64M" : "", "}}}\n"));
  key_ = Cat(absl::StripAsciiWhitespace(Execute(Serving({"--new-key", "default"})).output));
}

TestServer::~TestServer() {
  Kill();
  for (const std::string& name : Stored("sandboxes")) Execute(Picket({"rm", "--force", name}));
}

Command TestServer::Serving(const Words& arguments) const {
  Command command = bed_.Picket({"serve", "--config", bed_.outside().Path("serve.yaml")});
  command.argv.insert(command.argv.end(), arguments.begin(), arguments.end());
  command.deadline = std::chrono::hours(24);
  return command;
}

void TestServer::Start() {
  Process& process = process_.emplace(Serving({"--listen", "127.0.0.1:0"}));
  if (!process.Await("E2B_SANDBOX_URL=") || !process.Await("\n")) {
    throw std::runtime_error("the server did not start: " + process.Finish().errors);
  }
  const std::string& said = process.so_far().output;
  url_ = Cat(absl::StripAsciiWhitespace(said.substr(said.rfind('=') + 1)));
}

Answer TestServer::Ask(const std::string& method, const std::string& path, const std::string& body,
                       const Hosted& box, const std::string& type) const {
  Command curl{.argv = {"curl", "-sS", "-w", "%{http_code}", "-X", method, url_ + path, "-H",
                        "X-API-Key: " + key_, "-H", "Content-Type: " + type},
               .input = body};
  if (!body.empty()) curl.argv.insert(curl.argv.end(), {"--data-binary", "@-"});
  if (!box.id.empty()) {
    curl.argv.insert(curl.argv.end(),
                     {"-H", "E2b-Sandbox-Id: " + box.id, "-H", "X-Access-Token: " + box.token});
  }
  const Outcome got = Execute(curl);
  if (got.exit_code != 0) return {0, got.errors};
  const size_t size = got.output.size() - 3;
  return {std::stoi(got.output.substr(size)), got.output.substr(0, size)};
}

std::optional<Hosted> TestServer::Create() const {
  const Answer made = Ask("POST", "/sandboxes", R"({"timeout": 86000})");
  if (made.status != 201) return std::nullopt;
  return Hosted{JsonAt(made.body, "/sandboxID"), JsonAt(made.body, "/envdAccessToken")};
}

bool TestServer::Runs(const Hosted& box, const std::string& script) const {
  const std::string call =
      Cat(R"({"stdin": false, "process": {"cmd": "sh", "args": ["-ec", ")",
          absl::StrReplaceAll(script, {{"\\", "\\\\"}, {"\"", "\\\""}, {"\n", "\\n"}}), R"("]}})");
  // A Connect stream's message follows a byte of flags and its size.
  const uint32_t size = htonl(call.size());
  const std::string head = '\0' + std::string(reinterpret_cast<const char*>(&size), sizeof size);
  return Ask("POST", "/process.Process/Start", head + call, box, "application/connect+json")
             .body.find("\"exit status 0\"") != std::string::npos;
}

Command TestServer::Picket(const Words& arguments) const {
  Command command = bed_.Picket(arguments);
  command.environment["PICKET_STATE_DIR"] = bed_.state().Path(kTenantFolder);
  return command;
}

Words TestServer::Stored(const std::string& kind) const {
  Words names;
  std::error_code missing;
  for (const auto& entry : std::filesystem::directory_iterator(
           bed_.state().Path(Cat(kTenantFolder, "/", kind)), missing)) {
    names.push_back(entry.path().filename());
  }
  std::ranges::sort(names);
  return names;
}

}  // namespace picket::test
