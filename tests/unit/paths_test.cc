#include "policy/paths.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "policy/reader.h"

namespace picket::policy {
namespace {

using testing::HasSubstr;

bool Covers(const char* pattern, const char* path) { return Glob::Parse(pattern)->Covers(path); }

PathRules Rules(const std::string& section, const std::string& ceiling = "") {
  PathRules rules{.workspace = "/w[1]", .trees = {{"/w[1]", true}, {"/share", true}}};
  rules.Add(ReadPolicy("workspace: {" + section + "}", "p.yaml").value().workspace, "/home", false);
  rules.Add(ReadPolicy("workspace: {" + ceiling + "}", "c.yaml").value().workspace, "/home", true);
  return rules;
}

PathJudge Judge(const PathRules& rules) {
  return PathJudge::Create(PathRules::Parse(rules.Serialize()).value()).value();
}

TEST(GlobTest, MatchesNameByNameAndCoversWhatIsBeneath) {
  const struct {
    const char* pattern;
    const char* covered;
    const char* other;
  } cases[] = {{"/a", "/a/b/c", "/ab"},
               {"/a/*.pem", "/a/.x.pem", "/a/b/x.pem"},
               {"/a/**/.env", "/a/.env", "/.env"},
               {"/a/**/.env", "/a/b/c/.env/d", "/a/b/.envy"},
               {"/a/**", "/a", "/b"},
               {"/**/a/**/b", "/x/a/a/y/b", "/b/a"},
               {"/k?y", "/key", "/k/y"},
               {"/[a-c]x*", "/bx", "/dx"},
               {"/[!a]", "/b", "/a"},
               {"/\\[id]/\\*", "/[id]/*", "/i/*"}};
  for (const auto& [pattern, covered, other] : cases) {
    EXPECT_TRUE(Covers(pattern, covered)) << pattern;
    EXPECT_FALSE(Covers(pattern, other)) << pattern;
  }
}

TEST(WorkspaceReaderTest, NamesTheLineAndTheFix) {
  const std::pair<const char*, const char*> cases[] = {
      {"mode: write", "expected review"},         {"repo_ref: --all", "not a branch"},
      {"hidden_paths: ['**.pem']", "whole name"}, {"hidden_paths: ['*.{a,b}']", "braces"},
      {"hidden_paths: ['[a']", "has no ]"},       {"hidden_paths: ['!a']", "no exceptions"},
      {"hidden_paths: [$HOME/a]", "only ~/"},     {"hidden_paths: ['*/../a']", "cannot follow"},
      {"hiden_paths: []", "'hidden_paths'"}};
  for (const auto& [line, fix] : cases) {
    const absl::Status status = ReadPolicy(std::string("workspace:\n  ") + line, "p.yaml").status();
    EXPECT_THAT(std::string(status.message()), AllOf(HasSubstr("p.yaml:2: "), HasSubstr(fix)));
  }
}

TEST(PathJudgeTest, RefusesWhateverTheCaseAndAllowsOnlyAsWritten) {
  const PathJudge judge = Judge(Rules("hidden_paths: [./Keys/, ~/.aws], writable_paths: [src]"));
  EXPECT_EQ(judge.Read("/w[1]/keys/a").value().rule, "hidden_paths ./Keys/ (p.yaml:1)");
  EXPECT_TRUE(judge.Read("/w[1]/\u212aEY\u017f"));
  EXPECT_TRUE(judge.Read("/home/.aws/config"));
  EXPECT_FALSE(judge.Read("/w1/keys"));
  EXPECT_FALSE(judge.Change("/w[1]/src/a"));
  EXPECT_EQ(judge.Change("/w[1]/SRC/a").value().rule, "writable_paths [src] (p.yaml:1)");
}

TEST(PathJudgeTest, IgnoringCaseTakesNothingFromARule) {
  const std::pair<std::string, std::string> cases[] = {
      {"[!A-Z]*", "key"}, {"[!a-z]*", "Key"}, {"[[:upper:]]*", "Key"}, {"A/*/key", "A/\u200b/key"}};
  for (const auto& [pattern, path] : cases) {
    const PathJudge judge = Judge(Rules("hidden_paths: ['in/" + pattern + "']"));
    EXPECT_TRUE(judge.Read("/w[1]/in/" + path)) << pattern;
    EXPECT_FALSE(judge.Read("/w[1]/out/" + path)) << pattern;
    EXPECT_EQ(ReviewPaths::Create({{"/W", "/W/" + pattern, "rule"}})->RuleFor(path), "rule");
  }
}

TEST(GlobTest, MovesWithAFolder) {
  EXPECT_THAT(RebaseGlob("/a/b/*.pem", "/a", "/[x]"), testing::ElementsAre("/\\[x]/b/*.pem"));
  EXPECT_THAT(RebaseGlob("/a", "/a/b", "/x"), testing::ElementsAre("/x"));
  EXPECT_THAT(RebaseGlob("/**/b/c", "/a/b", "/x"), testing::IsSupersetOf({"/x/**/b/c", "/x/c"}));
  EXPECT_THAT(RebaseGlob("/a/b", "/c", "/x"), testing::IsEmpty());
}

TEST(PathJudgeTest, TheCeilingHoldsBesideThePolicyAndInShares) {
  const PathJudge judge = Judge(Rules("writable_paths: [a, b]", "writable_paths: [b, c]"));
  EXPECT_FALSE(judge.Change("/w[1]/b"));
  EXPECT_FALSE(judge.Change("/tmp/a"));
  for (const char* path : {"/w[1]/a", "/w[1]/c", "/share/a"})
    EXPECT_TRUE(judge.Change(path)) << path;
  EXPECT_FALSE(Judge(Rules("writable_paths: []")).Change("/share/a"));
}

TEST(PathJudgeTest, AMoveNeedsNoSearchUnderAPatternForAnyDepth) {
  bool settled = false;
  EXPECT_FALSE(Judge(Rules("hidden_paths: ['**/.env']")).Carry("/w[1]/a", "/w[1]/b/c", settled));
  EXPECT_TRUE(settled);
  EXPECT_FALSE(Judge(Rules("hidden_paths: [a/.env]")).Carry("/w[1]/a", "/w[1]/b", settled));
  EXPECT_FALSE(settled);
}

TEST(GitConfigTest, OnlyPlainSettingsArePlain) {
  EXPECT_TRUE(
      IsPlainGitConfig("[core]\n\tbare = false\n[remote \"o\"]\n\turl = https://a.test/b\n"));
  for (const char* text :
       {"[core]\n\tfsmonitor = x\n", "[core] pager = x]\n", "[include]\n\tpath = x\n",
        "[user]\n\tname = a\\\n[core]\n", "[remote \"o\"]\n\turl = ext::x\n",
        "[remote \"o\"]\n\turl = ext:\"\":x\n", "[core]\n\tbare = a\rpager = x\n"}) {
    EXPECT_FALSE(IsPlainGitConfig(text)) << text;
  }
}

}  // namespace
}  // namespace picket::policy
