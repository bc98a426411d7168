#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>
#include <vector>

#include "netstack/dns/message.h"

namespace picket::netstack::dns {
namespace {

using namespace std::string_literals;

std::string Short(uint16_t value) {
  return {static_cast<char>(value >> 8), static_cast<char>(value)};
}

std::string Question(const std::vector<std::string>& labels, uint16_t type = kTypeA,
                     uint16_t record_class = 1) {
  std::string bytes;
  for (const std::string& label : labels) bytes += static_cast<char>(label.size()) + label;
  return bytes + '\0' + Short(type) + Short(record_class);
}

std::string Header(uint16_t flags, uint16_t questions, uint16_t answers, uint16_t additions) {
  return Short(0x1234) + Short(flags) + Short(questions) + Short(answers) + Short(0) +
         Short(additions);
}

std::string Opt(uint16_t size, uint16_t code_and_version = 0) {
  return '\0' + Short(41) + Short(size) + Short(code_and_version) + Short(0) + Short(0);
}

std::string Ask(const std::string& question, const std::string& opt = "") {
  return Header(0x0100, 1, 0, opt.empty() ? 0 : 1) + question + opt;
}

Query Parsed(const std::string& message) {
  const std::optional<Query> query = ParseQuery(message);
  if (query) return *query;
  ADD_FAILURE() << "The query was dropped.";
  return {};
}

const std::vector<info::Address> kAddresses = {{AF_INET, {192, 0, 2, 1}}, info::kLoopback6};

TEST(DnsMessageTest, LowersTheNameButEchoesItAsAsked) {
  const std::string question = Question({"ExAmple", "COM"});
  const Query query = Parsed(Ask(question));
  EXPECT_EQ(query.fault, Rcode::kNoError);
  EXPECT_EQ(query.name, "example.com");
  EXPECT_EQ(BuildAnswer(query, kAddresses, 0x10002),
            Header(0x8180, 1, 1, 0) + question + "\xc0\x0c\0\1\0\1\0\1\0\2\0\4\xc0\0\2\1"s);
}

TEST(DnsMessageTest, AnswersOnlyWithTheTypeAskedFor) {
  const std::string six = Question({"a"}, kTypeAaaa);
  EXPECT_EQ(BuildAnswer(Parsed(Ask(six)), kAddresses, 1), Header(0x8180, 1, 1, 0) + six +
                                                              "\xc0\x0c\0\x1c\0\1\0\0\0\1\0\x10"s +
                                                              std::string(15, '\0') + '\1');
  const std::string text = Question({"a"}, 16);
  EXPECT_EQ(BuildAnswer(Parsed(Ask(text)), kAddresses, 1), Header(0x8180, 1, 0, 0) + text);
}

TEST(DnsMessageTest, ErrorsCarryTheirCode) {
  const std::string question = Question({"a"});
  const Query query = Parsed(Ask(question));
  EXPECT_EQ(BuildError(query, Rcode::kNoSuchName), Header(0x8183, 1, 0, 0) + question);
  EXPECT_EQ(BuildError(query, Rcode::kRefused), Header(0x8185, 1, 0, 0) + question);
}

TEST(DnsMessageTest, KeepsToTheSizeThatTheAskerCanTake) {
  const std::vector<info::Address> many(200, kAddresses[0]);
  const auto size = [&](const std::string& opt) {
    return BuildAnswer(Parsed(Ask(Question({"a"}), opt)), many, 1).size();
  };
  using testing::AllOf, testing::Gt, testing::Le;
  EXPECT_THAT(size(""), AllOf(Gt(480), Le(512)));
  EXPECT_THAT(size(Opt(1)), AllOf(Gt(480), Le(512)));
  EXPECT_THAT(size(Opt(65535)), AllOf(Gt(1200), Le(kMaxMessage)));
}

TEST(DnsMessageTest, RefusesALaterEdns) {
  const std::string question = Question({"a"});
  const Query query = Parsed(Ask(question, Opt(4096, 1)));
  EXPECT_EQ(BuildError(query, query.fault),
            Header(0x8180, 1, 0, 1) + question + Opt(kMaxMessage, 0x0100));
}

TEST(DnsMessageTest, DropsRepliesAndScraps) {
  EXPECT_FALSE(ParseQuery(Header(0x8180, 1, 0, 0) + Question({"a"})));
  EXPECT_FALSE(ParseQuery(std::string(11, '\0')));
}

TEST(DnsMessageTest, NamesTheFaultAndYieldsNoName) {
  const std::string label(63, 'a');
  const std::string good = Question({"a"});
  EXPECT_EQ(Parsed(Ask(Question({label, label, label, label.substr(2)}))).name.size(), 253);
  const std::vector<std::pair<std::string, Rcode>> cases = {
      {Ask(Question({label, label, label, label.substr(1)})), Rcode::kFormatError},
      {Ask(Question({label + 'a'})), Rcode::kFormatError},
      {Ask("\xc0\x0c\0\1\0\1"s), Rcode::kFormatError},
      {Ask(good.substr(0, good.size() - 1)), Rcode::kFormatError},
      {Ask(good, Opt(512).substr(0, 10)), Rcode::kFormatError},
      {Header(0, 2, 0, 0) + good + good, Rcode::kFormatError},
      {Header(0x2800, 1, 0, 0) + good, Rcode::kNotImplemented},
      {Ask(Question({"a"}, 16, 3)), Rcode::kRefused},
      {Ask(Question({"a.example", "com"})), Rcode::kNoSuchName},
      {Ask(Question({"a\0b"s, "com"})), Rcode::kNoSuchName},
      {Ask(Question({"*", "com"})), Rcode::kNoSuchName},
      {Ask(Question({})), Rcode::kNoSuchName},
  };
  for (const auto& [message, fault] : cases) {
    SCOPED_TRACE(testing::PrintToString(message));
    EXPECT_EQ(Parsed(message).fault, fault);
    EXPECT_EQ(Parsed(message).name, "");
  }
}

TEST(DnsMessageTest, DamagedQueriesYieldOnlyHostNames) {
  std::mt19937 random(1);
  for (int round = 0; round < 20000; ++round) {
    std::string message = Ask(Question({"www", "example", "com"}), Opt(1232));
    for (int i = 0; i < 2; ++i) message[random() % message.size()] = static_cast<char>(random());
    if (round % 4 == 0) message.resize(random() % message.size());
    const std::optional<Query> query = ParseQuery(message);
    if (!query) continue;
    ASSERT_EQ(query->name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_."),
              std::string::npos);
    ASSERT_EQ(query->name.empty(), query->fault != Rcode::kNoError);
    ASSERT_LE(BuildError(*query, query->fault).size(), message.size());
  }
}

}  // namespace
}  // namespace picket::netstack::dns
