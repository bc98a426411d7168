// What Docker and Podman do beyond ctr.

#include "base/strings.h"
#include "tests/engines/engine.h"

namespace picket::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

// Serves "hello" on port 8080. Without -f, httpd returns once it listens.
Words WebServer() {
  return Shell("echo hello >/tmp/index.html; httpd -p 8080 -h /tmp; echo ready; exec sleep 1000");
}

Words Fetch(const std::string& host) { return {"wget", "-qO-", Cat("http://", host, ":8080/")}; }

using DockerTest = EngineTest;
PICKET_INSTANTIATE(DockerTest, FullEngines());

TEST_P(DockerTest, TopListsItsProcesses) {
  if (engine() == Engine::kPodman && !RuntimeIsRunc()) {
    GTEST_SKIP() << "Podman looks in the monitor's mount namespace, which has no /proc";
  }
  const Container container(engine(), {Shell("sleep 1234 & echo ready; wait")});
  PICKET_AWAIT(container.client(), "ready");
  Outcome top;
  EXPECT_TRUE(Eventually([&] {
    top = Ask({"top", container.name()});
    return testing::Value(top, Prints(ContainsRegex(" sleep 1234 *\n")));
  })) << top;
  EXPECT_THAT(top.output, HasSubstr("sh -ec sleep 1234 & echo ready; wait"));
}

