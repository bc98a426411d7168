// The policy's `workspace` section, the paths that are protected by default, and file events.

#include "base/strings.h"
#include "tests/support/testbed.h"
#include "tests/support/tree.h"

namespace picket::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

class PathsTest : public VariantTest {
 protected:
  const Scratch& workspace() const { return bed().workspace(); }
  Outcome Picket(const Words& arguments) const { return Execute(bed().Picket(arguments)); }
  Outcome OnHost(const std::string& script) const { return Execute(bed().Native(Shell(script))); }

  Outcome Under(const std::string& section, const std::string& script, Words options = {}) const {
    const std::string file = bed().outside().Write("p.yaml", Cat("workspace: {", section, "}\n"));
    options.insert(options.end(), {"--policy", file});
    return Execute(bed().Sandboxed(Shell(script), options));
  }

  void Put(const Words& names) const {
    for (const std::string& name : names) workspace().Write(name, "old\n");
  }

  void Commit() const {
    bed().home().Write(".gitconfig", "[user]\nname = Test\nemail = test@example.com\n");
    // Git reads a file again if it is as new as the index.
    ASSERT_THAT(OnHost("find . -type f -exec touch -d yesterday {} +; git init -qb main; "
                       "git add .; git commit -qm first"),
                Succeeds());
  }

  // In both modes that write, each of `refused` must be denied and then each of `allowed` must
  // work.
  void ExpectVerdicts(const std::string& section, const Words& refused, const Words& allowed,
                      const Words& options = {}) const {
    std::string script =
        "no() { if sh -ec \"$1\" 2>/tmp/errors || "
        "! grep -q 'Permission denied' /tmp/errors; then echo \"passed: $1\"; fi; }\n"
        "ok() { sh -ec \"$1\" >/dev/null || echo \"failed: $1\"; }\n";
    for (const std::string& line : refused) script += Cat("no '", line, "'\n");
    for (const std::string& line : allowed) script += Cat("ok '", line, "'\n");
    for (const char* mode : {"ephemeral", "workspace-write"}) {
      EXPECT_THAT(Under(Cat("mode: ", mode, ", ", section), script, options), Prints("")) << mode;
    }
  }
};
PICKET_INSTANTIATE(PathsTest, EachStarter());

// renameat2 with RENAME_EXCHANGE, and O_TMPFILE followed by linkat.
std::string Exchange(const std::string& one, const std::string& other) {
  return Cat(R"(perl -e "syscall(316, -100, \$ARGV[0], -100, \$ARGV[1], 2) == 0 or die \$!" )", one,
             " ", other);
}
std::string LinkTemporary(const std::string& name) {
  return Cat(
      R"(perl -e "sysopen(F, q(.), 020200001, 0644) or die; \$p = q(/proc/self/fd/).fileno(F); )",
      R"(syscall(265, -100, \$p, -100, \$ARGV[0], 1024) == 0 or die \$!" )", name);
}

TEST_P(PathsTest, NothingLiftsAHiddenPath) {
  Put({"file", "a/.env", "a/open", "conf/key.pem", "plain/key.txt", "keys/one", "real/token"});
  workspace().Write("keys/tool", "#!/bin/sh\n", 0755);
  workspace().Symlink("named", "real");
  workspace().Symlink("plain/.env", "key.txt");
  ExpectVerdicts(
      "hidden_paths: ['**/.env', 'conf/*.pem', keys, named/token]",
      {"cat a/.env", "echo >>a/.env", "rm a/.env", "mv a/.env b", "mv file a/.env", "ln a/.env b",
       "echo >.env", "ls keys", "cat keys/one", "keys/tool", "mv keys b", "mv conf b",
       "ln -s a/.env link; cat link", "cat real/token", "rm named", "cat plain/.env",
       Exchange("plain", "conf"), LinkTemporary("a/.ENV"),
       R"(perl -e "sysopen(F, q(a/.env), 010000000) or exit; open(G, q(/proc/self/fd/).fileno(F)) or die \$!")"},
      {"cat a/open", "stat a/.env keys/one", "ln a/open b", "mv a moved; ! cat moved/.env",
       "mv plain other", Exchange("other", "moved"), LinkTemporary("made"), "echo >conf/key.txt"});
}

