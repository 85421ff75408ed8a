#include "random/generator.hpp"
#include "random/transformers.hpp"

#include "random/bodies.hpp"
#include "random/builder.hpp"
#include "random/clutter.hpp"
#include "random/layers.hpp"
#include "random/movement.hpp"
#include "random/pointwise.hpp"
#include "random/reductions.hpp"
#include "random/resampling.hpp"

#include <functional>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace qfuse::testing::random_graphs {
namespace {

/// Each recipe as often as it should be drawn.
std::vector<Recipe> deck() {
  const std::initializer_list<std::pair<Recipe, std::size_t>> shares = {
      {layer, 6},      {conv_transpose, 3},  {attention, 2},  {einsum, 1},        {recurrent, 2},
      {embedding, 1},  {activation, 14},     {function, 4},   {with_constant, 8}, {binary, 8},
      {comparison, 3}, {no_op, 6},           {pool, 8},       {channel_gate, 1},  {reduction, 3},
      {ranking, 2},    {softmax, 4},         {batch_norm, 4}, {normalization, 5}, {transpose, 5},
      {reshape, 5},    {change_rank, 3},     {slice, 3},      {concat, 4},        {split, 2},
      {gather, 3},     {repeat, 2},          {rearrange, 3},  {resize, 7},        {grid_sample, 1},
      {pad, 6},        {padded_max_pool, 1}, {branch, 2},     {loop, 1},          {scan, 1}};
  std::vector<Recipe> all;
  for (const auto& [recipe, share] : shares) {
    all.insert(all.end(), share, recipe);
  }
  return all;
}

/// Half of it is what the passes of `simplify` look for.
std::vector<Recipe> cluttered_deck() {
  std::vector<Recipe> all = deck();
  for (const Recipe recipe : {twins, rows_and_back, expanded_mean, cuts, constant_steps,
                              padded_window, projections, reshape, change_rank, concat}) {
    all.insert(all.end(), 14, recipe);
  }
  return all;
}

/// Most of it is what the transformer fusions look for.
std::vector<Recipe> transformer_deck() {
  std::vector<Recipe> all = deck();
  for (const Recipe recipe : {norm_in_pieces, norm_in_pieces, multi_head_attention,
                              multi_head_attention, feed_forward, branch, by_rows}) {
    all.insert(all.end(), 60, recipe);
  }
  return all;
}

Wire first_input(Builder& b, bool has_tokens) {
  const std::int64_t rank = has_tokens ? 3 : b.dice.pick({2, 2, 3, 3, 3, 4, 4, 4, 4, 4, 4, 5});
  Shape shape = b.dice.list(rank, 3, rank == 5 ? 4 : 8);
  shape[0] = b.dice.pick({1, 1, 1, 2, 3});
  const std::int64_t features = has_tokens || (rank == 3 && b.dice.percent(60)) ? 2 : 1;
  shape[features] = has_tokens ? 16 : channels(b);
  std::vector<std::string> names(rank);
  if (b.dice.percent(has_tokens ? 75 : 45)) {
    const bool all = b.dice.percent(50);
    for (std::int64_t axis = 0; axis < (all ? rank : 1); ++axis) {
      names[axis] = axis == features ? "" : "extent" + std::to_string(axis);
    }
  }
  return b.input(b.dice.percent(12) ? ElementType::float16 : ElementType::float32, shape, names);
}

/// Applies recipes from `choices`, mostly to the last result, until one fits.
void grow(Builder& b, const std::vector<Recipe>& choices) {
  for (int tries = 0; tries < 10; ++tries) {
    const Wire x = b.dice.percent(88) ? b.results.back() : b.dice.pick(b.results);
    const auto result = b.attempt([&] {
      const Wire y = b.dice.pick(choices)(b, x);
      need(product(y.shape) > 1);
      return y;
    });
    if (result) {
      b.results.push_back(*result);
      return;
    }
  }
}

void collect_reads(const onnx::GraphProto& graph, std::set<std::string>& read) {
  for (const auto& node : graph.node()) {
    read.insert(node.input().begin(), node.input().end());
    for (const auto& attribute : node.attribute()) {
      collect_reads(attribute.g(), read);
    }
  }
}

/// The outputs are the results that nothing reads, and a few that something does.
void declare_interface(Builder& b) {
  for (const Builder::Input& input : b.inputs) {
    *b.graph.add_input() =
        value_info(input.wire.name, input.wire.type, input.wire.shape, input.names);
  }
  std::set<std::string> read;
  collect_reads(b.graph, read);
  const std::vector<std::string>& names = b.inputs.front().names;
  const bool is_static = names.front().empty();
  for (const Wire& wire : b.results) {
    if (!read.contains(wire.name) || b.dice.percent(6)) {
      // Exporters repeat the names of an input's extents, whether or not the extents are equal.
      const bool repeats = wire.shape.size() == names.size() && b.dice.percent(30);
      *b.graph.add_output() =
          value_info(wire.name, wire.type, is_static ? wire.shape : Shape(wire.rank(), dynamic),
                     repeats ? names : std::vector<std::string>());
    }
  }
}

/// Gives the extent for a dynamic axis, from its name and the extent that the samples have.
using Resize = std::function<std::int64_t(const std::string&, std::int64_t)>;

Feed draw_feed(Builder& b, const Resize& resize = {}) {
  Feed feed;
  for (const Builder::Input& input : b.inputs) {
    Shape shape = input.wire.shape;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (resize && !input.names[axis].empty()) {
        shape[axis] = resize(input.names[axis], shape[axis]);
      }
    }
    const Tensor numbers = input.limit == 0
                               ? b.dice.noise(shape)
                               : Tensor(shape, b.dice.list(product(shape), 0, input.limit - 1));
    feed[input.wire.name] = numbers.cast(input.wire.type);
  }
  return feed;
}

} // namespace

