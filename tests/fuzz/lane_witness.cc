#include "tests/fuzz/lane_witness.h"

#include "base/strings.h"
#include "platform/loader/lane_reader.h"
#include "tests/support/must.h"

namespace picket::fuzz {
namespace {

constexpr size_t kRecentPaths = 4;

// A board is never unmapped, so there is one for all.
sentry::Board& BlankBoard(const fs::Host& host) {
  static sentry::Board board = test::Must(sentry::Board::Create(host));
  board.Erase();
  return board;
}

// No lease ever ends. The host changes nothing here, so what is not withdrawn must be true.
int StoppedClock(clockid_t /*clock*/, timespec* now) {
  *now = {};
  return 0;
}

std::string DescribeStatus(const struct stat& file) {
  return Cat("inode ", file.st_ino, ", mode ", absl::Hex(file.st_mode), ", ", file.st_nlink,
             " links", S_ISDIR(file.st_mode) ? "" : Cat(", ", file.st_size, " bytes"));
}

}  // namespace

LaneWitness::LaneWitness(LayerView& shown)
    : shown_(shown),
      board_(BlankBoard(shown.view().host())),
      publisher_(board_, shown.view(), files_) {
  publisher_.Admit(shown.Call().credentials);
  shown.view().on_changing = std::bind_front(&sentry::Publisher::OnChanging, &publisher_);
}

LaneWitness::~LaneWitness() { shown_.view().on_changing = nullptr; }

std::string LaneWitness::AskLane(const std::string& path, bool follow) {
  const wire::lane::Context context{};
  const platform::loader::LaneReader reader({&board_.memory(), &context, StoppedClock});
  const auto found = reader.Resolve(board_.memory().root, path, follow);
  if (found.error == platform::loader::kNoAnswer) return "";
  if (found.error != 0) return Cat("errno ", -found.error);
  const wire::lane::Status* status = reader.StatusOf(found.known->ticket);
  return status != nullptr ? DescribeStatus(status->file) : "";
}

std::string LaneWitness::AskView(const std::string& path, bool follow) {
  fs::Caller caller = shown_.Call();
  caller.onlooker = &publisher_;
  const Result<fs::NodePtr> node = fs::Walk(caller).Resolve(caller.root(), path, follow);
  if (!node.ok()) return Cat("errno ", static_cast<int>(node.error()));
  publisher_.OnExamined(*node);
  return DescribeStatus(test::Must(sentry::StatusOf(**node)).file);
}

std::string LaneWitness::Check(const std::string& path, size_t& answers) {
  if (recent_.size() == kRecentPaths) recent_.erase(recent_.begin());
  recent_.push_back(path);
  for (const std::string& asked : recent_) {
    for (const bool follow : {false, true}) {
      const std::string answer = AskLane(asked, follow);
      const std::string right = AskView(asked, follow);
      if (answer.empty()) continue;
      ++answers;
      if (answer != right) return Cat(asked, ": ", answer, ", where the view has ", right);
    }
  }
  return "";
}

}  // namespace picket::fuzz
