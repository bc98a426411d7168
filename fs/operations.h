// Changes to the view's names and attributes, with Linux's checks in Linux's order.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "fs/node.h"
#include "fs/walk.h"

namespace picket::fs {

// Names, in names.cc. MakeFile takes any type.
Result<> MakeFile(const Caller& caller, const Parent& parent, const NewFile& file);
Result<> Link(const Caller& caller, Node& file, const Parent& parent);
Result<> Unlink(const Caller& caller, const Parent& parent);
Result<> RemoveDirectory(const Caller& caller, const Parent& parent);
Result<> Rename(const Caller& caller, const Parent& from, const Parent& to, unsigned flags);

// Attributes, in metadata.cc.
Result<> Access(const Caller& caller, Node& node, int access);
Result<> ChangeMode(const Caller& caller, Node& node, mode_t mode);
Result<> ChangeOwner(const Caller& caller, Node& node, std::optional<uid_t> uid,
                     std::optional<gid_t> gid);
Result<> ChangeTimes(const Caller& caller, Node& node, timespec accessed, timespec modified);
Result<> Truncate(const Caller& caller, const NodePtr& node, int64_t size);

Result<std::string> GetXattr(const Caller& caller, Node& node, const std::string& name);
// No value means removal. `flags` are XATTR_CREATE and XATTR_REPLACE.
Result<> SetXattr(const Caller& caller, Node& node, const std::string& name,
                  const std::optional<std::string>& value, int flags);

}  // namespace picket::fs
