// Both sides of the fast lane, over one view: the sentry's publisher and the loader's reader.
#pragma once

#include <string>
#include <vector>

#include "sentry/lane/publisher.h"
#include "tests/fuzz/layer_view.h"

namespace picket::fuzz {

// Only one may live at a time.
class LaneWitness {
 public:
  explicit LaneWitness(LayerView& shown);
  ~LaneWitness();

  // Asks the lane about `path` and the last few before it, and then has it learn of them, as after
  // a `stat`. Says how an answer differs from the view's, if one does. Adds to `answers`.
  std::string Check(const std::string& path, size_t& answers);

 private:
  // Empty if the lane leaves it to the sentry.
  std::string AskLane(const std::string& path, bool follow);
  std::string AskView(const std::string& path, bool follow);

  LayerView& shown_;
  sentry::Board& board_;
  sentry::OpenFiles files_{OwnedFd()};
  sentry::Publisher publisher_;
  std::vector<std::string> recent_;
};

}  // namespace picket::fuzz
