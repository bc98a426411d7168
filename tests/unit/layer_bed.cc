#include "tests/unit/layer_bed.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "base/strings.h"
#include "fs/changes/patch.h"

namespace picket::test {
namespace {

namespace changes = fs::changes;
using changes::HostFile;
using changes::JoinPath;
using fs::Layer;
using fs::LayerEdit;
using Inode = std::shared_ptr<fs::LayerInode>;

void MustSucceed(long result, const std::string& what) { Must(Succeeded(result), what); }

// One operation of the guest on the layer.
class Editor {
 public:
  explicit Editor(const LayerBed& bed) : workspace_(bed.Open(Layer::Access::kWrite)) {}

  // Copies up the file and its ancestors. Null if there is no such file.
  Inode CopyUp(std::string_view path) {
    if (path.empty()) {
      if (layer().Find(fs::kRootInode) == nullptr) Put(CopyOf(fs::kRootInode, ""));
      return layer().Find(fs::kRootInode);
    }
    const Place place = Locate(path);
    if (place.parent->entries.contains(place.name)) {
      return layer().Find(place.parent->entries.at(place.name));
    }
    if (!place.lower) return nullptr;
    LayerEdit edit;
    const fs::JoinedFile* joined = layer().FindJoined(place.lower->stamp.id);
    fs::InodeId id = joined != nullptr ? joined->inode : fs::kWhiteout;
    if (id == fs::kWhiteout) {
      id = layer().NewInodeId();
      edit.puts.push_back({CopyOf(id, place.lower_path)});
    }
    if (!S_ISDIR(place.lower->stamp.mode)) Displace(place, id, edit);
    edit.entries.push_back({place.parent->id, place.name, id});
    Commit(edit);
    return layer().Find(id);
  }

  void Create(const std::string& path, mode_t mode, const std::string& target = "") {
    const Place place = Locate(path);
    const fs::InodeId id = layer().NewInodeId();
    if (S_ISREG(mode)) WriteData(id, "");
    Commit({.puts = {{{.id = id, .mode = mode, .target = target}}},
            .entries = {{place.parent->id, place.name, id}}});
  }

  // Points a name at an inode, or at nothing.
  void Point(const std::string& path, fs::InodeId id, LayerEdit& edit) {
    const Place place = Locate(path);
    const auto entry = place.parent->entries.find(place.name);
    if (entry == place.parent->entries.end()) {
      if (place.lower) Displace(place, std::nullopt, edit);
    } else if (const Inode old = layer().Find(entry->second);
               old != nullptr && place.lower && old->origin &&
               old->origin->path == place.lower_path) {
      AddBase(place.lower_path, old->origin->stamp, edit);
    }
    edit.entries.push_back({place.parent->id, place.name, id});
  }

  void WriteData(fs::InodeId id, const std::string& content) {
    const int flags = O_WRONLY | O_CREAT | O_TRUNC;
    const OwnedFd file = Must(OpenAt(layer().data_directory(), Cat(id), flags, 0600), "data");
    Must(WriteAll(file.get(), content), "data");
  }

  void Put(const fs::InodeRecord& record) { Commit({.puts = {{record}}}); }
  void Commit(const LayerEdit& edit) { Must(layer().Commit(edit), "commit"); }

 private:
  struct Place {
    Inode parent;
    std::string name;
    std::string lower_path;
    std::optional<HostFile> lower;
  };

  Layer& layer() const { return *workspace_.layer; }

  Place Locate(std::string_view path) {
    Place place{CopyUp(changes::ParentOf(path)), std::string(changes::NameOf(path))};
    if (!place.parent->origin) return place;
    place.lower_path = JoinPath(place.parent->origin->path, place.name);
    place.lower = Must(workspace_.host.Stat(place.lower_path));
    return place;
  }

  void AddBase(const std::string& path, const fs::Stamp& stamp, LayerEdit& edit) const {
    if (layer().FindBase(path) == nullptr) edit.bases.push_back({path, stamp});
  }

  void Displace(const Place& place, std::optional<fs::InodeId> copy, LayerEdit& edit) const {
    const fs::Stamp& stamp = place.lower->stamp;
    AddBase(place.lower_path, stamp, edit);
    if (S_ISDIR(stamp.mode) || place.lower->links < 2) return;
    const fs::JoinedFile* joined = layer().FindJoined(stamp.id);
    const fs::JoinedFile old = joined != nullptr ? *joined : fs::JoinedFile{place.lower->links};
    edit.joins.push_back({stamp.id, {old.lower_names - 1, copy.value_or(old.inode)}});
  }

  fs::InodeRecord CopyOf(fs::InodeId id, const std::string& path) {
    const fs::Stamp stamp = Must(workspace_.host.Stat(path)).value().stamp;
    fs::InodeRecord record{.id = id, .mode = stamp.mode, .origin = fs::Origin{path, stamp}};
    if (!changes::HasContent(stamp.mode)) return record;
    const OwnedFd lower = Must(workspace_.host.OpenContent(path, stamp.mode));
    const std::string content = Must(ReadAll(lower.get(), SIZE_MAX), path);
    if (S_ISLNK(stamp.mode)) {
      record.target = content;
    } else {
      WriteData(id, content);
    }
    return record;
  }

