#include "tests/fuzz/target.h"

namespace picket::fuzz {

Target::Target(const char* name, std::vector<Part> parts, int quick_runs)
    : parts_(std::move(parts)), quick_runs_(quick_runs) {
  All()[name] = this;
}

std::map<std::string, const Target*>& Target::All() {
  static std::map<std::string, const Target*> all;
  return all;
}

void Target::Run(std::string_view input) const {
  Input rest(input);
  const Part& part = parts_[parts_.size() > 1 ? rest.Take<uint8_t>() % parts_.size() : 0];
  part.run(rest.TakeRest());
}

Seeds Target::MakeSeeds() const {
  Seeds all;
  for (size_t i = 0; i < parts_.size(); ++i) {
    for (const std::string& seed : parts_[i].seeds()) {
      all.push_back(parts_.size() > 1 ? Byte(i) + seed : seed);
    }
  }
  return all;
}

}  // namespace picket::fuzz
