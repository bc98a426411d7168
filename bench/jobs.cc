#include "bench/jobs.h"

#include <unistd.h>

#include <vector>

#include "base/strings.h"

namespace picket::bench {
namespace {

// 8,000 files of 20 lines in 400 folders, one in a hundred with a needle. They are dated in the
// past because git reads again any file that is as new as its index.
constexpr std::string_view kMakeTree = R"sh(
  for a in $(seq 20); do mkdir -p $(seq -f "tree/part$a/module%g" 20); done
  awk 'BEGIN {
    for (n = 0; n < 8000; n++) {
      file = sprintf("tree/part%d/module%d/file%d.c", n / 400 + 1, n / 20 % 20 + 1, n)
      for (line = 0; line < 20; line++) print "int value_" n "_" line " = " n * line ";" >file
      if (n % 100 == 0) print "// needle" >file
      close(file)
    }
  }'
  find tree -exec touch -d 2020-01-02 {} +
)sh";

// A collection that git started by itself would run in the background of the timed rounds.
constexpr std::string_view kCommitTree = R"sh(
  git init -q
  git add .
  git -c gc.auto=0 -c user.name=Bench -c user.email=bench@example.com commit -q -m Start
  echo changed >>tree/part1/module1/file0.c
)sh";

constexpr std::string_view kMakeSources = R"sh(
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

Words Shell(const char* script) { return {"sh", "-ec", script}; }

Job Call(std::string_view name, bool calls_the_host = false) {
  return {name,
          Kind::kCall,
          R"(cp "$PROGRAMS/picket-bench-calls" .; mkdir -p a/b; touch a/b/file)",
          {"./picket-bench-calls", Cat("--benchmark_filter=^", name, "/"),
           "--benchmark_min_time=0.1", "--benchmark_format=json"},
          "",
          calls_the_host};
}

}  // namespace

std::span<const Job> Jobs() {
  static const std::string kMakeRepository = Cat(kMakeTree, kCommitTree);
  static const std::string kMakeArchive = Cat(kMakeTree, "tar -cf tree.tar tree; rm -r tree");
  static const std::vector<Job> kJobs = {
      {"python-imports", Kind::kProgram, "", {"/usr/bin/python3", "-c", kImports}, "[1]\n"},
      {"300-execs", Kind::kProgram, "",
       Shell("n=0; while [ $n -lt 300 ]; do /bin/true; n=$((n + 1)); done; echo $n"), "300\n"},
      {"git-status", Kind::kProgram, kMakeRepository, Shell("git status --short"),
       " M tree/part1/module1/file0.c\n"},
      {"grep", Kind::kProgram, kMakeTree, Shell("grep -r needle tree | wc -l"), "80\n"},
      {"untar-remove", Kind::kProgram, kMakeArchive, Shell("tar -xf tree.tar; rm -rv tree | wc -l"),
       "8421\n"},
      {"make", Kind::kProgram, kMakeSources, Shell("make -s -j2; ./sum; rm sum *.o"), "820\n"},
      {"start-up", Kind::kStartUp, "", {"true"}, ""},
      Call("getpid"),
      Call("stat"),
      Call("stat-missing"),
      Call("fstat"),
      Call("open-close"),
      Call("create-unlink"),
      Call("fork"),
      Call("spawn"),
      Call("tcp-connect"),
      Call("tcp-round-trip"),
      Call("tcp-throughput"),
      Call("gate-throughput", /*calls_the_host=*/true),
  };
  return kJobs;
}

Job ContainerStart() {
  constexpr std::string_view kMakeBundle = R"sh(
    mkdir -p rootfs/bin
    cp /bin/busybox rootfs/bin/true
    "$PROGRAMS/picket-oci" spec
    sed -i 's/"terminal": true/"terminal": false/; s/\["sh"]/["true"]/' config.json
  )sh";
  return {"container-start", Kind::kStartUp, kMakeBundle, {Cat("picket-bench-", getpid())}, ""};
}

}  // namespace picket::bench
