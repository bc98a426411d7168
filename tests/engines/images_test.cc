// Real programs, used as the images that people run use them.

#include "base/strings.h"
#include "tests/engines/engine.h"
#include "tests/support/stage.h"

namespace picket::test {
namespace {

using testing::EndsWith;
using testing::HasSubstr;

std::string Program(const std::string& name) {
  return SourcePath("tests/engines/programs/" + name);
}

class ImageTest : public EngineTest {
 protected:
  // Runs the script in Debian, with a repository of one package at /packages.
  static Outcome WithPackage(const std::string& script) {
    const Scratch packages;
    EXPECT_THAT(Execute({.argv = {Program("package.sh"), packages.path()}}), Succeeds());
    return Contain({.argv = Shell(script),
                    .image = DebianImage(),
                    .volumes = {{packages.path(), "/packages", true}}});
  }
};
PICKET_INSTANTIATE(ImageTest, AllEngines());

TEST_P(ImageTest, RunsMuslPrograms) {
  const Scratch root;
  root.Write("lib/ld-musl-x86_64.so.1", ReadFile("/lib/ld-musl-x86_64.so.1"), 0755);
  root.Write("etc/passwd", "root:x:0:0::/:\nuser:x:1000:1000::/:\n");
  root.MakeDirectory("tmp");
  ASSERT_THAT(Execute({.argv = Shell(Cat("musl-gcc -c -o /run/tmp/musl.o \"$SOURCE\"; "
                                         "musl-gcc -o dynamic /run/tmp/musl.o; "
                                         "musl-gcc -static -o static /run/tmp/musl.o")),
                       .environment = {{"SOURCE", Program("musl.c")}},
                       .directory = root.path()}),
              Succeeds());
  const std::string image = LoadImage("localhost/musl:1", root.path());
  for (const char* program : {"/static", "/dynamic"}) {
    EXPECT_THAT(Contain({.argv = {program}, .image = image}),
                Prints("spawn\nfiles\nusers\nsockets\nthreads\n"));
  }
}

TEST_P(ImageTest, DpkgInstallsASetIdProgram) {
  EXPECT_THAT(WithPackage(R"(
      dpkg -i /packages/sample.deb >/dev/null
      dpkg --verify sample
      stat -c '%U:%G %a' /usr/bin/sample-id /var/lib/sample
      su sample -s /bin/sh -c 'sample-id -run; sample-id -un; sample-id -gn'
      setpriv --reuid sample --no-new-privs sample-id -un
      dpkg --purge sample >/dev/null
      test ! -e /etc/sample.conf)"),
              Prints("root:staff 6755\nsample:sample 700\nsample\nroot\nstaff\nsample\n"));
}

TEST_P(ImageTest, AptInstallsFromARepository) {
  EXPECT_THAT(WithPackage(R"(
      echo 'deb [trusted=yes] copy:/packages ./' >/etc/apt/sources.list
      apt-get update >&2
      apt-get install -y sample >&2
      grep -c 'Setting up sample' /var/log/apt/term.log; sample-id -gn)"),
              Prints("1\nstaff\n"));
}

TEST_P(ImageTest, SuAsksAllButRootForAPassword) {
  const Outcome outcome = Contain({.argv = Shell(R"(
      useradd --create-home --groups staff user
      echo root:secret | chpasswd
      su - user -c 'id -Gn; pwd; cat /etc/shadow || echo refused'
      su user -c 'echo secret | su -c "id -un"')"),
                                   .image = DebianImage()});
  EXPECT_THAT(outcome, Prints("user staff\n/home/user\nrefused\nroot\n"));
  EXPECT_THAT(outcome.errors, HasSubstr("Password:"));
}

TEST_P(ImageTest, SetIdBitsCountOnlyWhereTheyShould) {
  const Scratch host;
  const std::string inert = host.MakeDirectory("inert");
  ASSERT_THAT(Execute({.argv = {"mount", "-t", "tmpfs", "-o", "nosuid", "tmpfs", inert}}),
              Succeeds());
  EXPECT_THAT(Contain({.argv = Shell(R"(
      user() { setpriv --reuid 7 --regid 7 --clear-groups "$@"; }
      for folder in /tmp /volume /inert /outer/inert; do
        install -m 4755 /usr/bin/id $folder; user $folder/id -u
      done
      install -m 2745 /usr/bin/id /tmp; user /tmp/id -g
      printf '#!/bin/sh -p\nid -u\n' >/tmp/script; chmod 4755 /tmp/script; user /tmp/script
      install -m 4755 /usr/bin/env /tmp; user env LD_LIBRARY_PATH=/tmp /tmp/env | grep -c LD_ || :
      chroot --userspec 7 / /tmp/env id -u)"),
                       .image = DebianImage(),
                       .volumes = {{host.MakeDirectory("volume"), "/volume"},
                                   {inert, "/inert"},
                                   {host.path(), "/outer"}}}),
              Prints("0\n0\n7\n7\n7\n7\n0\n0\n"));
  EXPECT_THAT(Execute({.argv = {"umount", inert}}), Succeeds());
}

TEST_P(ImageTest, PostgresKeepsItsDataOnAVolume) {
  const Scratch data;
  const ContainerSpec spec = {
      .argv = {"/entry"},
      .image = DebianImage(),
      .volumes = {{data.path(), "/data"}, {Program("postgres.sh"), "/entry", true}}};
  std::string owner;
  {
    const Container server(engine(), spec);
    PICKET_AWAIT(server.client(), "ready to accept connections");
    EXPECT_THAT(
        Execute(server.Exec({{"su", "-", "postgres", "-c",
                              "psql -qc 'create table t as select generate_series(1, 1000) n'"}})),
        Succeeds());
    EXPECT_THAT(Execute(server.Exec({{"psql", "-U", "postgres", "-c", "select"}})),
                FailsWith("Peer authentication failed"));
    owner = Execute(server.Exec({Shell("echo $(id -u postgres):$(id -g postgres)")})).output;
    EXPECT_THAT(server.Kill("KILL"), Succeeds());
    EXPECT_THAT(server.client().Finish(), ExitsWith(137));
  }
  EXPECT_THAT(
      Execute({.argv = Shell("find . -printf '%U:%G\\n' | sort -u"), .directory = data.path()}),
      Prints(owner));
  EXPECT_EQ(data.Mode("PG_VERSION"), 0600);

  const Container server(engine(), spec);
  PICKET_AWAIT(server.client(), "automatic recovery in progress");
  PICKET_AWAIT(server.client(), "ready to accept connections");
  EXPECT_THAT(Execute(server.Exec(
                  {{"psql", "-h", "127.0.0.1", "-U", "postgres", "-Atc", "select sum(n) from t"}})),
              Prints("500500\n"));
  EXPECT_THAT(server.Stop(), Succeeds());
  EXPECT_THAT(server.client().Finish(), Prints(EndsWith("database system is shut down\n")));
}

TEST_P(ImageTest, NginxLogsToItsStreams) {
  const Container server(engine(), {.argv = Shell(R"(
      ln -sf /dev/stdout /var/log/nginx/access.log
      ln -sf /dev/stderr /var/log/nginx/error.log
      echo hello >/var/www/html/index.html
      sed -i 's/error.log;/error.log notice;/' /etc/nginx/nginx.conf
      echo ready; exec nginx -g 'daemon off;')"),
                                    .image = DebianImage()});
  PICKET_AWAIT(server.client(), "ready");
  const ExecSpec fetch = {{"bash", "-ec", R"(
      until exec 3<>/dev/tcp/127.0.0.1/80; do sleep .05; done
      printf 'GET / HTTP/1.0\r\n\r\n' >&3; tail -n 1 <&3
      ps -C nginx -o user=,args= | tr -s ' ' | cut -d ' ' -f 1-3 | grep -e master -e www | uniq)"}};
  EXPECT_THAT(Execute(server.Exec(fetch)),
              Prints("hello\nroot nginx: master\nwww-data nginx: worker\n"));
  PICKET_AWAIT(server.client(), "\"GET / HTTP/1.0\" 200");
  EXPECT_THAT(server.Kill("QUIT"), Succeeds());
  const Outcome outcome = server.client().Finish();
  EXPECT_THAT(outcome, Succeeds());
  EXPECT_THAT(outcome.errors, HasSubstr("gracefully shutting down"));
}

TEST_P(ImageTest, RedisSavesAsItStops) {
  const Scratch data(999);
  const ContainerSpec spec = {.argv = {"redis-server", "--dir", "/data"},
                              .image = DebianImage(),
                              .volumes = {{data.path(), "/data"}},
                              .read_only = true,
                              .user = 999};
  for (const char* count : {"1\n", "2\n"}) {
    const Container server(engine(), spec);
    PICKET_AWAIT(server.client(), "Ready to accept connections");
    EXPECT_THAT(Execute(server.Exec({{"redis-cli", "bgsave"}})), Succeeds());
    PICKET_AWAIT(server.client(), "Background saving terminated with success");
    EXPECT_THAT(Execute(server.Exec({{"redis-cli", "incr", "runs"}})), Prints(count));
    EXPECT_THAT(server.Stop(), Succeeds());
    EXPECT_THAT(server.client().Finish(), Succeeds());
  }
}

}  // namespace
}  // namespace picket::test
