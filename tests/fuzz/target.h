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

// One parser, or a few that belong together.
struct Part {
  void (*run)(std::string_view input);
  Seeds (*seeds)();  // Inputs that get far.
};

// Defining one at namespace scope lists it. With several parts, an input's first byte chooses.
class Target {
 public:
  // `quick_runs` is how many inputs the unit tests can try in about a second.
  Target(const char* name, std::vector<Part> parts, int quick_runs = 2000);
  static std::map<std::string, const Target*>& All();

  // Only in a process that has called Isolate.
  void Run(std::string_view input) const;
  Seeds MakeSeeds() const;
  int quick_runs() const { return quick_runs_; }

 private:
  std::vector<Part> parts_;
  int quick_runs_;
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
  std::string_view TakeRest() { return Bytes(rest_.size()); }
  // A Protobuf message in a piece. One that is malformed keeps the fields before the fault, if they
  // are valid.
  template <typename Message>
  Message TakeMessage() {
    Message message;
    message.ParseFromString(std::string(TakePiece()));
    if (!Message().ParseFromString(message.SerializeAsString())) message.Clear();
    return message;
  }

 private:
  std::string_view rest_;
};

inline std::string Piece(std::string_view bytes) {
  return Encode(static_cast<uint16_t>(bytes.size())).append(bytes);
}

inline std::string Byte(size_t value) { return Encode(static_cast<uint8_t>(value)); }

}  // namespace picket::fuzz
