#include "fs/layer_codec.h"

#include <google/protobuf/arena.h>

#include <array>
#include <cstddef>

#include "wire/layer.pb.h"

namespace picket::fs {
namespace {

namespace stored = wire::layer;

// A message whose parts lie on the stack, unless it is unusually large.
class ScratchEdit {
 public:
  stored::Edit* operator->() { return edit_; }

 private:
  alignas(std::max_align_t) std::array<char, 4096> block_;
  google::protobuf::Arena arena_{block_.data(), block_.size()};
  stored::Edit* edit_ = google::protobuf::Arena::CreateMessage<stored::Edit>(&arena_);
};

void Store(const Time& time, stored::Time* out) {
  out->set_seconds(time.seconds);
  out->set_nanoseconds(time.nanoseconds);
}

Time Load(const stored::Time& time) { return {time.seconds(), time.nanoseconds()}; }

void Store(const FileId& id, stored::FileId* out) {
  out->set_device(id.device);
  out->set_inode(id.inode);
  Store(id.birth, out->mutable_birth());
}

FileId Load(const stored::FileId& id) { return {id.device(), id.inode(), Load(id.birth())}; }

void Store(const Stamp& stamp, stored::Stamp* out) {
  Store(stamp.id, out->mutable_id());
  out->set_mode(stamp.mode);
  out->set_size(stamp.size);
  Store(stamp.modified, out->mutable_modified());
  Store(stamp.changed, out->mutable_changed());
}

Stamp Load(const stored::Stamp& stamp) {
  return {Load(stamp.id()), stamp.mode(), stamp.size(), Load(stamp.modified()),
          Load(stamp.changed())};
}

void Store(const InodeRecord& record, stored::Inode* out) {
  out->set_id(record.id);
  out->set_mode(record.mode);
  out->set_uid(record.uid);
  out->set_gid(record.gid);
  Store(record.accessed, out->mutable_accessed());
  Store(record.modified, out->mutable_modified());
  Store(record.changed, out->mutable_changed());
  Store(record.born, out->mutable_born());
  if (!record.target.empty()) out->set_target(record.target);
  for (const auto& [name, value] : record.xattrs) {
    stored::Xattr* xattr = out->add_xattrs();
    xattr->set_name(name);
    xattr->set_value(value);
  }
  if (record.origin) {
    out->mutable_origin()->set_path(record.origin->path);
    Store(record.origin->stamp, out->mutable_origin()->mutable_stamp());
  }
  out->set_written(record.written);
  out->set_subdirectories(record.subdirectories);
}

InodeRecord Load(const stored::Inode& inode) {
  InodeRecord record{.id = inode.id(),
                     .mode = inode.mode(),
                     .uid = inode.uid(),
                     .gid = inode.gid(),
                     .accessed = Load(inode.accessed()),
                     .modified = Load(inode.modified()),
                     .changed = Load(inode.changed()),
                     .born = Load(inode.born()),
                     .target = inode.target(),
                     .written = inode.written(),
                     .subdirectories = inode.subdirectories()};
  for (const stored::Xattr& xattr : inode.xattrs()) record.xattrs[xattr.name()] = xattr.value();
  if (inode.has_origin()) record.origin = {inode.origin().path(), Load(inode.origin().stamp())};
  return record;
}

void Store(const LayerEdit::SetEntry& entry, stored::Entry* out) {
  out->set_directory(entry.directory);
  out->set_name(entry.name);
  if (entry.inode) out->set_inode(*entry.inode);
  out->set_subdirectories(entry.subdirectories);
  if (entry.touch) Store(*entry.touch, out->mutable_touch());
}

LayerEdit::SetEntry Load(const stored::Entry& entry) {
  return {entry.directory(), entry.name(),
          entry.has_inode() ? std::optional(entry.inode()) : std::nullopt, entry.subdirectories(),
          entry.has_touch() ? std::optional(Load(entry.touch())) : std::nullopt};
}

void Store(const LayerEdit::SetBase& base, stored::Base* out) {
  out->set_path(base.path);
  if (base.stamp) Store(*base.stamp, out->mutable_stamp());
}

LayerEdit::SetBase Load(const stored::Base& base) {
  return {base.path(), base.has_stamp() ? std::optional(Load(base.stamp())) : std::nullopt};
}

void Store(const std::pair<FileId, JoinedFile>& join, stored::Join* out) {
  Store(join.first, out->mutable_id());
  out->set_lower_names(join.second.lower_names);
  out->set_inode(join.second.inode);
}

std::pair<FileId, JoinedFile> Load(const stored::Join& join) {
  return {Load(join.id()), {join.lower_names(), join.inode()}};
}

}  // namespace

std::string EncodeEdit(const LayerEdit& edit) {
  ScratchEdit out;
  for (const auto& put : edit.puts) Store(put.record, out->add_puts());
  for (const auto& entry : edit.entries) Store(entry, out->add_entries());
  for (const auto& base : edit.bases) Store(base, out->add_bases());
  for (const auto& join : edit.joins) Store(join, out->add_joins());
  for (const auto& id : edit.forgotten_joins) Store(id, out->add_forgotten_joins());
  return out->SerializeAsString();
}

std::optional<LayerEdit> DecodeEdit(std::string_view bytes) {
  ScratchEdit in;
  if (!in->ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) return std::nullopt;
  LayerEdit edit;
  for (const auto& put : in->puts()) {
    // An empty message is two bytes here and hundreds in memory.
    if (put.id() == 0 || put.mode() == 0) return std::nullopt;
    edit.puts.push_back({Load(put)});
  }
  for (const auto& entry : in->entries()) edit.entries.push_back(Load(entry));
  for (const auto& base : in->bases()) edit.bases.push_back(Load(base));
  for (const auto& join : in->joins()) edit.joins.push_back(Load(join));
  for (const auto& id : in->forgotten_joins()) edit.forgotten_joins.push_back(Load(id));
  return edit;
}

}  // namespace picket::fs