  changes::Workspace workspace_;
};

}  // namespace

OwnedFd OpenFolder(const std::string& path) {
  return Must(OpenAt(AT_FDCWD, path, O_PATH | O_DIRECTORY), path);
}

Listing ListTree(const std::string& folder) {
  Listing listing;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    const std::string path = entry.path();
    struct stat info {};
    MustSucceed(lstat(path.c_str(), &info), path);
    std::string& text = listing[path.substr(folder.size() + 1)];
    for (int shift = 15; shift >= 0; shift -= 3) text += Cat((info.st_mode >> shift) & 7);
    if (S_ISREG(info.st_mode)) text += " " + ReadFile(path);
    if (S_ISLNK(info.st_mode)) text += " " + Must(ReadLinkAt(AT_FDCWD, path), path);
  }
  return listing;
}

LayerBed::LayerBed(const Fill& fill) {
  fill(host_);
  fill(mirror_);
}

void LayerBed::Write(const std::string& path, const std::string& content) {
  const int flags = O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW;
  const bool existed = mirror_.Exists(path);
  const OwnedFd file = Must(OpenAt(AT_FDCWD, mirror_.Path(path), flags, 0644), path);
  if (!existed) MustSucceed(fchmod(file.get(), 0644), path);
  Must(WriteAll(file.get(), content), path);

  Editor editor(*this);
  if (!existed) editor.Create(path, S_IFREG | 0644);
  fs::InodeRecord record = *editor.CopyUp(path);
  record.written = true;
  editor.Put(record);
  editor.WriteData(record.id, content);
}

void LayerBed::Make(const std::string& path, mode_t mode) {
  const std::string native = mirror_.Path(path);
  MustSucceed(S_ISDIR(mode) ? mkdir(native.c_str(), 0) : mknod(native.c_str(), mode, 0), path);
  MustSucceed(chmod(native.c_str(), mode & ALLPERMS), path);
  Editor(*this).Create(path, mode);
}

void LayerBed::Symlink(const std::string& path, const std::string& target) {
  MustSucceed(symlink(target.c_str(), mirror_.Path(path).c_str()), path);
  Editor(*this).Create(path, S_IFLNK | 0777, target);
}

void LayerBed::Chmod(const std::string& path, mode_t mode) {
  MustSucceed(chmod(mirror_.Path(path).c_str(), mode), path);
  Editor editor(*this);
  fs::InodeRecord record = *editor.CopyUp(path);
  record.mode = (record.mode & S_IFMT) | mode;
  editor.Put(record);
}

void LayerBed::Lock(const std::string& path) { Editor(*this).CopyUp(path); }

void LayerBed::Link(const std::string& from, const std::string& to) {
  MustSucceed(link(mirror_.Path(from).c_str(), mirror_.Path(to).c_str()), to);
  Editor editor(*this);
  LayerEdit edit;
  editor.Point(to, editor.CopyUp(from)->id, edit);
  editor.Commit(edit);
}

void LayerBed::Rename(const std::string& from, const std::string& to) {
  MustSucceed(rename(mirror_.Path(from).c_str(), mirror_.Path(to).c_str()), to);
  if (mirror_.Exists(from)) return;  // Both were one file.
  Editor editor(*this);
  const fs::InodeId id = editor.CopyUp(from)->id;
  LayerEdit edit;
  editor.Point(from, fs::kWhiteout, edit);
  editor.Point(to, id, edit);
  editor.Commit(edit);
}

void LayerBed::Remove(const std::string& path) {
  if (std::filesystem::is_directory(std::filesystem::symlink_status(mirror_.Path(path)))) {
    for (const auto& entry : Must(ListDirectory(OpenFolder(mirror_.Path(path)).get()), path)) {
      Remove(JoinPath(path, entry.name));
    }
  }
  MustSucceed(remove(mirror_.Path(path).c_str()), path);
  Editor editor(*this);
  LayerEdit edit;
  editor.Point(path, fs::kWhiteout, edit);
  editor.Commit(edit);
}

changes::Workspace LayerBed::Open(Layer::Access access) const {
  return Must(changes::Workspace::Open(OpenFolder(layer_path_), access, host_.path()));
}

std::vector<std::string> LayerBed::Changes() const {
  std::vector<std::string> lines;
  for (const changes::Change& change : Must(Compare(Open())).changes) {
    const char* kept = change.after ? "M " : "D ";
    lines.push_back(Cat(change.before ? kept : "A ", change.path,
                        change.conflict == changes::Conflict::kNone ? "" : " !"));
  }
  return lines;
}

std::string LayerBed::Patch() const {
  const changes::Workspace workspace = Open();
  std::string patch;
  for (const changes::Change& change : Must(Compare(workspace)).changes) {
    const absl::Status status = WritePatch(workspace, change, [&](std::string_view text) {
      patch += text;
      return absl::OkStatus();
    });
    if (!status.ok()) throw std::runtime_error(status.ToString());
  }
  return patch;
}

changes::ApplyOutcome LayerBed::Apply(const changes::ApplyRequest& request) const {
  changes::Workspace workspace = Open(Layer::Access::kWrite);
  return Must(changes::Apply(workspace, request));
}

bool LayerBed::LayerIsEmpty() const {
  const std::unique_ptr<Layer> layer = Open(Layer::Access::kWrite).layer;
  const Inode root = layer->Find(fs::kRootInode);
  return (root == nullptr || (root->entries.empty() && root->subdirectories == 0)) &&
         layer->bases().empty() && layer->joined_files().empty() &&
         Must(ListDirectory(layer->data_directory()), "data").empty();
}

}  // namespace picket::test
