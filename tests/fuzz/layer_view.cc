#include "tests/fuzz/layer_view.h"

#include "fs/overlay.h"
#include "tests/fuzz/canary.h"
#include "tests/support/must.h"

namespace picket::fuzz {
namespace {

using test::Must;

// Few, so that handles are dropped and opened again.
constexpr size_t kViewHandles = 4;

fs::NodePtr OverlayOf(fs::Host& host, const test::Scratch& lower, const test::Scratch& layer) {
  return Must(
      fs::MakeOverlay(host, fs::Layer::Open(OpenScratch(layer), fs::Layer::Access::kWrite).value(),
                      {Must(fs::HostFile::Adopt(host, OpenScratch(lower)))}));
}

}  // namespace

LayerView::LayerView(const test::Scratch& lower, const test::Scratch& layer)
    : host_(Must(fs::Host::Create({}, kViewHandles))),
      view_(*host_, OpenScratch(layer), OverlayOf(*host_, lower, layer), {"picket"}) {}

fs::Caller LayerView::Call() {
  host_->BeginCall();
  return {view_, almighty_};
}

}  // namespace picket::fuzz
