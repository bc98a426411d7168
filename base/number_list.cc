#include "base/number_list.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/strings.h"

namespace picket {

std::vector<size_t> ParseNumberList(std::string_view list) {
  constexpr size_t kMostCpus = 8192;
  std::vector<size_t> numbers;
  for (const absl::string_view range : absl::StrSplit(Absl(list), ',')) {
    const std::vector<absl::string_view> ends = absl::StrSplit(range, '-');
    size_t first = 0;
    size_t last = 0;
    if (!absl::SimpleAtoi(ends.front(), &first) || !absl::SimpleAtoi(ends.back(), &last)) continue;
    for (size_t number = first; number <= last && number < kMostCpus; ++number) {
      numbers.push_back(number);
    }
  }
  return numbers;
}

std::string FormatNumberList(const std::vector<size_t>& numbers) {
  std::string list;
  for (size_t first = 0, last = 0; first < numbers.size(); first = ++last) {
    while (last + 1 < numbers.size() && numbers[last + 1] == numbers[last] + 1) ++last;
    list += Cat(list.empty() ? "" : ",", numbers[first]);
    if (last > first) list += Cat("-", numbers[last]);
  }
  return list;
}

}  // namespace picket
