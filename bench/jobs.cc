#include "bench/jobs.h"

#include <unistd.h>

#include "base/strings.h"

namespace picket::bench {
namespace {

// $FILES files of 20 lines, 20 to a folder, and one in a hundred with a needle. They are dated in
// the past because git reads again any file that is as new as its index.
constexpr const char* kMakeTree = R"sh(
  if [ ! -d tree ]; then
    awk -v files=$FILES 'BEGIN {
      for (n = 0; n < files; n += 20) printf "tree/part%d/module%d\n", n / 400 + 1, n / 20 % 20 + 1
    }' | xargs mkdir -p
    awk -v files=$FILES 'BEGIN {
      for (n = 0; n < files; n++) {
        file = sprintf("tree/part%d/module%d/file%d.c", n / 400 + 1, n / 20 % 20 + 1, n)
        for (line = 0; line < 20; line++) print "int value_" n "_" line " = " n * line ";" >file
        if (n % 100 == 0) print "// needle" >file
        close(file)
      }
    }'
    find tree -exec touch -d 2020-01-02 {} +
  fi
)sh";

// `git status` reads no blob, so none is stored. gVisor has inode numbers of its own, for which git
// would hash every file again unless told to ignore them.
constexpr const char* kCommitTree = R"sh(
  git init -q
  git config core.checkStat minimal
  git ls-files --others | git update-index --add --info-only --stdin
  git update-ref HEAD "$(git -c user.name=Bench -c user.email=bench@example.com \
    commit-tree -m Start "$(git write-tree --missing-ok)")"
  echo changed >>tree/part1/module1/file0.c
)sh";

constexpr const char* kMakeSources = R"sh(
  for n in $(seq 40); do
    printf '#include <stdio.h>\n#include <stdlib.h>\nextern int sum;\n' >part$n.c
    echo "__attribute__((constructor)) static void add(void) { sum += $n; }" >>part$n.c
  done
  printf '#include <stdio.h>\nint sum;\nint main(void) { printf("%%d\\n", sum); }\n' >main.c
  echo 'sum: $(patsubst %.c,%.o,$(wildcard *.c)) ; $(CC) -o $@ $^' >Makefile
)sh";

constexpr const char* kImports =
    "import argparse, asyncio, csv, dataclasses, decimal, email.mime.multipart, http.client, json, "
    "logging, pathlib, sqlite3, subprocess, tarfile, tempfile, typing, unittest, urllib.request, "
    "xml.etree.ElementTree, zipfile; print(json.dumps([1]))";

// A project that depends on 20 packages of 20 files, each in an archive of its own.
constexpr const char* kMakeProject = R"sh(
  mkdir -p package/lib archives
  for n in $(seq 20); do
    echo "{\"name\": \"part$n\", \"version\": \"1.0.0\"}" >package/package.json
    for file in $(seq 19); do echo "exports.value = $n * $file;" >package/lib/file$file.js; done
    tar -czf archives/part$n.tgz package
    list="${list:+$list, }\"part$n\": \"file:archives/part$n.tgz\""
  done
  rm -r package
  echo "{\"name\": \"project\", \"version\": \"1.0.0\", \"dependencies\": {$list}}" >package.json
  printf '%s\n' offline=true audit=false fund=false update-notifier=false loglevel=error \
    logs-max=0 cache=cache >.npmrc
)sh";

// A newer Node.js would keep compiled code in /tmp, which outlasts a round only natively.
constexpr const char* kNpm = "NODE_DISABLE_COMPILE_CACHE=1 npm ";

// One program is both the checker and the server, by its name. Debian's redis-server adds only that
// name, and a service.
constexpr const char* kMakeServer = R"sh(
  ln -s "$(command -v redis-check-rdb)" redis-server
  echo $PORT >port
)sh";

// No client starts unless this very server has the port.
constexpr const char* kLoadServer = R"sh(
  read -r port <port
  ./redis-server --bind 127.0.0.1 --port $port --save '' | {
    grep -q 'Ready to accept'
    set +e
    redis-benchmark -p $port -c 20 -n 10000 incr visits >/dev/null
    redis-cli -p $port get visits
    redis-cli -p $port shutdown nosave
    cat >/dev/null
  }
)sh";

constexpr const char* kMakeCalls = R"sh(
  cp "$PROGRAMS/picket-bench-calls" .
  mkdir -p a/b a/many
  head -c 4096 /dev/zero >a/b/file
  cd a/many
  touch $(seq -f file%g 100)
)sh";

Words Shell(const std::string& script) { return {"sh", "-ec", script}; }

size_t RoundUp(size_t count, size_t group) { return (count + group - 1) / group; }

std::string Sized(const char* name, size_t size, const std::vector<size_t>& sizes) {
  return sizes.size() > 1 ? Cat(name, "/", size) : name;
}

