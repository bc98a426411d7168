#include "tests/support/tree.h"

#include <filesystem>
#include <sstream>

#include "tests/support/scratch.h"

namespace picket::test {
namespace {

namespace files = std::filesystem;

constexpr size_t kLongestShown = 200;

std::string Describe(const files::directory_entry& entry) {
  const files::file_status status = entry.symlink_status();
  std::ostringstream text;
  text << std::oct << static_cast<int>(status.permissions()) << std::dec;
  if (files::is_symlink(status)) {
    text << " symlink to " << files::read_symlink(entry.path());
  } else if (!files::is_regular_file(status)) {
    text << (files::is_directory(status) ? " folder" : " special file");
  } else if (const std::string bytes = ReadFile(entry.path()); bytes.size() <= kLongestShown) {
    text << " file: " << bytes;
  } else {
    text << " file of " << bytes.size() << " bytes, digest " << std::hash<std::string>()(bytes);
  }
  return text.str();
}

}  // namespace

Tree ReadTree(const std::string& folder) {
  Tree tree;
  for (const auto& entry : files::recursive_directory_iterator(folder)) {
    tree[entry.path().lexically_relative(folder)] = Describe(entry);
  }
  return tree;
}

}  // namespace picket::test
