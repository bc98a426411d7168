// Decides what the fast lane may know of the view, and withdraws it before the view changes.
//
// It learns from the look-ups that reach the sentry. It publishes nothing that policy hides, and no
// refusal, so each of those is still trapped and recorded. The lane knows no credentials: while all
// its processes have the same, it holds what they may see, and from then on what anyone may.
//
// A directory's names outlive their lease if its times on the host have not moved. That takes one
// statx, made before any look-up that relies on it.
#pragma once

#include <optional>

#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "fs/view.h"
#include "fs/walk.h"
#include "sentry/lane/board.h"
#include "sentry/open_files.h"

namespace picket::sentry {

class Publisher final : public fs::Onlooker {
 public:
  Publisher(Board& board, fs::View& view, const OpenFiles& files);

  void Admit(const fs::Credentials& credentials);
  // Nothing that was seen on the host before now counts: for the next process, or for all.
  wire::lane::Nanoseconds StartAfresh();
  void ExpireAll();

  void OnEnter(const fs::NodePtr& directory) override { Enter(directory); }
  Result<fs::NodePtr> Child(const fs::NodePtr& directory, std::string_view name) override;
  // The guest asked about the node that its walk has just reached, and was `granted` this access.
  void OnExamined(const fs::NodePtr& node, int granted = 0);
  // The guest has a descriptor of it.
  void OnHeld(const OpenFile& file);
  void OnChanging(fs::Node& node);

 private:
  // What we keep for a slot of Memory::directories.
  struct Held {
    fs::NodePtr node;  // Null once it is withdrawn, or a removed one would stay open on the host.
    uint64_t serial = 0;
    fs::FileKey key;
    fs::Stamp stamp;
    bool settled = false;  // Any later change will show in the stamp.
    size_t entries = 0;    // When it was last listed.
    size_t misses = 0;     // Files that were asked about since its lease began.
  };

  wire::lane::Nanoseconds Now() const;
  bool Permits(fs::Node& directory, int access) const;
  // Null if the directory cannot be published.
  const wire::lane::Directory* Enter(const fs::NodePtr& directory);
  const wire::lane::Directory* Renew(const fs::NodePtr& directory);
  void Drop(uint64_t serial);
  void Erase();
  wire::lane::Ticket PostStatus(fs::Node& node);
  // Returns its index, or 0. A null `node` is missing.
  uint32_t PostName(uint64_t edition, std::string_view name, fs::Node* node);
  void PostFile(uint32_t name, fs::Node& file, int granted);
  void ReadAheadIfDue(const fs::NodePtr& directory);
  bool IgnoresCase(const fs::NodePtr& directory, const std::vector<DirectoryEntry>& entries);

  Board& board_;
  fs::View& view_;
  const OpenFiles& files_;
  std::optional<fs::Credentials> credentials_;  // The first that were admitted.
  bool several_users_ = false;
  wire::lane::Nanoseconds fresh_since_ = 0;
  uint64_t last_edition_ = 0;
  absl::node_hash_map<size_t, Held> held_;              // By slot.
  absl::flat_hash_map<fs::FileKey, uint64_t> serials_;  // Of those.

  // What Child found last, if it published that.
  const fs::Node* last_child_ = nullptr;
  uint32_t last_name_ = 0;
  // How many directories were read ahead in quick succession, and when the last.
  unsigned streak_ = 0;
  wire::lane::Nanoseconds read_ahead_at_ = 0;
};

}  // namespace picket::sentry