TEST_P(PathsTest, NothingLiftsAReadOnlyPath) {
  Put({"file", "lib/vendor/a", "lib/own", "staged/gen/a", "free/a"});
  ExpectVerdicts("readonly_paths: [lib/vendor, out/gen]",
                 {"echo >lib/vendor/a", "echo >lib/vendor/new", "rm lib/vendor/a", "mv lib b",
                  "ln lib/vendor/a b", "chmod 600 lib/vendor/a", "touch lib/vendor/a",
                  "exec 3<lib/vendor/a; echo >/proc/self/fd/3",
                  "exec 3<lib/vendor/a; chmod 600 /proc/self/fd/3", "mv staged out",
                  "ln -s staged out", Exchange("free", "lib")},
                 {"cat lib/vendor/a", "exec 3<lib/own; echo >/proc/self/fd/3", "mv free out",
                  "ln lib/own b", "mv staged c"});
}

TEST_P(PathsTest, NoSymlinkLeadsARulesPathElsewhere) {
  Put({"own/pre-commit"});
  Commit();
  ASSERT_THAT(OnHost("git config core.hooksPath tools/git/hooks"), Succeeds());
  ExpectVerdicts(
      "readonly_paths: [out/gen], hidden_paths: ['conf/*.pem', '**/.env']",
      {"ln -s own out", "ln -s own conf", "ln -s own tools", "ln -s own a; mv a out", "ln -P a out",
       "mkdir b; ln -s ../own b/git; mv b tools", "mkdir conf; " + Exchange("conf", "a")},
      {"mv a c", "ln -P c d", "mv b out", "ln -s ../own conf/key.txt", "mkdir -p tools/git"});
}

// The host may make the file later.
TEST_P(PathsTest, AShareCannotBeMovedFromUnderARule) {
  const std::string share = bed().home().path();
  ExpectVerdicts("hidden_paths: ['/tmp/a/share/**/.env']", {"mv /tmp/a /tmp/c"},
                 {"mkdir /tmp/d; mv /tmp/d /tmp/e"},
                 {"--ro", share + ":/tmp/a/share", "--workspace", ".:/w", "--user", "0"});
}

TEST_P(PathsTest, OnlyListedPathsAreWritableAndGitStillCommits) {
  Put({"file", "src/a", "docs/a"});
  Commit();
  ExpectVerdicts(
      "writable_paths: [src, build/out]",
      {"echo >file", "echo >new", "mkdir new", "ln file src/b", "mv docs src/b", "mv src b",
       "ln -s ../file src/link; echo >src/link", "chmod 777 .",
       "ln -s hooks/post-merge .git/MERGE_MSG", "mkdir src/d; ln -s x src/d/x; mv src/d .git/d"},
      {"echo new >src/a", "mkdir -p build/out/x", "echo >/tmp/a", "git commit -qam two"});
}

TEST_P(PathsTest, RulesHoldWhereAFolderIsShownTwice) {
  Put({"a/key", "a/open", "kept", "free"});
  ExpectVerdicts(
      "hidden_paths: [a/key], readonly_paths: [kept]",
      {"cat /again/a/key", "mv /again/a /again/b", "echo >/again/kept", "mkdir /again/.idea"},
      {"cat /again/a/open", "echo >/again/free"}, {"--rw", ".:/again"});
}

TEST_P(PathsTest, AHiddenFileIsExplainedAndIsNotDeletedForGit) {
  Put({".env", "keys/one", "file"});
  Commit();
  const Outcome outcome =
      Under("hidden_paths: [.env, keys, missing]",
            "echo new >file; git commit -qam two; git show --name-status --format=; ! cat .env");
  EXPECT_THAT(outcome, Prints("M\tfile\n"));
  EXPECT_THAT(outcome.errors,
              AllOf(HasSubstr("/.env: the path is hidden (rule: hidden_paths .env ("),
                    HasSubstr("p.yaml:1) matches nothing")));
  workspace().Write("keys/tool", "#!/bin/sh\n", 0755);
  const Words policy = {"--policy", bed().outside().Path("p.yaml")};
  EXPECT_EQ(Execute(bed().Sandboxed({"keys/tool"}, policy)).exit_code, 126);
}

