// A fuzz target takes any bytes, and must neither crash nor break a Require. scripts/fuzz runs it
// under libFuzzer and the sanitizers, and the unit tests try it briefly.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/plain_bytes.h"

namespace picket::fuzz {

using Seeds = std::vector<std::string>;

// Defining one at namespace scope lists it.
struct Target {
  Target(const char* name, void (*runner)(std::string_view), Seeds (*seeder)())
      : run(runner), seeds(seeder) {
    All()[name] = this;
  }
  static std::map<std::string, const Target*>& All() {
    static std::map<std::string, const Target*> all;
    return all;
  }

  void (*run)(std::string_view input);
  Seeds (*seeds)();  // Inputs that get far.
};

inline void Require(bool holds, const char* what) {
  if (holds) return;
  fprintf(stderr, "broken: %s\n", what);
  abort();
}

// Reads an input as a series of values. Past its end they are zero, or empty.
class Input {
 public:
  explicit Input(std::string_view bytes) : rest_(bytes) {}

  bool empty() const { return rest_.empty(); }
  std::string_view Bytes(size_t size) {
    const std::string_view bytes = rest_.substr(0, size);
    rest_.remove_prefix(bytes.size());
    return bytes;
  }
  template <typename T>
  T Take() {
    return Decode<T>(Bytes(sizeof(T)));
  }
  // What Piece has made.
  std::string_view TakePiece() { return Bytes(Take<uint16_t>()); }

 private:
  std::string_view rest_;
};

inline std::string Piece(std::string_view bytes) {
  return Encode(static_cast<uint16_t>(bytes.size())).append(bytes);
}

}  // namespace picket::fuzz
