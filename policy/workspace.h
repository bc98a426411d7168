// The policy's `workspace` section, as it was written. paths.h judges by it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

namespace picket::policy {

struct Value;

// From the strictest on.
enum class Mode : uint8_t { kReadOnly, kEphemeral, kReview, kWorkspaceWrite };

std::string_view NameOf(Mode mode);

struct PathRule {
  // The numbers are those of wire::PathRules::Rule::Kind.
  enum class Kind : uint8_t {
    kHidden,
    kReadOnly,
    kProtected,  // Read-only, since the host would run or trust it. Never from a policy's file.
    kWritable,
    kWritableUnderCeiling,
    kReview,
  };

  Kind kind = Kind::kHidden;
  std::string pattern;
  std::string text;  // As written, with its key and its FILE:LINE.
};

struct Workspace {
  bool stated = false;
  std::optional<Mode> mode;
  std::string repo_ref;
  // `writable_paths` begins with a rule for ".git", whose text stands for the whole list.
  std::vector<PathRule> rules;
};

absl::Status ReadWorkspace(const Value& section, Workspace& workspace);

}  // namespace picket::policy
