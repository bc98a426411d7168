// Strings as execve takes them.
#pragma once

#include <string>
#include <vector>

namespace picket {

// Points into `strings`, and ends with a null.
std::vector<char*> CStrings(const auto& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& string : strings) pointers.push_back(const_cast<char*>(string.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace picket
