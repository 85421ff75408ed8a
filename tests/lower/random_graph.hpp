// Seeded random graphs of four-dimensional values, in float or with Q/DQ pairs.
#pragma once

#include "lower/quantized_net.hpp"
#include "qfuse/ops/operands.hpp"

#include <cstdint>
#include <utility>
#include <vector>

namespace qfuse::testing {

class RandomGraph {
public:
  RandomGraph(unsigned seed, bool quantized)
      : net_(choose_opset(seed, quantized), seed), opset_(choose_opset(seed, quantized)),
        quantized_(quantized), static_(below(4) != 0) {
    net_.type = below(3) == 0 ? ElementType::int8 : ElementType::uint8;
  }

  Model build() {
    const Shape shape{1, 3, 4 + below(3), 4 + below(3)};
    Shape declared = shape;
    declared[0] = static_ ? 1 : dynamic;
    made_.push_back(closed({net_.input(declared), shape}));
    for (std::int64_t steps = 4 + below(12); steps > 0; --steps) {
      const Made x = below(4) == 0 ? any() : made_.back();
      const Made y = below(3) == 0 ? sandwich(x) : below(2) == 0 ? compute(x) : move(x);
      if (detail::element_count(y.shape) < 3000) {
        made_.push_back(y);
      }
    }
    std::vector<Value> outputs{closed(made_.back()).value};
    if (const Value other = any().value; other != outputs[0] && other.producer()) {
      outputs.push_back(other);
    }
    if (below(3) == 0) {
      outputs.push_back(reduce(any(), 0).value);
    }
    return net_.finish(outputs);
  }

private:
  struct Made {
    Value value;
    Shape shape;
  };

  static std::int64_t choose_opset(unsigned seed, bool quantized) {
    const std::int64_t newer = std::min<std::int64_t>(19, detail::newest_opset());
    return seed % 3 == 0 ? newer : seed % 3 == 1 || quantized ? 13 : 11;
  }

  std::int64_t below(std::int64_t limit) {
    return static_cast<std::int64_t>(net_.random() >> 8U) % limit;
  }
  Made any() { return made_[below(std::ssize(made_))]; }

  /// An axis, as often as not counted from the end.
  std::int64_t spelt(std::int64_t axis) { return axis - 4 * below(2); }

  Made closed(Made x) {
    if (quantized_) {
      const float step = 0.02F + static_cast<float>(below(1000)) * 2.3e-5F;
      x.value = net_.fake(x.value, step, below(5) == 0 ? 0 : 90 + below(60));
    }
    return x;
  }

  Made transpose(const Made& x, const Ints& perm) {
    return {net_.op("Transpose", {x.value}, {{"perm", perm}}), detail::permuted(x.shape, perm)};
  }

  Ints shuffle() {
    Ints perm{0, 1, 2, 3};
    for (std::int64_t i = 3; i > 0; --i) {
      std::swap(perm[i], perm[below(i + 1)]);
    }
    return perm;
  }

  Made sandwich(const Made& x) {
    const Ints perm = shuffle();
    made_.push_back(transpose(x, perm));
    const Made inner = move(made_.back());
    made_.push_back(below(2) == 0 ? inner : pointwise(inner));
    return transpose(made_.back(), below(4) == 0 ? shuffle() : detail::inverse(perm));
  }

  /// An earlier value of the same shape, which may be x itself.
  Value partner(const Made& x) {
    for (int tries = 0; tries < 8; ++tries) {
      if (const Made other = any(); other.shape == x.shape) {
        return other.value;
      }
    }
    return x.value;
  }

  Made pointwise(Made x) {
    const std::int64_t axis = below(4);
    Shape along(static_cast<std::size_t>(4 - axis), 1);
    along[0] = x.shape[axis];
    const Op op = below(2) == 0 ? Op("Add") : Op("Mul");
    switch (below(5)) {
    case 0: x.value = net_.op(below(2) == 0 ? Op("Sigmoid") : Op("LeakyRelu"), {x.value}); break;
    case 1: x.value = net_.op(op, {closed({net_.weight(along), {}}).value, x.value}); break;
    case 2:
      // The integer Softmax is within one step, and these probabilities are only a few steps.
      x.value =
          quantized_ ? net_.relu(x.value) : net_.op("Softmax", {x.value}, {{"axis", spelt(axis)}});
      break;
    default: x.value = net_.op(op, {x.value, partner(x)});
    }
    return closed(x);
  }

  Made reduce(Made x, int keep) {
    const Ints axes = below(2) == 0 ? Ints{2, 3} : Ints{below(4)};
    const Op op = below(2) == 0 ? Op("ReduceMax") : Op("ReduceMean");
    x.value = opset_ >= 18 ? net_.op(op, {x.value, net_.ints(axes)}, {{"keepdims", keep}})
                           : net_.op(op, {x.value}, {{"axes", axes}, {"keepdims", keep}});
    for (const std::int64_t axis : axes) {
      x.shape[axis] = 1;
    }
    return closed(x);
  }

