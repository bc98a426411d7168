// Where the caller's state lives.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "sandbox/environment.h"

namespace picket::sandbox {

// Finds the state directory, makes it if it is missing, and returns its path without symlinks.
//
// It is $PICKET_STATE_DIR, else $XDG_STATE_HOME/picket, else $HOME/.local/state/picket. The last
// two are passed over if they would lie in a folder that is another user's or cannot be written,
// as when the variables were inherited across a change of user. Then it is `shared`/picket-UID,
// which must pass CheckPrivate because the caller did not choose it.
absl::StatusOr<std::string> PrepareStateDirectory(const Environment& environment,
                                                  const std::string& shared = "/var/tmp");

// Whether `path` is a directory of ours that nobody else can write to. Whoever can write to a
// sandbox chooses what `picket apply` writes, and where.
absl::Status CheckPrivate(const std::string& path);

}  // namespace picket::sandbox
