// The checks that come before a change, shared by the operations.
#pragma once

#include <string>
#include <string_view>

#include "fs/node.h"
#include "fs/path_rules.h"
#include "fs/walk.h"

namespace picket::fs {

// EROFS on a read-only mount.
Result<> CheckMountWritable(const Node& node);

// The same, and EACCES if policy protects the file's content and attributes. `operation` is as
// for CheckRulesOnFile.
Result<> CheckChangeable(Node& node, std::string_view operation);

// For a regular file that may be written: ETXTBSY if it is running. Also drops the set-id bits that
// Linux drops at the first write, which the sentry does not see.
Result<> BeginWriting(const Caller& caller, Node& file);

// The set-id bits of `mode` that a write or a new owner takes away.
mode_t FragileBits(mode_t mode);

EntryChange MoveOf(const Node& node);

// Whether the caller may add or remove `name` in `directory`, by permissions and by policy.
Result<> CheckEntryChangeable(const Caller& caller, Node& directory, const std::string& name,
                              EntryChange change, EntryAct act);

// Gives a new file its owner, and the permissions and set-group-id bit that it may have.
Result<NewFile> WithOwner(const Caller& caller, Node& directory, NewFile file);

}  // namespace picket::fs