TEST_P(PathsTest, GitIsProtectedAtAnyDepthAndStillWorks) {
  Put({"file", "tools/hooks/pre-push", "tools/check"});
  Commit();
  ASSERT_THAT(OnHost("git init -q nested; git config core.hooksPath tools/hooks; "
                     "ln -s ../check tools/hooks/post-applypatch"),
              Succeeds());
  ExpectVerdicts(
      "",
      {"echo >.git/hooks/pre-commit", "echo >nested/.git/hooks/pre-commit",
       "echo >nested/.git/config", "git -C nested config user.name a", "mv nested/.git b",
       "echo gitdir: b >tools/.git", "echo >tools/hooks/pre-push", "echo >tools/check",
       "mv tools b", "echo >.bashrc", "git init -q one; git -C one config core.fsmonitor x",
       "git init -q two; echo >two/.git/hooks/pre-commit",
       "git init -q three; echo >three/.git/config",
       "git worktree add -q four; echo .. >.git/worktrees/four/commondir", "echo >four/.git"},
      {"echo new >file; git commit -qam two", "git -C one config user.name a",
       "test $(git -C one config core.filemode) = true", "git clone -q . copy; git -C copy log",
       "git -C four commit -q --allow-empty -m three; git worktree remove four", "mv copy moved",
       "rm -rf moved one nested",
       R"(mkdir five; cd five; git init -q
          exec 3>.git/a; mv .git/a .git/config; echo x >&3; ! test -s .git/config)"});
}

TEST_P(PathsTest, ALinkedWorktreeCommitsButKeepsItsRepositorysHooks) {
  Put({"file"});
  Commit();
  const std::string linked = bed().outside().Path("linked");
  ASSERT_THAT(OnHost("git worktree add -q " + linked), Succeeds());
  const std::string script = Cat("echo new >file; git commit -qam two; ! touch .git && ! touch ",
                                 workspace().Path(".git/hooks/pre-commit"));
  EXPECT_THAT(
      Execute(bed().Sandboxed(Shell(script), {"--mode", "workspace-write", "--workspace", linked})),
      Succeeds());
  EXPECT_THAT(OnHost("git show linked:file"), Prints("new\n"));
}

TEST_P(PathsTest, ThePolicyFileIsProtectedWhereverItLies) {
  workspace().Write("conf/rules.yaml", "{}");
  workspace().Symlink("link.yaml", "conf/rules.yaml");
  const Words options = {"--mode", "workspace-write", "--policy", "link.yaml"};
  for (const char* script : {"echo >conf/rules.yaml", "rm link.yaml", "mv conf b"}) {
    EXPECT_THAT(Execute(bed().Sandboxed(Shell(script), options)), FailsWith("the policy file"));
  }
  EXPECT_THAT(Execute(bed().Sandboxed(Shell("echo >conf/other"), options)), Succeeds());
}

TEST_P(PathsTest, ApplyAsksForReviewPathsByName) {
  Put({"file"});
  Commit();
  ASSERT_THAT(OnHost("git config core.hooksPath .githooks"), Succeeds());
  ASSERT_THAT(Under("review_paths: ['ci/jobs/**']",
                    "mkdir -p ci/jobs; echo >ci/jobs/a; echo new >file", {"--name", "work"}),
              Succeeds());
  ASSERT_THAT(
      Execute(bed().Sandboxed(Shell("mkdir .githooks; echo >.githooks/a"), {"--name", "work"})),
      Succeeds());
  EXPECT_THAT(Picket({"diff", "work", "--stat"}),
              Prints(HasSubstr("ci/jobs/a  (review)\nmodified  file\n")));
  EXPECT_THAT(Picket({"diff", "work", "--json"}),
              Prints(HasSubstr(R"("review":"review_paths ci/)")));
  EXPECT_THAT(Picket({"apply", "work"}).errors, HasSubstr("held back ci/jobs"));
  EXPECT_THAT(Picket({"apply", "work", "ci"}), Succeeds());
  EXPECT_EQ(workspace().Read("file"), "new\n");
  EXPECT_FALSE(workspace().Exists("ci/jobs/a") || workspace().Exists(".githooks"));
  EXPECT_THAT(Picket({"apply", "work", "ci/jobs"}), Succeeds());
  EXPECT_TRUE(workspace().Exists("ci/jobs/a"));
}

TEST_P(PathsTest, EphemeralLeavesOnlyTheBundleAndTheFlagComesFirst) {
  const Words options = {"--name", "work", "--bundle", bed().outside().Path("bundle")};
  ASSERT_THAT(Under("mode: ephemeral", "echo new >file", options), Succeeds());
  EXPECT_THAT(bed().outside().Read("bundle/changes.patch"), HasSubstr("+new"));
  EXPECT_FALSE(workspace().Exists("file") || bed().state().Exists("sandboxes/work"));

  ASSERT_THAT(Under("mode: ephemeral", "echo >file", {"--name", "work", "--mode", "review"}),
              Succeeds());
  EXPECT_THAT(Under("mode: ephemeral", "true", {"--name", "work"}), FailsWith("would discard"));
  EXPECT_THAT(Picket({"diff", "work", "--stat"}), Prints("added     file\n"));
}

TEST_P(PathsTest, RepoRefWorksOnACheckoutAndAppliesToTheWorkTree) {
  Put({"same", "differs", ".env"});
  workspace().Write(".gitattributes", "* filter=mark\n");
  Commit();
  const std::string mark = "touch " + bed().outside().Path("ran");
  ASSERT_THAT(OnHost(Cat("git checkout -qb topic; echo topic >differs; mkdir only; echo >only/a; "
                         "git add .; git commit -qm two; git checkout -q main; "
                         "git config filter.mark.smudge '",
                         mark, "'; git config core.fsmonitor '", mark, "'")),
              Succeeds());
  workspace().Write(".git/hooks/post-checkout", "#!/bin/sh\n" + mark, 0755);
  const Tree before = ReadTree(workspace().path());
  EXPECT_THAT(
      Under(
          "repo_ref: topic, hidden_paths: [.env]",
          "cat differs; git status -sb; echo new | tee same differs >only/b; git commit -qam three",
          {"--name", "work"}),
      Prints("topic\n## topic\n"));
  EXPECT_EQ(ReadTree(workspace().path()), before);
  EXPECT_THAT(Picket({"log", "work", "--json"}),
              Prints(HasSubstr(OnHost("git rev-parse topic").output.substr(0, 40))));
  EXPECT_THAT(Picket({"diff", "work"}), Prints(HasSubstr("-topic\n+new\n")));

  EXPECT_THAT(Picket({"apply", "work"}), FailsWith("differs was changed in the work tree"));
  EXPECT_THAT(Picket({"apply", "work", "same", "only", ".git"}), Succeeds());
  EXPECT_THAT(OnHost("cat same only/b differs; git rev-list --count topic"),
              Prints("new\nnew\nold\n2\n"));
  EXPECT_THAT(Picket({"diff", "work", "--stat"}), Prints("modified  differs\n"));
  EXPECT_THAT(Picket({"rm", "work"}), Succeeds());
  EXPECT_FALSE(bed().state().Exists("sandboxes/work") || bed().outside().Exists("ran"));
  EXPECT_THAT(Under("repo_ref: missing", "true"), FailsWith("no such branch"));
}

TEST_P(PathsTest, LogsTheFilesThatAreUsed) {
  Put({"read", "written"});
  ASSERT_THAT(Execute(bed().Sandboxed(Shell("cat read; echo >>written; echo >a; mv a b; rm b"),
                                      {"--name", "work", "--workspace", ".:/w"})),
              Succeeds());
  const std::string log = Picket({"log", "work", "--json"}).output;
  for (const char* event :
       {R"("read","operation":"open","path":"/w/read")",
        R"("write","operation":"open","path":"/w/written")", R"("create","path":"/w/a")",
        R"("rename","path":"/w/a","new_path":"/w/b")", R"("remove","path":"/w/b")"}) {
    EXPECT_THAT(log, HasSubstr(event));
  }
  EXPECT_THAT(log, Not(HasSubstr("libc.so")));
}

}  // namespace
}  // namespace picket::test
