// Snapshots, their export and import, and images.

#include <csignal>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/strings.h"
#include "tests/support/resident.h"
#include "tests/support/stage.h"

namespace picket::test {
namespace {

using Json = nlohmann::json;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

class SnapshotTest : public ResidentTest {
 protected:
  Outcome From(const std::string& snapshot, const std::string& script) const {
    return Execute(bed().Sandboxed(Shell(script), {"--from", snapshot, "--mode", "ephemeral"}));
  }
  Outcome OnHost(const std::string& script) const {
    Command command = bed().Native({"bash", "-ec", script});
    command.directory = bed().outside().path();
    return Execute(command);
  }
  Outcome MakeImages(const std::string& more = "") const {
    return OnHost(Cat("set -- ", more, "\n", ReadFile(SourcePath("tests/e2e/images.sh"))));
  }
  Outcome InImage(const std::string& file, const std::string& script) const {
    return Execute(
        bed().Sandboxed(Shell(script), {"--image", bed().outside().Path(file), "--user", "0"}));
  }
  // Whole or not.
  size_t Stored() const {
    std::error_code none;
    return std::ranges::distance(
        std::filesystem::directory_iterator(bed().state().Path("snapshots"), none));
  }
};
PICKET_INSTANTIATE(SnapshotTest, EachStarter());

TEST_P(SnapshotTest, NeverChangesAndIsShared) {
  bed().workspace().Write("given", "given\n");
  bed().workspace().Write("removed", "");
  ASSERT_THAT(Execute(Starting({"--ro", bed().outside().path()})), Succeeds());
  ASSERT_THAT(
      Do("rm removed; echo made > made; ln made twin; ln -s made link; echo home > ~/f; "
         "mkdir -m 500 /tmp/shut; touch -d @1000000000 /tmp/dated; truncate -s 1M /tmp/hole"),
      Succeeds());
  const Outcome taken = Picket({"snapshot", "box", "first"});
  ASSERT_THAT(taken, Succeeds());
  EXPECT_EQ(taken.errors, "");
  ASSERT_THAT(Do("echo later > made"), Succeeds());
  bed().workspace().Write("given", "changed on the host\n");

  const std::string look =
      "cat given link ~/f; ls; stat -c %h twin; stat -c %a /tmp/shut; stat -c %Y /tmp/dated; "
      "stat -c %s /tmp/hole; rm -r ./* /tmp/dated";
  const std::string seen =
      "given\nmade\nhome\ngiven\nlink\nmade\ntwin\n2\n500\n1000000000\n1048576\n";
  EXPECT_THAT(From("first", look), Prints(seen));
  EXPECT_THAT(From("first", look), Prints(seen));
  EXPECT_FALSE(bed().state().Exists("snapshots/first/root/usr"));
  EXPECT_THAT(Picket({"snapshot", "box", "first"}), FailsWith("already a snapshot"));
  EXPECT_THAT(Picket({"snapshot", "box", "small", "--max-size", "100K"}), FailsWith("limit"));
  EXPECT_THAT(From("missing", "true"), FailsWith("no snapshot named missing"));
  EXPECT_THAT(Execute(bed().Sandboxed({"true"}, {"--from", "first", "--mode", "workspace-write"})),
              FailsWith("--workspace"));
  EXPECT_THAT(Execute(bed().Sandboxed({"true"}, {"--rw", bed().state().Path("snapshots/first")})),
              FailsWith("never change"));

  ASSERT_THAT(Execute(bed().Sandboxed({"touch", "more"}, {"--from", "first", "--name", "child"})),
              Succeeds());
  EXPECT_THAT(Picket({"diff", "child", "--stat"}), Prints("added     more\n"));
  EXPECT_THAT(Picket({"apply", "child"}), FailsWith("no folder of yours"));
  EXPECT_THAT(Picket({"snapshot", "child", "second"}), Succeeds());
  EXPECT_THAT(Picket({"snapshots", "rm", "first"}), FailsWith("sandbox child"));
  EXPECT_THAT(Picket({"rm", "child"}), Succeeds());
  EXPECT_THAT(Picket({"snapshots", "rm", "first"}), Succeeds());
  EXPECT_THAT(From("second", "cat more made"), Prints("made\n"));
  EXPECT_EQ(Stored(), 1);
}

TEST_P(SnapshotTest, NamesItsSecretsAndHoldsNone) {
  bed().workspace().Write(".env", "hidden-content");
  bed().workspace().Write("left-about", "token=an-injected-value\n");
  Command start = Starting({"--policy", bed().outside().Write("p.yaml", R"(
workspace: {hidden_paths: [.env]}
network: {allow: [api.example.com]}
secrets: {expose: [SHOWN], inject: [{env: TOKEN, hosts: [api.example.com]}]}
)")});
  start.environment.insert({{"SHOWN", "an-exposed-value"}, {"TOKEN", "an-injected-value"}});
  ASSERT_THAT(Execute(start), Succeeds());
  ASSERT_THAT(Do("env > /tmp/env"), Succeeds());
  const Outcome taken = Picket({"snapshot", "box", "s"});
  EXPECT_THAT(taken, Succeeds());
  EXPECT_THAT(taken.errors, AllOf(HasSubstr("left out"), HasSubstr(".env")));
  const Json listed = Json::parse(Picket({"snapshots", "--json"}).output).at(0);
  EXPECT_EQ(listed["secrets"], Json({"SHOWN", "TOKEN"}));
  EXPECT_EQ(listed["sandbox"], "box");
  EXPECT_EQ(listed["folder"], bed().workspace().path());
  EXPECT_THAT(listed["created"].get<std::string>(), testing::MatchesRegex("2...-..-..T..:..:..Z"));
  EXPECT_THAT(Picket({"snapshots", "export", "s", "-"}),
              Prints(AllOf(HasSubstr("token=*****"), HasSubstr("TOKEN=picket_"),
                           Not(HasSubstr("-value")), Not(HasSubstr("hidden-content")))));
  ASSERT_THAT(Picket({"stop", "box"}), Succeeds());
  EXPECT_THAT(Picket({"snapshot", "box", "stopped"}).errors, HasSubstr("SHOWN is not set here"));
}

TEST_P(SnapshotTest, MovesToAnotherStore) {
  ASSERT_THAT(
      Execute(bed().Sandboxed(
          Shell("echo a > \"$(printf 'caf\\351')\"; echo b > /tmp/né; ln /tmp/né /tmp/twin"),
          {"--name", "box"})),
      Succeeds());
  ASSERT_THAT(Picket({"snapshot", "box", "s"}), Succeeds());
  const std::string file = bed().outside().Path("s.tar");
  ASSERT_THAT(Picket({"snapshots", "export", "s", file}), Succeeds());
  EXPECT_THAT(Picket({"snapshots", "export", "s", file}), FailsWith("File exists"));

  const Testbed other(GetParam());
  ASSERT_THAT(Execute(other.Picket({"snapshots", "import", file, "moved"})), Succeeds());
  EXPECT_THAT(
      Execute(other.Sandboxed(Shell("cat \"$(printf 'caf\\351')\" /tmp/né; stat -c %h /tmp/twin"),
                              {"--from", "moved"})),
      Prints("a\nb\n2\n"));

  ASSERT_THAT(
      OnHost("head -c $(grep -abo picket-snapshot.end s.tar | cut -d: -f1) s.tar > cut.tar; echo "
             "text > text; "
             "tar -xf s.tar picket-snapshot.json; sed -i 's/\"version\": 1/\"version\": 2/' "
             "picket-snapshot.json; "
             "tar -cf newer.tar picket-snapshot.json"),
      Succeeds());
  for (const auto& [name, cause] :
       {std::pair("cut.tar", "cut short"), std::pair("text", "as a tar file"),
        std::pair("newer.tar", "newer Picket")}) {
    EXPECT_THAT(Picket({"snapshots", "import", bed().outside().Path(name), "bad"}),
                FailsWith(cause));
  }
  EXPECT_EQ(Stored(), 1);
}

TEST_P(SnapshotTest, OneThatIsKilledHalfWayLeavesNothing) {
  ASSERT_THAT(Execute(Starting()), Succeeds());
  ASSERT_THAT(Picket({"snapshot", "box", "before"}), Succeeds());
  ASSERT_THAT(Do("echo kept > kept; truncate -s 1T /tmp/endless"), Succeeds());
  for (const bool up : {true, false}) {
    if (!up) Picket({"stop", "box"});
    Process taking(bed().Picket({"snapshot", "box", "cut"}));
    ASSERT_TRUE(Eventually([&] { return Stored() == 2; }));
    EXPECT_THAT(Picket({"gc"}), Prints(""));
    taking.Signal(SIGKILL);
    taking.Finish();
    EXPECT_THAT(Picket({"snapshots"}), Prints(AllOf(HasSubstr("before"), Not(HasSubstr("cut")))));
    EXPECT_THAT(Picket({"gc"}), Prints(HasSubstr("unfinished")));
    EXPECT_EQ(Stored(), 1);
    if (!up) {
      ASSERT_TRUE(Eventually([&] { return Execute(Starting()).exit_code == 0; }));
    }
    EXPECT_THAT(Do("cat kept"), Prints("kept\n"));
  }
}

TEST_P(SnapshotTest, AnImageHasItsWhiteoutsOwnersAndVariables) {
  ASSERT_THAT(MakeImages(), Succeeds());
  const bool is_root = GetParam().starter == Starter::kRoot;
  for (const char* file : {"docker.tar", "oci.tar.gz"}) {
    EXPECT_THAT(InImage(file,
                        "cd /; ls -d etc/kept etc/old/* usr/bin/added; [ ! -e etc/removed -a ! -e "
                        "gone -a -f becomes-file ]; "
                        "stat -c '%u %a' data/owned; echo $FROM_IMAGE"),
                Prints(Cat("etc/kept\netc/old/upper\nusr/bin/added\n", is_root ? 1234 : 0,
                           " 4750\nyes\n")));
  }
  EXPECT_THAT(InImage("docker.tar", "true").errors, Not(HasSubstr("unpacking")));
  EXPECT_THAT(Picket({"snapshots", "import", bed().outside().Path("docker.tar"), "template"}),
              Succeeds());
  EXPECT_THAT(Picket({"gc"}), Prints(HasSubstr("removed unpacked")));
  Command secret =
      bed().Sandboxed(Shell("echo $FROM_IMAGE"),
                      {"--from", "template", "--policy",
                       bed().outside().Write("p.yaml", "secrets: {expose: [FROM_IMAGE]}")});
  secret.environment["FROM_IMAGE"] = "the caller's";
  EXPECT_THAT(Execute(secret), Prints("[secret:FROM_IMAGE]\n"));
  EXPECT_THAT(From("template", "echo $FROM_IMAGE $HOME"),
              Prints(AllOf(testing::StartsWith("yes /"), Not(HasSubstr("of-the-image")))));
  EXPECT_EQ(Stored(), 1);

  ASSERT_THAT(
      OnHost("for blob in image/blobs/*/*; do echo >> $blob; done; tar -C image -cf damaged.tar ."),
      Succeeds());
  EXPECT_THAT(InImage("damaged.tar", "true"), FailsWith("digest"));
  EXPECT_THAT(InImage("one.tar", "true"), FailsWith("--rootfs"));
}

TEST_P(SnapshotTest, NoEntryOfAnImageLeavesIt) {
  bed().outside().Write("canary/file", "untouched");
  // Each layer has these entries: a type of Python's tarfile, a name, and what it links to.
  for (const char* entries :
       {"('0', '../../../../../..' + c + '/file', '')", "('0', c + '/file', '')",
        "('2', 'out', c), ('0', 'out/file', '')", "('2', 'out', c), ('0', 'out/.wh.file', '')",
        "('2', 'out', '../' * 9 + c), ('0', 'out/.wh..wh..opq', '')", "('0', '.wh...', '')",
        "('2', 'out', c + '/file'), ('0', 'out', '')", "('2', 'out', c), ('1', 'twin', 'out/file')",
        "('2', 'out', c), ('5', 'out', '')", "('3', 'device', '')"}) {
    bed().outside().Write("layer.py", Cat(R"(
import os, tarfile
c = os.path.abspath('canary')
with tarfile.open('bad.tar', 'w') as tar:
    for kind, name, link in [)",
                                          entries, R"(]:
        entry = tarfile.TarInfo(name)
        entry.type, entry.linkname, entry.mode = kind.encode(), link, 0o777
        tar.addfile(entry)
)"));
    ASSERT_THAT(OnHost("python3 layer.py"), Succeeds());
    ASSERT_THAT(MakeImages("bad.tar"), Succeeds());
    EXPECT_THAT(InImage("docker.tar", "[ ! -e /device ]").exit_code, testing::AnyOf(0, 125))
        << entries;
    EXPECT_THAT(OnHost("stat -c '%a %h' canary canary/*; cat canary/file"),
                Prints("755 2\n644 1\nuntouched"))
        << entries;
  }
}

}  // namespace
}  // namespace picket::test