  Made pool(Made x) {
    const Ints kernel{1 + below(x.shape[2]), below(2) == 0 ? x.shape[3] : 1 + below(x.shape[3])};
    const Ints pads{below(kernel[0]), 0, below(kernel[0]), below(2) * below(kernel[1])};
    const Ints strides{1 + below(2), 1};
    Attributes attributes{{"kernel_shape", kernel}, {"pads", pads}, {"strides", strides}};
    const bool average = below(2) == 0;
    if (average) {
      // From opset 19, ONNX Runtime 1.24's float kernel counts uneven padding wrongly.
      attributes.emplace_back("count_include_pad", below(2) == 1 && opset_ < 19);
    }
    for (std::size_t i = 0; i < 2; ++i) {
      x.shape[i + 2] = (x.shape[i + 2] + pads[i] + pads[i + 2] - kernel[i]) / strides[i] + 1;
    }
    x.value = net_.op(average ? Op("AveragePool") : Op("MaxPool"), {x.value}, attributes);
    return average ? closed(x) : x;
  }

  Made conv(Made x) {
    const std::int64_t in = std::exchange(x.shape[1], 2 + below(3));
    if (quantized_) {
      x.value = net_.quantized_conv(x.value, x.shape[1], in);
      return closed(below(2) == 0 ? x : move(x));
    }
    const Value weight =
        transpose({net_.weight({3, 3, in, x.shape[1]}), Shape(4)}, {3, 2, 0, 1}).value;
    x.value = net_.batch_norm(net_.op("Conv", {x.value, weight}, same_3x3), x.shape[1]);
    return x;
  }

  Made compute(const Made& x) {
    switch (below(6)) {
    case 0: return pool(x);
    case 1:
      return closed(
          {net_.op(below(2) == 0 ? Op("GlobalMaxPool") : Op("GlobalAveragePool"), {x.value}),
           {x.shape[0], x.shape[1], 1, 1}});
    case 2: return pointwise(x);
    default: return conv(x);
    }
  }

  Made resize(Made x, std::int64_t axis) {
    Floats scales(4, 1);
    scales[axis] = 2;
    x.shape[axis] *= 2;
    const Value roi = opset_ < 13 ? net_.constant(Tensor::list(Floats{})) : Value{};
    const bool linear = axis >= 2 && !quantized_ && below(2) == 0;
    x.value = net_.op("Resize", {x.value, roi, net_.constant(Tensor::list(scales))},
                      {{"mode", linear ? "linear" : "nearest"}});
    return x;
  }

  Made move(Made x) {
    const std::int64_t axis = below(4);
    const std::int64_t amount = below(2);
    Ints list(4, 1);
    switch (below(12)) {
    case 0: return transpose(x, shuffle());
    case 1: return reduce(x, 1);
    case 2: return resize(x, axis);
    case 3:
      x.value = net_.op("Concat", {x.value, partner(x)}, {{"axis", spelt(axis)}});
      x.shape[axis] *= 2;
      break;
    case 4:
      list[0] = std::min(amount, x.shape[axis] - 1);
      x.value = net_.op(
          "Slice", {x.value, net_.ints({list[0]}), net_.ints({9999}), net_.ints({spelt(axis)})});
      x.shape[axis] -= list[0];
      break;
    case 5:
      list.assign(8, 0);
      list[axis + 4 * below(2)] = amount;
      x.shape[axis] += amount;
      x.value = net_.op("Pad", {x.value, net_.ints(list), net_.scalar(below(2) == 0 ? 0 : 0.4F)},
                        {{"mode", below(3) == 0 ? "edge" : "constant"}});
      break;
    case 6:
      x.shape[axis] *= list[axis] = 1 + amount;
      x.value = net_.op("Tile", {x.value, net_.ints(list)});
      break;
    case 7:
      x.value = net_.op("Reshape", {x.value, static_ && opset_ > 13 ? net_.op("Shape", {partner(x)})
                                                                    : net_.ints({0, 0, -1, 0})});
      break;
    case 8:
      x.value = net_.op(amount == 0 || quantized_ ? Op("Identity") : Op("Dropout"), {x.value});
      break;
    case 9: x.value = net_.op("Clip", {x.value, net_.scalar(-0.7F), net_.scalar(1.9F)}); break;
    case 10: x.value = net_.relu(x.value); break;
    default: return closed(x);
    }
    return x;
  }

  QuantizedNet net_;
  std::int64_t opset_;
  bool quantized_;
  bool static_;
  std::vector<Made> made_;
};

} // namespace qfuse::testing
