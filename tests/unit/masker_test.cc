#include "policy/masker.h"

#include <gtest/gtest.h>

#include "absl/strings/escaping.h"
#include "absl/strings/str_replace.h"

namespace picket::policy {
namespace {

using Style = MaskingStream::Style;

// Its base64 has '+' and '/' in it.
const std::string kValue = "tok/9f?~>3c\"a 7e~~~???1b";

Masker MaskerOf(const std::string& value) {
  Masker masker;
  EXPECT_TRUE(masker.Add("KEY", value));
  return masker;
}

TEST(MaskerTest, MasksEachSpelling) {
  const Masker masker = MaskerOf(kValue);
  for (const std::string& spelling :
       {kValue, absl::CEscape(kValue), std::string("tok%2F9f%3f~%3E3c%22a+7e%7E~~%3F%3F%3F1b"),
        std::string(R"(tok\/9f?~\u003e3c\"a 7e~~~???1b)")}) {
    EXPECT_EQ(masker.Mask("<" + spelling + ">"), "<[secret:KEY]>") << spelling;
  }
  const std::string other = "tok/9f?~>3c\"a 7e~~~???1c 100% \\";
  EXPECT_EQ(masker.Mask(other), other);
}

TEST(MaskerTest, NothingTellsARightStartOfAWithheldValueFromAWrongOne) {
  Masker masker;
  ASSERT_TRUE(masker.Add("KEY", "tok_Q7made9up", /*withheld=*/true));
  MaskingStream stream(masker);
  for (const char* guess : {"tok_Q6", "tok_Q7"}) {
    EXPECT_EQ(masker.MaskCut(guess), guess);
    EXPECT_EQ(stream.Feed(guess), guess);
  }
  EXPECT_EQ(stream.Feed("made9up."), "[secret:KEY].");
  EXPECT_EQ(masker.Mask("<tok_Q7made9up>"), "<[secret:KEY]>");
  EXPECT_EQ(MaskerOf("tok_Q7made9up").MaskCut("tok_Q7"), "[secret:KEY]");
}

TEST(MaskerTest, MasksValuesThatLookEscapedOrHaveLines) {
  EXPECT_EQ(MaskerOf("a%25b\\\\cd").Mask("a%25b\\\\cd"), "[secret:KEY]");
  EXPECT_EQ(MaskerOf("first\nsecond\n").Mask("first\r\nsecond\r\n"), "[secret:KEY]\r\n");
  EXPECT_EQ(MaskerOf("gr\xc3\xbc\xc3\x9f dich").Mask(R"(gr\303\274\xc3\x9f dich)"), "[secret:KEY]");
}

TEST(MaskerTest, MasksWhatCommonToolsMakeOfAValue) {
  EXPECT_EQ(MaskerOf("gr\xc3\xbc\xc3\x9f \"dich\"").Mask(R"(gr\u00fc\u00df \"dich\")"),
            "[secret:KEY]");
  EXPECT_EQ(MaskerOf("Tok_AbCdEfGhIjKlMn").Mask("tok_abcdefghijklmn:80"), "[secret:KEY]:80");
  EXPECT_EQ(MaskerOf("Postgres").Mask("postgres"), "postgres");

  const std::string first = "MIIa" + std::string(60, '1');
  const std::string second = "Zbcd" + std::string(60, '2');
  const Masker key = MaskerOf("BEGIN KEY\n" + first + "\n" + second + "\nEND KEY\n");
  EXPECT_EQ(key.Mask("BEGIN KEY\n" + first + "\n" + second + "\nEND KEY\n"), "[secret:KEY]\n");
  EXPECT_EQ(key.Mask("BEGIN KEY " + first + "\n+" + second),
            "BEGIN KEY [secret:KEY]\n+[secret:KEY]");
}

TEST(MaskerTest, MasksAValueWithColoursInsideAndKeepsThem) {
  const Masker masker = MaskerOf(kValue);
  const std::string text = "\x1b[31m" + std::string(kValue).insert(5, "\x1b[m\x1b[K");
  EXPECT_EQ(masker.Mask(text), "\x1b[31m[secret:KEY]\x1b[m\x1b[K");
  MaskingStream stream(masker);
  std::string out;
  for (const char byte : text) out += stream.Feed({&byte, 1});
  EXPECT_EQ(out, "\x1b[31mtok[secret:KEY]\x1b[m\x1b[K");
  EXPECT_EQ(stream.Feed("> t\x1b[0m"), "> t\x1b[0m");
}

TEST(MaskerTest, MasksBase64AtEveryOffsetAndWrap) {
  const Masker masker = MaskerOf(kValue);
  for (const std::string before : {"", "a", "ab", "user:"}) {
    const std::string plain = absl::Base64Escape(before + kValue + "\n");
    std::vector<std::string> texts = {plain, absl::WebSafeBase64Escape(before + kValue),
                                      absl::StrReplaceAll(plain, {{"+", "%2B"}, {"/", "%2F"}})};
    for (size_t at = 1; at < plain.size(); ++at)
      texts.push_back(std::string(plain).insert(at, "\r\n"));
    for (const std::string& text : texts) {
      const std::string masked = masker.Mask(text);
      EXPECT_NE(masked.find("[secret:KEY]"), masked.npos) << text;
      EXPECT_LE(masked.size(), std::string("dXNlcjp[secret:KEY]Cg==\r\n").size()) << text;
    }
  }
}

TEST(MaskerTest, MasksValuesThatOverlap) {
  Masker masker;
  ASSERT_TRUE(masker.Add("A", "abcdefgh") && masker.Add("B", "efghijkl") &&
              masker.Add("C", "abcdefgh-more"));
  EXPECT_EQ(masker.Mask("abcdefghijkl abcdefgh-more abcdefgh-"),
            "[secret:A][secret:B] [secret:C] [secret:A]-");
  EXPECT_EQ(masker.NamesIn("x efghijkl abcdefgh"), (std::vector<std::string>{"A", "B"}));
}

TEST(MaskerTest, RefusesAShortValue) {
  Masker masker;
  EXPECT_FALSE(masker.Add("KEY", " 12345 "));
  EXPECT_TRUE(masker.empty());
  EXPECT_TRUE(masker.Add("KEY", "123456"));
}

TEST(MaskerTest, MasksTheEndOfATextThatWasCut) {
  const Masker masker = MaskerOf(kValue);
  EXPECT_EQ(masker.MaskCut("x=" + kValue.substr(0, 9)), "x=[secret:KEY]");
  EXPECT_EQ(masker.MaskCut("x=to"), "x=to");
}

TEST(MaskingStreamTest, MasksWhereverTheStreamIsCut) {
  const Masker masker = MaskerOf(kValue);
  const std::string text = "<" + kValue + ">";
  for (size_t at = 1; at < text.size(); ++at) {
    const auto pass = [&](Style style) {
      MaskingStream stream(masker, style);
      std::string out = stream.Feed(text.substr(0, at));
      out += stream.Feed(text.substr(at));
      EXPECT_FALSE(stream.holding());
      return out;
    };
    EXPECT_EQ(pass(Style::kNamed), text.substr(0, at <= 4 ? at : 1) + "[secret:KEY]>");
    EXPECT_EQ(pass(Style::kStars), "<" + std::string(kValue.size(), '*') + ">");
  }
}

TEST(MaskingStreamTest, HoldsBackNoPromptAndNoLine) {
  const Masker masker = MaskerOf(kValue);
  EXPECT_EQ(MaskingStream(masker).Feed("Go on? t"), "Go on? t");
  const std::string line = "data: " + absl::Base64Escape(kValue).substr(0, 1) + "\n";
  EXPECT_EQ(MaskingStream(masker, Style::kStars).Feed(line), line);
}

TEST(MaskingStreamTest, MasksTheRestAfterARelease) {
  const Masker masker = MaskerOf(kValue);
  MaskingStream stream(masker);
  EXPECT_EQ(stream.Feed("> " + kValue.substr(0, 6)), "> ");
  EXPECT_TRUE(stream.holding());
  EXPECT_EQ(stream.Release(), kValue.substr(0, 6));
  EXPECT_EQ(stream.Feed(kValue.substr(6) + " " + kValue.substr(0, 5)), "[secret:KEY] ");
  EXPECT_EQ(stream.Finish(), kValue.substr(0, 5));
}

}  // namespace
}  // namespace picket::policy
