// Layer edits to and from the bytes of a journal record (wire/layer.proto).
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "fs/layer.h"

namespace picket::fs {

std::string EncodeEdit(const LayerEdit& edit);
// Checks only the encoding, not that the edit makes sense.
std::optional<LayerEdit> DecodeEdit(std::string_view bytes);

}  // namespace picket::fs