Specimen generate(unsigned seed, std::int64_t newest_opset, bool cluttered) {
  Dice dice(seed);
  const bool is_transformer = !cluttered && dice.percent(33);
  const std::vector<Recipe> any = cluttered        ? cluttered_deck()
                                  : is_transformer ? transformer_deck()
                                                   : deck();
  const std::int64_t opset = dice.between(9, newest_opset);
  Builder b(dice, opset);
  b.results.push_back(first_input(b, is_transformer));
  const std::int64_t stages = b.dice.between(2, 4);
  for (std::int64_t stage = 0; stage <= stages; ++stage) {
    const bool inner = stage > 0 && stage < stages;
    for (int steps = inner ? b.dice.pick({0, 1, 1, 2, 2, 3}) : b.dice.pick({0, 0, 1, 2}); steps > 0;
         --steps) {
      grow(b, any);
    }
    for (int steps = cluttered ? 2 : 0; steps > 0; --steps) {
      grow(b, any);
    }
    if (stage < stages) {
      grow(b, {is_transformer ? feed_forward : layer});
      if (b.dice.percent(35)) {
        grow(b, {activation, activation, batch_norm});
      }
    }
  }
  declare_interface(b);
  Specimen specimen{empty_model(opset), {}, {}};
  b.graph.set_name("random");
  *specimen.model.mutable_graph() = b.graph;
  for (int count = 0; count < 4; ++count) {
    specimen.feeds.push_back(draw_feed(b));
  }
  if (!b.inputs.front().names.front().empty()) {
    const std::vector<Resize> changes = {
        [](const std::string& /*name*/, std::int64_t extent) { return extent + 2; },
        [](const std::string& /*name*/, std::int64_t /*extent*/) { return 1; },
        [](const std::string& name, std::int64_t extent) { return name == "extent0" ? 0 : extent; },
        [](const std::string& name, std::int64_t extent) { return name == "extent1" ? 0 : extent; },
        [](const std::string& name, std::int64_t extent) {
          return name.starts_with("memory") ? 0 : extent + 1;
        }};
    for (const Resize& change : changes) {
      specimen.resized.push_back(draw_feed(b, change));
    }
  }
  return specimen;
}

} // namespace qfuse::testing::random_graphs
