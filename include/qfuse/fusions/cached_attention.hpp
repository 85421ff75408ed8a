// A traced decoder's rotary embedding, cache, repeated heads and attention = GroupQueryAttention.
// That operator assumes a causal mask, ignores the positions of a prompt's later tokens, and
// refuses a batch of several tokens on a cache. For one token on a cache it assumes nothing, and
// that is where a decoder spends its time. So an If takes it just then, and else the pieces as they
// were.
#pragma once

#include "qfuse/fusions/attention.hpp"
#include "qfuse/rewrite/branches.hpp"

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace qfuse::detail::fusions::cached {

using past = all_of<graph_input, rank<4>, element<ElementType::float32>>;
using cache = op<"Concat", as<"past", past>, as<"new">, parameter<"axis", -2>>;

/// Shape(Concat(past, new)), from the extents of its parts. A mask that is cut to a cache's length
/// then no longer depends on that cache.
inline bool measure_parts(Editor& edit, Node shape, Value before, Value added) {
  const SymbolicShape old = before.symbolic_shape();
  const Value whole = edit.add(
      "Concat",
      {edit.add_shape({old[0], old[1]}),
       edit.add("Add", {edit.add_shape({old[2]}), edit.add_shape({added.symbolic_extent(2)})}),
       edit.add_shape({old[3]})},
      {{"axis", 0}});
  edit.replace(shape, shape.attributes().empty()
                          ? whole
                          : edit.add("Slice", {whole, list(edit, {shape.attribute_or("start", 0)}),
                                               list(edit, {shape.attribute_or("end", 4)})}));
  return true;
}

/// One of Q, K and V, from [batch, tokens, heads * size] to [batch, heads, tokens, size].
struct Heads {
  Value projected;
  /// Null if there is none.
  Node rotary;
  std::int64_t count = 0;
  std::int64_t size = 0;

  static std::optional<Heads> of(Value heads) {
    using turning =
        op<"RotaryEmbedding", any, any, any, default_attribute<"rotary_embedding_dim", 0>>;
    using split = one_of<
        op<"Transpose", op<"Reshape", as<"x", rank<3>>, any>, attribute<"perm", ints<0, 2, 1, 3>>>,
        op<"Unsqueeze", as<"x", rank<3>>, parameter<"axes", 1>>>;
    Heads own{{},
              match<turning>(heads.producer()) ? heads.producer() : Node(),
              heads.extent(1),
              heads.extent(3)};
    const auto found = match<split>((own.rotary ? own.rotary.input(0) : heads).producer());
    if (!found) {
      return std::nullopt;
    }
    const Value x = own.projected = (*found)["x"_c];
    if (!own.rotary && match<turning>(x.producer()) &&
        x.producer().attribute_or("num_heads", 0) == own.count) {
      own.rotary = x.producer();
      own.projected = own.rotary.input(0);
    }
    const bool fits = own.count > 0 && own.size > 0 && own.size % 16 == 0 &&
                      x.extent(2) == own.count * own.size &&
                      x.symbolic_extent(0) == heads.symbolic_extent(0);
    return fits ? std::optional(own) : std::nullopt;
  }

  [[nodiscard]] bool turns_as(const Heads& other) const {
    return rotary.input(1) == other.rotary.input(1) && rotary.input(2) == other.rotary.input(2) &&
           rotary.attribute_or("interleaved", 0) == other.rotary.attribute_or("interleaved", 0);
  }
};

/// The Concat whose heads are each repeated, so as to make `count` of them. Null if there is none.
inline Node cache_of(Value repeated, std::int64_t count) {
  using copies = op<"Expand", op<"Unsqueeze", as<"cache", cache>, parameter<"axes", 2>>, any>;
  const auto found = match<one_of<as<"cache", cache>, op<"Reshape", as<"copies", copies>, any>>>(
      repeated.producer());
  if (!found) {
    return {};
  }
  const Node joined = (*found)["cache"_c];
  const Value whole = joined.output();
  const auto keeps = [&](Value value) {
    return value.symbolic_extent(0) == whole.symbolic_extent(0) &&
           value.extent(-1) == whole.extent(-1);
  };
  const std::optional<Node> expand = (*found)["copies"_c];
  const bool fits = repeated.rank() == 4 && repeated.extent(1) == count && keeps(repeated) &&
                    (!expand || (expand->output().rank() == 5 && keeps(expand->output()) &&
                                 expand->output().extent(1) == whole.extent(1) &&
                                 expand->output().extent(2) * whole.extent(1) == count));
  return fits ? joined : Node();
}

/// Q, K and V side by side from one product, if each is a product of the same input. Else null.
inline Value packed_projection(Editor& edit, const std::array<Heads, 3>& heads) {
  using product =
      as<"product", op<"MatMul", any, all_of<constant, rank<2>, element<ElementType::float32>>>>;
  using biased = plus<single_use<product>, as<"bias", all_of<constant, rank<1>>>>;
  std::vector<Node> products;
  std::vector<float> biases;
  bool has_bias = false;
  for (const Heads& own : heads) {
    const auto found = match<one_of<product, biased>>(own.projected.producer());
    if (!found ||
        (!products.empty() && Node((*found)["product"_c]).input(0) != products.front().input(0))) {
      return {};
    }
    const std::int64_t width = products.emplace_back((*found)["product"_c]).input(1).extent(1);
    const std::optional<Value> bias = (*found)["bias"_c];
    if (width != own.count * own.size) {
      return {};
    }
    for (std::size_t i = 0; std::cmp_less(i, width); ++i) {
      biases.push_back(bias ? bias->constant()->at<float>(i % bias->constant()->size()) : 0);
    }
    has_bias = has_bias || bias;
  }
  const std::int64_t depth = products.front().input(1).extent(0);
  std::vector<float> weights;
  weights.reserve(static_cast<std::size_t>(depth) * biases.size());
  for (std::int64_t row = 0; row < depth; ++row) {
    for (const Node own : products) {
      const std::int64_t width = own.input(1).extent(1);
      const auto first = own.input(1).constant()->view<float>().begin() + row * width;
      weights.insert(weights.end(), first, first + width);
    }
  }
  const Tensor weight({depth, std::ssize(biases)}, std::move(weights));
  SymbolicShape shape = heads.front().projected.symbolic_shape();
  shape.back() = std::ssize(biases);
  Value packed = edit.add("MatMul", {products.front().input(0), edit.add_constant(weight)});
  edit.rename(packed.producer(), label(products.front()) + "/qkv");
  edit.set_type(packed, ElementType::float32, shape);
  for (const Node own : products) {
    edit.note_folded(own, packed.producer());
  }
  if (has_bias) {
    packed = edit.add("Add", {packed, edit.add_constant(Tensor::list(std::move(biases)))});
    edit.set_type(packed, ElementType::float32, shape);
  }
  return packed;
}

/// What the operator reads besides Q, K, V and the caches. Every layer gets the same nodes, which
/// are then merged.
struct Token {
  /// Whether the run is of one token on a cache, which its own mask does not hide.
  Value is_single;
  Value last_places;
  Value total;
  Value cos;
  Value sin;
  Value positions;
  Value bias;

  Token(Editor& edit, const Heads& q, Value before, Value mask) {
    const auto int32 = [&](Value value) {
      return edit.add("Cast", {value}, {{"to", static_cast<int>(ElementType::int32)}});
    };
    const Value batch = edit.add_shape({q.projected.symbolic_extent(0)});
    const Value tokens = edit.add_shape({q.projected.symbolic_extent(1)});
    const Value length = edit.add_shape({before.symbolic_extent(2)});
    const Value keys = edit.add("Add", {length, tokens});
    const Value zero = list(edit, {0});
    const Value one = list(edit, {1});
    is_single = edit.add("And", {edit.add("Equal", {tokens, one}),
                                 edit.add("Greater", {edit.add("Mul", {batch, length}), zero})});
    last_places = edit.add("Expand", {int32(length), batch});
    total = int32(keys);
    if (mask) {
      bias = edit.add("Expand",
                      {mask, edit.add("Concat", {list(edit, {1, 1, 1}), keys}, {{"axis", 0}})});
      const Value own = edit.add("Slice", {bias, length, keys, list(edit, {3})});
      const Value sum = edit.add("ReduceSum", {own}, {{"keepdims", 0}});
      is_single = edit.add(
          "And", {is_single, edit.add("Greater", {sum, edit.add_constant(Tensor::scalar(-1e3F))})});
    }
    if (q.rotary) {
      // Each item of the batch gets a row of the tables, which must be as long as the cache.
      const Value pads = edit.add("Concat", {list(edit, {0, 0}), keys, zero}, {{"axis", 0}});
      cos = edit.add("Pad", {edit.add("Flatten", {q.rotary.input(1)}, {{"axis", 2}}), pads});
      sin = edit.add("Pad", {edit.add("Flatten", {q.rotary.input(2)}, {{"axis", 2}}), pads});
      const auto scalar = [&](Value value) { return edit.add("Squeeze", {value}); };
      positions = edit.add("Unsqueeze",
                           {edit.add("Range", {scalar(zero), scalar(batch), scalar(one)}), one});
    }
  }
};

/// `result` is that of the attention, with its heads first.
inline void write_branches(Editor& edit, Value result, const std::array<Heads, 3>& heads,
                           const std::array<Node, 2>& caches, Value mask, double scale) {
  const Heads& q = heads.front();
  const Value packed = packed_projection(edit, heads);
  const Token token(edit, q, caches[0].input(0), mask);
  const Type merged{ElementType::float32, Shape{dynamic, dynamic, q.count * q.size}};
  const auto fused = [&](Branch& branch) {
    std::vector<Value> inputs = {packed ? packed : q.projected,
                                 packed ? Value() : heads[1].projected,
                                 packed ? Value() : heads[2].projected,
                                 caches[0].input(0),
                                 caches[1].input(0),
                                 token.last_places,
                                 token.total,
                                 token.cos,
                                 token.sin,
                                 token.positions,
                                 token.bias};
    std::ranges::transform(inputs, inputs.begin(),
                           [&](Value input) { return branch.outer(input); });
    const Node node =
        branch.edit().add_node("com.microsoft::GroupQueryAttention", inputs, 3,
                               {{"num_heads", q.count},
                                {"kv_num_heads", heads[1].count},
                                {"scale", scale},
                                {"do_rotary", q.rotary ? 1 : 0},
                                {"rotary_interleaved", q.rotary.attribute_or("interleaved", 0)}});
    branch.edit().set_type(node.output(0), merged);
    branch.edit().set_type(node.output(1), caches[0].output().type());
    branch.edit().set_type(node.output(2), caches[1].output().type());
    return node.outputs();
  };
  const auto pieces = [&](Branch& branch) {
    Editor& inner = branch.edit();
    for (std::int64_t start = 0; const Heads& own : heads) {
      const std::int64_t first = std::exchange(start, start + own.count * own.size);
      const Value part = packed ? inner.add("Slice", {branch.outer(packed), list(inner, {first}),
                                                      list(inner, {start}), list(inner, {2})})
                                : branch.outer(own.projected);
      branch.substitute(own.projected, part);
    }
    const Value y = with_heads_merged(
        inner, transposed(inner, branch.recomputed(result), {0, 2, 1, 3}), q.count * q.size);
    inner.set_type(y, merged);
    return std::vector{y, branch.recomputed(caches[0].output()),
                       branch.recomputed(caches[1].output())};
  };
  const Node choice = add_if(edit, token.is_single, fused, pieces);
  edit.rename(choice, label(result.producer()) + "/cached");
  edit.set_type(choice.output(), ElementType::float32,
                {q.projected.symbolic_extent(0), q.projected.symbolic_extent(1), q.count * q.size});
  edit.replace(result, transposed(edit, with_heads_split(edit, choice.output(), q.count, q.size),
                                  {0, 2, 1, 3}));
  edit.replace(caches[0].output(), choice.output(1));
  edit.replace(caches[1].output(), choice.output(2));
}

template <Pattern P> bool fuse(const RuleMatch<P>& match, Editor& edit) {
  const Operands in(match);
  if (!in.are_regular() ||
      !qfuse::match<op<"Transpose", attribute<"perm", ints<0, 1, 3, 2>>>>(in.k.producer())) {
    return edit.decline("its heads, their size or its scale are not fixed and alike");
  }
  const std::array caches = {cache_of(in.k.producer().input(0), in.heads()),
                             cache_of(in.v, in.heads())};
  const auto q = Heads::of(in.q);
  const auto k = Heads::of(caches[0].input(1));
  const auto v = Heads::of(caches[1].input(1));
  if (!q || !k || !v || v->rotary || !q->turns_as(*k) || k->count != v->count ||
      q->size != v->size || !have_same_shape(caches[0].input(0), caches[1].input(0)) ||
      q->projected.symbolic_extent(0) != k->projected.symbolic_extent(0) ||
      q->projected.symbolic_extent(1) != k->projected.symbolic_extent(1)) {
    return edit.decline("its keys and values are no cache that grows by the query's tokens");
  }
  const Bias bias(edit, match);
  if (match["filling"_c] || bias.is_reshaped()) {
    return edit.decline("its mask is not simply added to the scores");
  }
  write_branches(edit, in.result, {*q, *k, *v}, caches, bias.sum(), in.scale);
  return true;
}

template <IsModel M> auto length_rule() {
  return rules(rule<"cache-length", op<"Shape", cache>>([](const auto& match, Editor& edit) {
    return measure_parts(edit, match.root(), match["past"_c], match["new"_c]);
  }));
}

template <IsModel M> auto attention_rule() {
  return rules(rule<"cached-attention", attention>(
      [](const auto& match, Editor& edit) { return fuse(match, edit); }));
}

} // namespace qfuse::detail::fusions::cached
