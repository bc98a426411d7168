#include "sandbox/review/dossier.h"

#include <algorithm>

#include "base/strings.h"

namespace picket::sandbox {
namespace {

constexpr size_t kMaxText = 1000;

void Shorten(std::string& text) {
  if (text.size() > kMaxText) text.replace(kMaxText, std::string::npos, "...");
}

}  // namespace

void ItemList::Add(Item item) {
  Shorten(item.subject);
  Shorten(item.remark);
  const auto same = std::ranges::find_if(items_, [&](const Item& known) {
    return known.subject == item.subject && known.remark == item.remark;
  });
  if (same != items_.end()) {
    ++same->count;
  } else if (items_.size() < kMaxItems) {
    items_.push_back(std::move(item));
  } else {
    ++left_out_;
  }
}

std::vector<Heading> FlagsOf(const Dossier& dossier) {
  return {{"Secrets in the diff", &dossier.secrets},
          {"Paths to review", &dossier.review_paths},
          {"Denials", &dossier.denials},
          {"New dependencies", &dossier.dependencies},
          {"Install scripts that ran", &dossier.install_scripts},
          {"Left out", &dossier.omissions}};
}

std::vector<Heading> RecordsOf(const Dossier& dossier) {
  return {{"Approvals", &dossier.approvals},
          {"Package installs", &dossier.installs},
          {"Hosts reached", &dossier.hosts},
          {"Artifacts", &dossier.artifacts}};
}

std::string DescribeChanges(const Dossier& dossier) {
  size_t own = 0;
  size_t added = 0;
  size_t removed = 0;
  for (const FileDiff& file : dossier.files) {
    if (file.installed) continue;
    ++own;
    added += file.added;
    removed += file.removed;
  }
  const size_t installed = dossier.files.size() - own;
  return Cat(own, own == 1 ? " file" : " files", " changed, +", added, " -", removed,
             installed == 0 ? "" : Cat(", and ", installed, " in installed packages"));
}

}  // namespace picket::sandbox
