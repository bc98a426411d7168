// picket-fuzz, for scripts/fuzz. It runs the target that PICKET_FUZZ_TARGET names, after writing
// its seeds to the folder "corpus". With none named, it lists them.

#include <fstream>

#include "tests/fuzz/target.h"

namespace {

const picket::fuzz::Target* chosen = nullptr;

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  const auto& all = picket::fuzz::Target::All();
  const char* name = getenv("PICKET_FUZZ_TARGET");
  if (name == nullptr || !all.contains(name)) {
    for (const auto& [known, target] : all) puts(known.c_str());
    exit(name == nullptr ? 0 : 1);
  }
  chosen = all.at(name);
  int count = 0;
  for (const std::string& seed : chosen->seeds()) {
    std::ofstream("corpus/seed-" + std::to_string(++count)) << seed;
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  chosen->run({data, size});
  return 0;
}
