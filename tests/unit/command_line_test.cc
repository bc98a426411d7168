#include "cli/command_line.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "cli/option_values.h"
#include "cli/output.h"
#include "cli/stats.h"

namespace picket::cli {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;
using Words = std::vector<std::string>;
using namespace std::chrono_literals;

template <typename Options>
Options Parsed(const Words& arguments) {
  const absl::StatusOr<Command> command = ParseCommandLine(arguments);
  EXPECT_TRUE(command.ok()) << command.status();
  return command.ok() ? std::get<Options>(*command) : Options();
}

std::string Refusal(const Words& arguments) {
  return std::string(ParseCommandLine(arguments).status().message());
}

TEST(CommandLineTest, RunHasSafeDefaults) {
  const auto options = Parsed<RunOptions>({"run", "--", "make"});
  EXPECT_THAT(options.config.command, ElementsAre("make"));
  EXPECT_EQ(options.mode, std::nullopt);
  EXPECT_FALSE(options.workspace.has_value());
  EXPECT_EQ(options.config.platform, sandbox::Platform::kNotify);
  EXPECT_FALSE(options.config.name || options.config.rootfs || options.config.user);
  EXPECT_FALSE(options.limits.timeout || options.trace || options.config.trap_all);
}

TEST(CommandLineTest, TakesNetworkOptions) {
  const sandbox::NetworkConfig network =
      Parsed<RunOptions>({"run", "--allow-host", "A.Example.com.", "--allow-host", "[::1]:80",
                          "--publish", "80", "--publish", "8080:81", "--dns", "127.0.0.1:5353",
                          "--", "make"})
          .config.network;
  EXPECT_THAT(network.allowed_hosts, ElementsAre("a.example.com", "[::1]:80"));
  EXPECT_THAT(network.published,
              ElementsAre(testing::FieldsAre(80, 80), testing::FieldsAre(8080, 81)));
  EXPECT_THAT(network.name_servers, ElementsAre("127.0.0.1:5353"));
  for (const char* port : {"0", "65536", "80:", ":80", "0.0.0.0:80:80", "80/udp"}) {
    EXPECT_THAT(Refusal({"run", "--publish", port, "--", "make"}), HasSubstr("HOSTPORT:PORT"));
  }
  EXPECT_THAT(Refusal({"run", "--allow-registry", "gem", "--", "make"}), HasSubstr("npm, pip"));
  EXPECT_THAT(Refusal({"run", "--dns", "example.com", "--", "make"}), HasSubstr("an IP address"));
}

TEST(CommandLineTest, TheGuestsCommandIsLeftAlone) {
  EXPECT_THAT(Parsed<RunOptions>({"run", "--", "ls", "--help", "--", "", "[a,b]", "{}", "rm"})
                  .config.command,
              ElementsAre("ls", "--help", "--", "", "[a,b]", "{}", "rm"));
}

TEST(CommandLineTest, RunTakesEveryOption) {
  const auto options = Parsed<RunOptions>({"run",         "--mode=read-only",
                                           "--name",      "ls",
                                           "--workspace", "a:/w",
                                           "--ro",        "b",
                                           "--ro",        "c:/d",
                                           "--rw",        "[e,f]",
                                           "--rootfs",    "g",
                                           "--env",       "A=1=2",
                                           "--env",       "B=",
                                           "--user",      "5:6",
                                           "--timeout",   "1m30s",
                                           "--platform",  "ptrace",
                                           "--trap",      "all",
                                           "--trace",     "-",
                                           "--stats",     "--",
                                           "true"});
  const sandbox::Config& config = options.config;
  EXPECT_EQ(options.mode, sandbox::Mode::kReadOnly);
  EXPECT_EQ(config.name, "ls");
  EXPECT_EQ(options.workspace->host, "a");
  EXPECT_EQ(options.workspace->guest, "/w");
  ASSERT_EQ(config.read_only.size(), 2U);
  EXPECT_EQ(config.read_only[1].guest, "/d");
  ASSERT_EQ(config.writable.size(), 1U);
  EXPECT_EQ(config.writable[0].host, "[e,f]");
  EXPECT_EQ(config.rootfs, "g");
  EXPECT_THAT(config.environment, ElementsAre(Pair("A", "1=2"), Pair("B", "")));
  EXPECT_EQ(config.user.value().gid, 6U);
  EXPECT_EQ(options.limits.timeout, 90s);
  EXPECT_EQ(config.platform, sandbox::Platform::kPtrace);
  EXPECT_EQ(options.trace, "-");
  EXPECT_TRUE(config.trap_all && config.stats);
}

TEST(CommandLineTest, MistakesAreNamed) {
  EXPECT_THAT(Refusal({}), HasSubstr("no command"));
  EXPECT_THAT(Refusal({"fly"}), HasSubstr("unknown command 'fly'"));
  EXPECT_THAT(Refusal({"run", "--"}), HasSubstr("no command to run"));
  EXPECT_THAT(Refusal({"run", "make"}), HasSubstr("goes after --"));
  EXPECT_THAT(Refusal({"run", "--fast", "--", "x"}), HasSubstr("unknown option --fast"));
  EXPECT_THAT(Refusal({"run", "--mode", "x", "--", "x"}), HasSubstr("--mode: expected one of"));
  EXPECT_THAT(Refusal({"run", "--name", "../x", "--", "x"}), HasSubstr("not a valid sandbox name"));
  EXPECT_THAT(Refusal({"run", "--name", "", "--", "x"}), HasSubstr("not a valid sandbox name"));
  EXPECT_THAT(Refusal({"run", "--env", "=1", "--", "x"}), HasSubstr("--env: expected NAME"));
  EXPECT_THAT(Refusal({"run", "--mode", "review", "--mode", "read-only", "--", "x"}),
              HasSubstr("--mode: given more than once"));
  EXPECT_THAT(Refusal({"rm"}), HasSubstr("NAME is required"));
}

TEST(CommandLineTest, OtherCommandsParse) {
  EXPECT_TRUE(Parsed<ListOptions>({"ls", "--json"}).json);
  EXPECT_FALSE(Parsed<DoctorOptions>({"doctor"}).json);
  EXPECT_THAT(Parsed<RemoveOptions>({"rm", "ls", "run"}).names, ElementsAre("ls", "run"));
  EXPECT_THAT(Parsed<ShowText>({"--version"}).text, testing::MatchesRegex("picket [0-9.]+\n"));
  EXPECT_THAT(Parsed<ShowText>({"run", "--help"}).text, HasSubstr("[OPTIONS] -- COMMAND"));
}

TEST(OptionValuesTest, Durations) {
  EXPECT_EQ(policy::ParseDuration("250ms").value(), 250ms);
  EXPECT_EQ(policy::ParseDuration("1.5").value(), 1500ms);
  for (const char* bad : {"", "0", "0s", "-1s", "inf", "soon", "5x", "999999999h"}) {
    EXPECT_FALSE(policy::ParseDuration(bad).ok()) << bad;
  }
}

TEST(OptionValuesTest, Users) {
  EXPECT_EQ(ParseUser("7").value().gid, 7U);
  EXPECT_EQ(ParseUser("4294967294:0").value().uid, 4294967294U);
  for (const char* bad :
       {"", "root", "-1", "4294967295", "4294967296", "1:", ":1", "1:2:3", "1 "}) {
    EXPECT_FALSE(ParseUser(bad).ok()) << bad;
  }
}

TEST(OptionValuesTest, AHostPathMayHaveColons) {
  EXPECT_EQ(ParseShare("logs/12:30").value().host, "logs/12:30");
  EXPECT_EQ(ParseShare("a:b:/c").value().host, "a:b");
  EXPECT_FALSE(ParseShare(":/c").ok());
  EXPECT_FALSE(ParseShare("").ok());
}

TEST(OptionValuesTest, ABareVariableTakesTheHostsValue) {
  sandbox::Environment guest;
  ASSERT_TRUE(AddVariable("SET", {{"SET", "yes"}, {"OTHER", "no"}}, guest).ok());
  ASSERT_TRUE(AddVariable("UNSET", {}, guest).ok());
  EXPECT_THAT(guest, ElementsAre(Pair("SET", "yes")));
}

TEST(OutputTest, TablesAreAlignedAndPrintable) {
  EXPECT_EQ(FormatTable({{"é", "1"}, {"\x1b", "22"}}, 1), "é      1\n\\x1b  22\n");
}

TEST(OutputTest, StatsPutTheMostCostlyCallFirst) {
  EXPECT_EQ(FormatStats({{"stat", 10, 2, 50000}, {"openat", 4, 0, 80000}}),
            "syscall  calls  errors     ms  us/call\n"
            "openat       4       0  0.080     20.0\n"
            "stat        10       2  0.050      5.0\n"
            "total       14       2  0.130      9.3\n");
}

}  // namespace
}  // namespace picket::cli
