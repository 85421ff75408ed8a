#include <qfuse/qfuse.hpp>

using namespace qfuse;
using namespace qfuse::pattern;

Quantized for_my_build(const Model& model, const Ranges& ranges) {
  Target target = tensorrt();
  target.add(backbone<"conv-hard-swish", chain<op<"Conv">, op<"HardSwish">>>)
      .add(copy_operator<"shuffle", op<"DepthToSpace|my.ops::Shuffle">>)
      .add(exclusion<"heads", all_of<op<"Conv">, feeds<through<marked<Fact::copy>>, op<"Softmax">>>>)
      .remove("gemv");
  return quantize(model, ranges, target);
}