std::vector<Job> TreeJobs(size_t files, const Sizes& sizes) {
  const auto name = [&](const char* job) { return Sized(job, files, sizes.files); };
  const std::string tree = Cat("tree-", files);
  const std::string make = Cat("FILES=", files, kMakeTree);
  const size_t entries = 1 + RoundUp(files, 400) + RoundUp(files, 20) + files;
  return {
      {.name = name("git-status"),
       .kind = Kind::kProgram,
       .folder = tree,
       .prepare = make + kCommitTree,
       .command = Shell("git --no-optional-locks status --short"),
       .output = " M tree/part1/module1/file0.c\n",
       .needs = {{"git", "git"}},
       .items = files},
      {.name = name("grep"),
       .kind = Kind::kProgram,
       .folder = tree,
       .prepare = make,
       .command = Shell("grep -r needle tree | wc -l"),
       .output = Cat(RoundUp(files, 100), "\n"),
       .items = files},
      {.name = name("untar-remove"),
       .kind = Kind::kProgram,
       .folder = Cat("archive-", files),
       .prepare = Cat("mkdir -p ../", tree, "; (cd ../", tree, ";", make,
                      "); tar -cf tree.tar -C ../", tree, " tree"),
       .command = Shell("tar -xf tree.tar; rm -rv tree | wc -l"),
       .output = Cat(entries, "\n"),
       .items = files},
      {name("start-up-tree"), Kind::kStartUp, tree, make, {"true"}},
  };
}

std::vector<Job> Programs() {
  return {
      {.name = "make",
       .kind = Kind::kProgram,
       .folder = "make",
       .prepare = kMakeSources,
       .command = Shell("make -s -j2; ./sum; rm sum *.o"),
       .output = "820\n",
       .needs = {{"make", "make"}, {"cc", "gcc"}}},
      {.name = "300-execs",
       .kind = Kind::kProgram,
       .folder = "empty",
       .command = Shell("n=0; while [ $n -lt 300 ]; do /bin/true; n=$((n + 1)); done; echo $n"),
       .output = "300\n"},
      {.name = "python-imports",
       .kind = Kind::kProgram,
       .folder = "empty",
       .command = {"/usr/bin/python3", "-c", kImports},
       .output = "[1]\n",
       .needs = {{"/usr/bin/python3", "python3"}}},
      {.name = "npm-ls",
       .kind = Kind::kProgram,
       .folder = "npm-ls",
       .prepare = Cat(kMakeProject, kNpm, "install"),
       .command = Shell(Cat(kNpm, "ls --all --parseable | wc -l")),
       .output = "21\n",
       .needs = {{"npm", "npm"}}},
      {.name = "npm-install",
       .kind = Kind::kProgram,
       .folder = "npm-install",
       .prepare = kMakeProject,
       .command = Shell(Cat(kNpm, "install >/dev/null; find node_modules -name '*.js' | wc -l; ",
                            "rm -r node_modules cache package-lock.json")),
       .output = "380\n",
       .needs = {{"npm", "npm"}}},
      {.name = "redis",
       .kind = Kind::kProgram,
       .folder = "redis",
       .prepare = kMakeServer,
       .command = Shell(kLoadServer),
       .output = "10000\n",
       .needs = {{"redis-check-rdb", "redis-tools"}, {"redis-benchmark", "redis-tools"}}},
  };
}

Job Call(const char* name, double seconds = 0.03) {
  return {name,
          Kind::kCall,
          "calls",
          Cat("[ -d a ] && exit", kMakeCalls),
          {"./picket-bench-calls", Cat("--benchmark_filter=^", name, "/"),
           Cat("--benchmark_min_time=", seconds), "--benchmark_format=json"}};
}

}  // namespace

std::vector<Job> Jobs(const Sizes& sizes) {
  std::vector<Job> jobs = {StartUp(), {"idle", Kind::kIdle, "empty", "", {"cat"}}};
  for (const size_t files : sizes.files) {
    for (Job& job : TreeJobs(files, sizes)) jobs.push_back(std::move(job));
  }
  for (Job& job : Programs()) jobs.push_back(std::move(job));
  for (const char* name :
       {"getpid",     "getuid",       "read",           "write",         "pipe",         "futex",
        "epoll",      "mmap",         "signal",         "stat",          "stat-missing", "fstat",
        "open-close", "open-missing", "create-unlink",  "readdir",       "thread",       "fork",
        "spawn",      "tcp-connect",  "tcp-round-trip", "tcp-throughput"}) {
    jobs.push_back(Call(name));
  }
  jobs.emplace_back(Call("gate-throughput")).with_host = kUpload;
  for (const size_t tasks : sizes.tasks) {
    Job& job = jobs.emplace_back(Call("tasks"));
    job.name = Sized("tasks", tasks, sizes.tasks);
    job.command.push_back(Cat(tasks));
    job.items = tasks;
  }
  return jobs;
}

std::vector<Job> VethJobs() {
  // Long enough for the windows to open, and for the scheduler to settle.
  constexpr double kSeconds = 0.5;
  std::vector<Job> jobs;
  jobs.emplace_back(Call("veth-upload", kSeconds)).with_host = kUpload;
  jobs.emplace_back(Call("veth-download", kSeconds)).with_host = kDownload;
  jobs.emplace_back(Call("veth-round-trip", kSeconds)).with_host = kRoundTrip;
  return jobs;
}

Job StartUp() { return {"start-up", Kind::kStartUp, "empty", "", {"true"}}; }

Job ContainerStart() {
  constexpr const char* kMakeBundle = R"sh(
    mkdir -p rootfs/bin
    cp /bin/busybox rootfs/bin/true
    "$PROGRAMS/picket-oci" spec
    sed -i 's/"terminal": true/"terminal": false/; s/\["sh"]/["true"]/' config.json
  )sh";
  return {.name = "container-start",
          .kind = Kind::kStartUp,
          .folder = "bundle",
          .prepare = kMakeBundle,
          .command = {Cat("picket-bench-", getpid())},
          .needs = {{"/bin/busybox", "busybox-static"}}};
}

}  // namespace picket::bench
