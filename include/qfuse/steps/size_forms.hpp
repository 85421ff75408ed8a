// The forms that a weight could take to save bytes, and how many each takes.
#pragma once

#include "qfuse/emit/scales.hpp"
#include "qfuse/emit/tied_tables.hpp"
#include "qfuse/steps/rounder.hpp"
#include "qfuse/steps/sites.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <vector>

namespace qfuse::detail {

/// The nodes that read one weight. The forms go from the smallest to the one that it has.
struct SizedWeight {
  NodeGroup readers;
  std::vector<Form> forms;
};

inline bool has_four_bits(const Form& form) {
  return form.precision.mode == Mode::int4 || form.precision.four_bit_weights;
}

inline std::int64_t blocks_in(std::int64_t depth, std::int64_t block) {
  return (depth + block - 1) / block;
}

/// A 4-bit table's rows are padded to an even number of blocks, and then serve no layer.
inline bool can_share_table(std::int64_t depth, std::int64_t block) {
  return blocks_in(depth, block) % 2 == 0;
}

/// Of a weight with sums of `depth` terms. The last block of a sum is padded.
inline double bytes_as(const Spec& spec, double weights, std::int64_t depth) {
  const std::int64_t block = spec.block_size != 0 ? spec.block_size : depth;
  const double each = static_cast<double>(bit_width(spec.type)) / 8;
  const double parameters = (spec.half_scales ? 2 : 4) + (spec.symmetric ? 0 : each);
  return weights / static_cast<double>(depth) * static_cast<double>(blocks_in(depth, block)) *
         (each * static_cast<double>(block) + parameters);
}

class SizeForms {
public:
  /// Lists the weights that could be smaller than they are, but for those that the user has
  /// decided.
  static std::vector<SizedWeight> of(const Draft& draft, Context& context) {
    const Plan plan = context.plan(draft);
    std::vector<SizedWeight> weights;
    EqualWeights equal;
    std::map<const Tensor*, std::size_t> places;
    for (const Scope& scope : draft.scopes()) {
      const TiedTables tables(scope.graph);
      for (const Node node : scope.graph.nodes()) {
        const NodeAt at{scope.path, node.id()};
        const SizeForms own(node, plan.of(at), tables, context);
        if (own.smaller_.empty()) {
          continue;
        }
        const auto [place, is_new] =
            places.emplace(equal.first_like(*node.input(own.port_).constant()), weights.size());
        (is_new ? weights.emplace_back(SizedWeight{{}, own.all()}) : weights[place->second])
            .readers.push_back(at);
      }
    }
    keep_those_taken(draft, context, weights);
    return weights;
  }

private:
  SizeForms(Node node, const NodePlan& own, const TiedTables& tables, Context& context)
      : port_(is_lookup(node) ? 0 : 1) {
    const Cause cause = own.exclusion.value_or(Reason{Cause::step}).cause;
    const Tensor* weight = node.input(port_).constant();
    // A table follows the layer that is tied to it.
    const bool is_table = port_ == 0 && own.is_quantized() && tables.layers_of(node).empty();
    if (weight == nullptr || !(is_table || weight_count(node) != 0) || weight->size() == 0 ||
        has_users_mode(own) || (cause != Cause::step && cause != Cause::accuracy)) {
      return;
    }
    const Target& target = context.target();
    const auto count = static_cast<double>(weight_count(node) + (is_table ? weight->size() : 0));
    const bool has_blocks = (is_table || (WeightMatrix(node) && !node.is("Conv"))) &&
                            find_rung(target.ladders[NodeKind::product], Mode::int4) != nullptr;
    const auto depth = !has_blocks ? static_cast<std::int64_t>(weight->size())
                       : is_table  ? node.input(0).extent(1)
                                   : static_cast<std::int64_t>(WeightMatrix(node).depth());
    now_.bytes = own.inputs.contains(port_)
                     ? bytes_as(weight_spec(node, port_, own, target.format(), target.operators()),
                                count, depth)
                     : count * static_cast<double>(bit_width(weight->element_type())) / 8;
    const std::int64_t asked = context.options().plan.block_size;
    const Ints blocks = !has_blocks  ? Ints()
                        : asked != 0 ? Ints{asked}
                                     : target.ladders.block_sizes;
    // For each byte, blocks without zero points are no more accurate than larger ones with them.
    for (const std::int64_t block : blocks) {
      if ((!is_table && tables.lookups_of(node).empty()) || can_share_table(depth, block)) {
        const Spec spec{.type = ElementType::uint4,
                        .symmetric = false,
                        .block_size = block,
                        .half_scales = true};
        add({.mode = Mode::int4, .block_size = block, .zero_points = true},
            bytes_as(spec, count, depth));
      }
    }
    for (const std::int64_t block : is_table ? Ints() : blocks) {
      add({Mode::int8_weights, block},
          bytes_as({.block_size = block, .half_scales = true}, count, depth));
    }
    if (target.ladders.four_bit_channels && own.is_quantized() && is_calibrated(own.mode())) {
      if (is_table) {
        add({Mode::int8}, bytes_as({}, count, depth));
      } else if (WeightMatrix(node) && kind_of(node, target.operators()) != NodeKind::depthwise) {
        add({.mode = own.mode(), .four_bit_weights = true},
            bytes_as({.type = ElementType::int4}, count, depth));
      }
    }
    if (const Rung& rung = safe_rung(node, target); !own.is_quantized() && !has_blocks) {
      add(precision_of(rung), count * rung.bytes);
    }
  }

  void add(const Precision& precision, double bytes) {
    if (bytes < now_.bytes) {
      std::erase_if(smaller_, [&](const Form& coarser) { return coarser.bytes >= bytes; });
      smaller_.push_back({.precision = precision, .bytes = bytes});
    }
  }

  [[nodiscard]] std::vector<Form> all() const {
    std::vector<Form> forms = smaller_;
    forms.push_back(now_);
    return forms;
  }

  /// The target's rules have the last word.
  static void keep_those_taken(Draft draft, Context& context, std::vector<SizedWeight>& weights) {
    for (const SizedWeight& weight : weights) {
      for (const NodeAt& reader : weight.readers) {
        draft.set_precision(reader, weight.forms.front().precision, {Cause::step, "trial"});
      }
    }
    const Plan plan = context.plan(draft);
    std::erase_if(weights, [&](const SizedWeight& weight) {
      return std::ranges::any_of(weight.readers, [&](const NodeAt& reader) {
        return !plan.of(reader).is_quantized() ||
               plan.of(reader).mode() != weight.forms.front().precision.mode;
      });
    });
  }

  std::size_t port_;
  Form now_{.precision = {}, .is_current = true};
  std::vector<Form> smaller_;
};

} // namespace qfuse::detail
