// picket-fuzz, for scripts/fuzz. It runs the target that PICKET_FUZZ_TARGET names, after writing
// its seeds to the folder "corpus". With none named, it lists them.
//
// It can write only beneath the folder that it was started in, and then leaves that folder, so
// libFuzzer's paths must be absolute.

#include <cstring>
#include <filesystem>
#include <fstream>

#include "tests/fuzz/isolation.h"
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
  const std::string folder = std::filesystem::current_path();
  if (const picket::Result<> isolated = picket::fuzz::Isolate(folder); !isolated.ok()) {
    fprintf(stderr, "cannot make namespaces: %s\n", strerror(static_cast<int>(isolated.error())));
    exit(1);
  }
  int count = 0;
  for (const std::string& seed : chosen->MakeSeeds()) {
    std::ofstream(folder + "/corpus/seed-" + std::to_string(++count)) << seed;
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  chosen->Run({data, size});
  return 0;
}
