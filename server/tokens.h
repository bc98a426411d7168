// Random names, hashes and signatures.
#pragma once

#include <string>
#include <string_view>

namespace picket::server {

// Of small letters and digits, so that it fits in a host's name. Each has five bits.
std::string RandomWord(size_t length);

std::string Sha256(std::string_view bytes);
// In hexadecimal.
std::string Sign(std::string_view secret, std::string_view text);
// Takes the same time wherever they differ.
bool AreSame(std::string_view one, std::string_view other);

}  // namespace picket::server