TEST_P(DockerTest, CopiesFilesBothWays) {
  const Scratch host;
  host.Write("in/deep/file", "from the host\n");
  const Container container(engine(), {Shell(R"(
      test ! -e /tmp/in; echo ready
      until [ -e /tmp/copied ]; do sleep .05; done
      tr a-z A-Z </tmp/in/deep/file >/home/out; chmod 640 /home/out; echo written; sleep 1000)")});
  PICKET_AWAIT(container.client(), "ready");
  EXPECT_THAT(Ask({"cp", host.Path("in"), container.name() + ":/tmp"}), Succeeds());
  EXPECT_THAT(Ask({"cp", host.Write("copied", ""), container.name() + ":/tmp"}), Succeeds());
  PICKET_AWAIT(container.client(), "written");
  ASSERT_THAT(Ask({"cp", container.name() + ":/home/out", host.Path("out")}), Succeeds());
  EXPECT_EQ(host.Read("out"), "FROM THE HOST\n");
  EXPECT_EQ(host.Mode("out"), 0640);
}

TEST_P(DockerTest, DiffAndCommitSeeItsChanges) {
  const Container container(engine(), {Shell(R"(
      echo new >/home/new; chown user:staff /home/new; chmod 4750 /home/new
      echo extra:x:7: >>/etc/group; rm /bin/vi; echo ready; sleep 1000)")});
  PICKET_AWAIT(container.client(), "ready");
  // Nothing of Picket's may be among them.
  EXPECT_THAT(Execute({.argv = {"sort"}, .input = Ask({"diff", container.name()}).output}),
              Prints("A /home/new\nC /bin\nC /etc\nC /etc/group\nC /home\nD /bin/vi\n"));

  ASSERT_THAT(Ask({"commit", container.name(), "localhost/committed:1"}), Succeeds());
  EXPECT_THAT(Contain({.argv = Shell("stat -c '%U:%G %a' /home/new; tail -n 1 /etc/group; "
                                     "test ! -e /bin/vi"),
                       .image = "localhost/committed:1"}),
              Prints("user:staff 4750\nextra:x:7:\n"));
}

TEST_P(DockerTest, AnInitForwardsSignalsAndReapsOrphans) {
  const Container container(engine(), {.argv = Shell(R"(
      orphan=$(sleep 1000 >/dev/null & echo $!)
      grep PPid /proc/$orphan/status; kill $orphan
      while [ -e /proc/$orphan ]; do sleep .05; done
      echo $PPID ready; exec sleep 1000)"),
                                       .options = {"--init"}});
  PICKET_AWAIT(container.client(), "ready");
  EXPECT_THAT(container.Stop(), Succeeds());
  const Outcome outcome = container.client().Finish();
  EXPECT_EQ(outcome.output, "PPid:\t1\n1 ready\n");
  EXPECT_EQ(outcome.exit_code, 143);
}

TEST_P(DockerTest, StopKillsWhatIgnoresIt) {
  const Container container(engine(), {Shell("echo ready; exec sleep 1000")});
  PICKET_AWAIT(container.client(), "ready");
  EXPECT_THAT(Ask({"stop", "--time", "1", container.name()}), Succeeds());
  EXPECT_THAT(container.client().Finish(), ExitsWith(137));
}

TEST_P(DockerTest, RestartKeepsItsFilesAndLog) {
  const Container container(engine(), {Shell(R"(
      echo >>/tmp/runs; trap 'exit 0' TERM; sleep 1000 & echo run $(wc -l </tmp/runs); wait)")});
  PICKET_AWAIT(container.client(), "run 1");
  ASSERT_THAT(Ask({"restart", container.name()}), Succeeds());
  EXPECT_TRUE(Eventually([&] {
    return Ask({"logs", container.name()}).output == "run 1\nrun 2\n";
  }));
}

TEST_P(DockerTest, HealthChecksRunInside) {
  const Container container(
      engine(), {.argv = Idle(),
                 .options = {"--health-cmd", "test -e /tmp/well", "--health-interval", "1s",
                             "--health-retries", "1"}});
  PICKET_AWAIT(container.client(), "ready");
  const auto becomes = [&](const std::string& health) {
    return Eventually([&] {
      // Podman leaves the timing to systemd.
      if (engine() == Engine::kPodman) Ask({"healthcheck", "run", container.name()});
      return Ask({"inspect", "-f", "{{.State.Health.Status}}", container.name()}).output == health;
    });
  };
  EXPECT_TRUE(becomes("unhealthy\n"));
  EXPECT_THAT(Execute(container.Exec({{"touch", "/tmp/well"}})), Succeeds());
  EXPECT_TRUE(becomes("healthy\n"));
}

TEST_P(DockerTest, UpdateChangesItsLimits) {
  const Container container(engine(), {.argv = Idle(), .memory = 256 << 20});
  PICKET_AWAIT(container.client(), "ready");
  const ExecSpec use = {{"dd", "if=/dev/zero", "of=/dev/null", "count=1", "bs=128M"}};
  EXPECT_THAT(Execute(container.Exec(use)), Succeeds());
  ASSERT_THAT(Ask({"update", "--memory", "64m", "--memory-swap", "64m", container.name()}),
              Succeeds());
  EXPECT_THAT(Execute(container.Exec(use)), ExitsWith(137));
  EXPECT_EQ(container.State(), "running");
}

TEST_P(DockerTest, CommonOptionsTakeEffect) {
  const Words report = Shell(R"(
      hostname; pwd; id -G; ulimit -n; stat -f -c %T /scratch; grep NoNewPrivs /proc/self/status
      cat /proc/sys/net/ipv4/ip_unprivileged_port_start; df -k /dev/shm | awk 'END { print $2 }'
      grep -c example.com /etc/hosts; chown 1 /scratch)");
  const Outcome outcome = Contain(
      {.argv = report,
       .options = {"--hostname=box", "--workdir=/home", "--group-add=77", "--ulimit=nofile=99:99",
                   "--ulimit=nproc=999:999", "--tmpfs=/scratch", "--security-opt=no-new-privileges",
                   "--sysctl=net.ipv4.ip_unprivileged_port_start=81", "--shm-size=2m",
                   "--add-host=example.com:192.0.2.1", "--cap-drop=CHOWN"}});
  EXPECT_EQ(outcome.output, "box\n/home\n0 77\n99\ntmpfs\nNoNewPrivs:\t1\n81\n2048\n1\n");
  EXPECT_THAT(outcome, FailsWith("/scratch: Operation not permitted"));
}

TEST_P(DockerTest, APublishedPortReachesIt) {
  const Container server(engine(), {.argv = WebServer(), .options = {"-p", "18080:8080"}});
  PICKET_AWAIT(server.client(), "ready");
  EXPECT_THAT(Execute({.argv = {"curl", "-sS", "http://127.0.0.1:18080/"}}), Prints("hello\n"));
  EXPECT_THAT(Execute({.argv = {"curl", "-sS", "http://127.0.0.1:8080/"}}), ExitsWith(7));
}

TEST_P(DockerTest, TheKernelCarriesNoneOfItsTraffic) {
  if (RuntimeIsRunc()) GTEST_SKIP() << "the packet uplink is Picket's";
  const Container server(engine(), {WebServer()});
  PICKET_AWAIT(server.client(), "ready");
  const auto field = [&](const std::string& name) {
    const std::string line = Ask({"inspect", "-f", Cat("{{", name, "}}"), server.name()}).output;
    return line.substr(0, line.find('\n'));
  };
  const std::string address = field(".NetworkSettings.IPAddress");
  EXPECT_THAT(Contain({Fetch(address)}), Prints("hello\n"));
  EXPECT_THAT(Contain({.argv = {"ping", "-c1", "-w30", address}, .options = {"--cap-add=NET_RAW"}}),
              Prints(HasSubstr("1 packets received")));
  EXPECT_THAT(Execute({{"nsenter", "--net", "--target", field(".State.Pid"), "ss", "-Htan"}}),
              Prints(""));
}

TEST_P(DockerTest, ANetworkMayBeAddedAndTheFirstTakenAway) {
  if (engine() == Engine::kPodman) GTEST_SKIP() << "its default network cannot be taken away";
  ASSERT_THAT(Ask({"network", "create", "later"}), Succeeds());
  {
    const Container server(engine(), {WebServer()});
    PICKET_AWAIT(server.client(), "ready");
    const ContainerSpec client{.argv = Fetch(server.name()), .options = {"--network", "later"}};
    ASSERT_THAT(Ask({"network", "connect", "later", server.name()}), Succeeds());
    EXPECT_THAT(Contain(client), Prints("hello\n"));
    ASSERT_THAT(Ask({"network", "disconnect", "bridge", server.name()}), Succeeds());
    EXPECT_THAT(Contain(client), Prints("hello\n"));
  }
  EXPECT_THAT(Ask({"network", "rm", "later"}), Succeeds());
}

TEST_P(DockerTest, JoinsTheNetworkOfAnother) {
  const Container server(engine(), {WebServer()});
  PICKET_AWAIT(server.client(), "ready");
  EXPECT_THAT(
      Contain({.argv = Fetch("127.0.0.1"), .options = {"--network", "container:" + server.name()}}),
      Prints("hello\n"));
  EXPECT_THAT(Contain({Fetch("127.0.0.1")}), FailsWith("Connection refused"));
}

TEST_P(DockerTest, FindsOthersByNameOnItsNetwork) {
  ASSERT_THAT(Ask({"network", "create", "ours"}), Succeeds());
  {
    const Container server(engine(), {.argv = WebServer(), .options = {"--network", "ours"}});
    PICKET_AWAIT(server.client(), "ready");
    EXPECT_THAT(Contain({.argv = Fetch(server.name()), .options = {"--network", "ours"}}),
                Prints("hello\n"));
    EXPECT_THAT(Contain({.argv = Fetch(server.name()), .options = {"--network", "none"}}),
                FailsWith("bad address"));
  }
  EXPECT_THAT(Ask({"network", "rm", "ours"}), Succeeds());
}

}  // namespace
}  // namespace picket::test
