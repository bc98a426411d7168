// The grammar in each shell's terms. Each text follows that shell's fixed part, completion.*, whose
// functions it uses.
#pragma once

#include <string>

#include "cli/outline.h"

namespace picket::manuals {

std::string BashGrammar(const cli::Outline& picket);
std::string ZshGrammar(const cli::Outline& picket);
std::string FishGrammar(const cli::Outline& picket);

}  // namespace picket::manuals
