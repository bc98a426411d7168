// What a review bundle tells the reviewer, before it is put into a page or a summary.
//
// Every text here is masked already, and still hostile: whoever shows it must escape it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace picket::sandbox {

// One entry of a list: what it is about, which is the guest's text, and a remark, which may be too.
struct Item {
  std::string subject;
  std::string remark;
  size_t count = 1;
  bool bad = false;
};

// The first entries of a list that the guest can make as long as it likes.
class ItemList {
 public:
  static constexpr size_t kMaxItems = 500;

  // An item that is there already is counted.
  void Add(Item item);
  void LeaveOut(size_t count) { left_out_ += count; }

  const std::vector<Item>& items() const { return items_; }
  size_t left_out() const { return left_out_; }
  size_t size() const { return items_.size() + left_out_; }

 private:
  std::vector<Item> items_;
  size_t left_out_ = 0;
};

struct FileDiff {
  std::string path;
  std::string status;  // "added", "deleted" or "modified".
  std::string note;    // On its type or mode, or why `hunks` is not the whole.
  bool for_review = false;
  bool has_secret = false;
  bool installed = false;  // See IsInstalledFile.
  size_t added = 0;
  size_t removed = 0;
  std::string hunks;
};

struct Dossier {
  std::string sandbox;
  std::string task;
  std::string command;
  std::string options;  // Those that add to the policy.
  std::string mode;
  std::string ending;
  int exit_status = 0;
  std::string base_commit;   // Empty if there is none.
  std::string patch_source;  // A sentence of ours.
  std::vector<FileDiff> files;

  // For the reviewer's attention.
  ItemList secrets;
  ItemList review_paths;
  ItemList denials;
  ItemList dependencies;
  ItemList install_scripts;
  ItemList omissions;  // What the patch or the artifacts lack.

  ItemList approvals;
  ItemList installs;
  ItemList hosts;
  ItemList commands;
  ItemList artifacts;
  size_t files_read = 0;
  size_t files_written = 0;
  std::string output;  // Its end.
  bool output_cut = false;

  size_t log_lines = 0;
  std::string log_hash;
};

struct Heading {
  const char* title;
  const ItemList* list;
};

// The lists that ask for attention, the gravest first, and the others.
std::vector<Heading> FlagsOf(const Dossier& dossier);
std::vector<Heading> RecordsOf(const Dossier& dossier);

// "3 files changed, +10 -2".
std::string DescribeChanges(const Dossier& dossier);

std::string RenderPage(const Dossier& dossier);     // page.cc
std::string RenderSummary(const Dossier& dossier);  // summary.cc

}  // namespace picket::sandbox
