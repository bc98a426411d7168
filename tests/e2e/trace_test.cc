// --trace and --stats.

#include <set>
#include <sstream>

#include "tests/support/testbed.h"

namespace picket::test {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

Words Lines(const std::string& text) {
  std::istringstream stream(text);
  Words lines;
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

class TraceTest : public VariantTest {
 protected:
  Words TraceOf(const std::string& script) const {
    EXPECT_THAT(Execute(bed().Sandboxed(Shell(script), {"--trace", bed().outside().Path("trace")})),
                Succeeds());
    return Lines(bed().outside().Read("trace"));
  }
};
PICKET_INSTANTIATE(TraceTest, AllVariants());

TEST_P(TraceTest, DecodesArgumentsAndResults) {
  bed().workspace().Write("present", "");
  const Words trace = TraceOf("cat present absent || mkdir made");
  EXPECT_THAT(trace, Contains(ContainsRegex(R"(execve\("[^"]*/cat")")));
  EXPECT_THAT(trace, Contains(ContainsRegex(R"(openat\(AT_FDCWD, "present", O_RDONLY.*\) += 3$)")));
  EXPECT_THAT(trace, Contains(ContainsRegex(R"(openat\(AT_FDCWD, "absent", .*\) += -1 ENOENT)")));
  EXPECT_THAT(trace, Contains(ContainsRegex(R"(mkdir\("made", 0777\) += 0$)")));
}

TEST_P(TraceTest, TellsProcessesApart) {
  std::set<std::string> callers;
  for (const std::string& line : TraceOf("mkdir one two; mkdir three; true")) {
    const size_t call = line.find("mkdir(");
    if (call != std::string::npos) callers.insert(line.substr(0, call));
  }
  EXPECT_THAT(callers, AllOf(testing::SizeIs(2), testing::Each(ContainsRegex("[0-9]+"))));
}

TEST_P(TraceTest, ShowsDirectCallsOnlyWhenAllAreTrapped) {
  const auto has_write = Contains(HasSubstr(" write(1, "));
  EXPECT_EQ(testing::Value(TraceOf("echo hello"), has_write), GetParam().trap_all);
}

TEST_P(TraceTest, EscapesWhatCouldForgeALineOrDriveATerminal) {
  const Words trace = TraceOf(R"sh(mkdir "$(printf 'first\nsecond\033[2J')")sh");
  EXPECT_THAT(trace, Contains(HasSubstr(R"(mkdir("first\nsecond\)")));
  EXPECT_THAT(trace, Not(Contains(HasSubstr("\033"))));
}

TEST_P(TraceTest, StatsCountCallsOnStandardError) {
  const Words thirteen_folders = Shell("mkdir $(seq 13); echo done");
  const Outcome counted = Execute(bed().Sandboxed(thirteen_folders, {"--stats"}));
  EXPECT_THAT(counted, Prints("done\n"));
  EXPECT_THAT(Lines(counted.errors),
              Contains(AllOf(ContainsRegex("(^| )mkdir( |$)"), ContainsRegex("(^| )13( |$)"))));
  EXPECT_THAT(Execute(bed().Sandboxed(thirteen_folders)).errors, Not(HasSubstr("mkdir")));
}

}  // namespace
}  // namespace picket::test
