// From ranges to the scale and zero point of each activation in a plan.
#pragma once

#include "qfuse/graph/graph.hpp"
#include "qfuse/quantize/bounds.hpp"
#include "qfuse/quantize/format.hpp"
#include "qfuse/quantize/plan.hpp"
#include "qfuse/quantize/plan_check.hpp"
#include "qfuse/quantize/range.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <string>
#include <string_view>
#include <vector>

namespace qfuse::detail {

inline constexpr std::string_view widened_suffix = "/float32";

/// The name for a float32 copy of a float16 value. Both have one range.
inline std::string widened_name(Value half) { return half.name() + std::string(widened_suffix); }

/// The key of a value in `Ranges`.
inline std::string range_name(Value value) {
  const std::string& name = value.name();
  return name.ends_with(widened_suffix) ? name.substr(0, name.size() - widened_suffix.size())
                                        : name;
}

/// Null if there is none.
inline const Range* find_range(Value value, const Ranges& ranges) {
  auto found = ranges.find(value.name());
  found = found != ranges.end() ? found : ranges.find(range_name(value));
  return found == ranges.end() ? nullptr : &found->second;
}

/// The least scale that `type` can hold and that is not below `scale`. The product of two is
/// normal.
inline float storable_scale(double scale, ElementType type) {
  if (type != ElementType::float16) {
    return static_cast<float>(std::max(scale, 0x1p-60));
  }
  Float16 half = Float16::from(static_cast<float>(std::clamp(scale, 0x1p-24, 65504.0)));
  if (half.value() < scale && half.value() < 65504) {
    ++half.bits;
  }
  return half.value();
}

struct Affine {
  float scale = 1;
  std::int32_t zero_point = 0;
};

/// The range is widened to hold 0, which must be exact. An empty one gives scale 1.
inline Affine affine_for(Range range, const Format& format, ElementType real) {
  const double low = std::min(range.min, 0.0F);
  const double high = std::max(range.max, 0.0F);
  const std::int32_t lowest = format.activations == ElementType::uint8 ? 0 : -128;
  const double step = format.symmetric ? std::max(-low, high) / 127 : (high - low) / 255;
  const float scale = step == 0 ? 1 : storable_scale(step, real);
  const double offset =
      format.symmetric ? 128 : std::clamp(std::nearbyint(-low / scale), 0.0, 255.0);
  return {scale, lowest + static_cast<std::int32_t>(offset)};
}

/// The activations of a plan, gathered into the groups that share a scale.
class ScaleGroups {
public:
  ScaleGroups(const Graph& graph, const Plan& plan) : leaders_(graph.id_limit()) {
    check_plan(graph, plan);
    std::iota(leaders_.begin(), leaders_.end(), Id{0});
    constexpr unsigned paired = 1;
    constexpr unsigned tied = 2;
    constexpr unsigned inherits = 4;
    constexpr unsigned needed = 8;
    constexpr unsigned has_source = 16;
    std::vector<unsigned> marks(graph.id_limit());
    for (const Plan::Input& input : plan.inputs) {
      const Value value = graph[input.node].input(input.port);
      marks[Access::id(value)] |= value.constant() == nullptr ? paired : 0;
    }
    for (const Plan::Output& output : plan.outputs) {
      marks[static_cast<Id>(output.value)] |= paired;
    }
    for (const Plan::Tie& tie : plan.ties) {
      marks[static_cast<Id>(tie.value)] |= tie.inherits ? tied | inherits : tied;
      marks[static_cast<Id>(tie.with)] |= tied;
      leaders_[leader(static_cast<Id>(tie.value))] = leader(static_cast<Id>(tie.with));
    }
    for (Id id = 0; id < marks.size(); ++id) {
      if ((marks[id] & paired) != 0) {
        paired_.push_back(graph[static_cast<ValueId>(id)]);
        marks[leader(id)] |= needed;
      }
      marks[leader(id)] |=
          (marks[id] & (paired | tied)) != 0 && (marks[id] & inherits) == 0 ? has_source : 0;
    }
    for (Id id = 0; id < marks.size(); ++id) {
      // Values that inherit from each other in a circle all count.
      const bool counts = (marks[id] & inherits) == 0 || (marks[leader(id)] & has_source) == 0;
      if ((marks[id] & (paired | tied)) != 0 && counts && (marks[leader(id)] & needed) != 0) {
        measured_.push_back(graph[static_cast<ValueId>(id)]);
      }
    }
  }

  /// The values that get a Q/DQ pair, in the order of their ids.
  [[nodiscard]] const std::vector<Value>& paired() const { return paired_; }
  /// The values whose ranges decide the scales.
  [[nodiscard]] const std::vector<Value>& measured() const { return measured_; }

  /// The id that stands for a value's group.
  Id leader(Id id) {
    while (leaders_[id] != id) {
      id = leaders_[id] = leaders_[leaders_[id]];
    }
    return id;
  }

  /// The range of each group, at its leader's id.
  std::vector<Range> pooled(const Ranges& ranges) {
    std::vector<Range> pools(leaders_.size());
    for (const Value value : measured_) {
      const Range range = range_of(value, ranges);
      Range& pool = pools[leader(Access::id(value))];
      pool = {std::min(pool.min, range.min), std::max(pool.max, range.max)};
    }
    return pools;
  }

private:
  static Range range_of(Value value, const Ranges& ranges) {
    const Range* found = find_range(value, ranges);
    if (found == nullptr) {
      throw DataError("there is no range for tensor " + in_quotes(range_name(value)) +
                      "; calibrate this model for this target, or exclude the nodes that read it");
    }
    const Range range = *found;
    if (!std::isfinite(range.min) || !std::isfinite(range.max) || range.min > range.max) {
      throw DataError("the range of tensor " + in_quotes(range_name(value)) +
                      " is not finite, or is reversed");
    }
    return narrowed(range, value);
  }

  std::vector<Id> leaders_;
  std::vector<Value> paired_;
  std::vector<Value> measured_;
};

/// The values whose ranges a plan needs.
inline std::vector<Value> measured_values(const Graph& graph, const Plan& plan) {
  return ScaleGroups(graph, plan).measured();
}

} // namespace qfuse::detail
