// All that a quantized model is built from.
#pragma once

#include "qfuse/calibrate/api.hpp"
#include "qfuse/measure/energy.hpp"
#include "qfuse/pipeline/layer.hpp"
#include "qfuse/pipeline/trade.hpp"
#include "qfuse/plan/placement.hpp"
#include "qfuse/plan/scopes.hpp"

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace qfuse {

namespace detail {
struct DraftAccess;
} // namespace detail

/// What a rewrite does to a value that keeps its name.
enum class Numbers : bool { may_change, stay };

/// A float model, and what steps have decided for it. It is a value, and cheap to copy: take a copy
/// to try something.
class Draft {
public:
  /// The plan holds until a step changes the model or a precision. Then the rules run again.
  explicit Draft(Placement placed);

  /// It always computes what the source does. It, its scopes and their handles are valid until the
  /// next `rewrite`.
  [[nodiscard]] const Model& model() const { return opened_->model; }
  [[nodiscard]] const Scopes& scopes() const;

  /// Changes the model in a way that keeps its results. Ranges are then measured again, unless the
  /// change gives a new name to every value whose numbers it alters.
  void rewrite(const std::function<void(Model&)>& change, Numbers numbers = Numbers::may_change);

  /// The rules run again with it, so the nodes around may change too. A mode that the user has
  /// given the node prevails, but for `Mode::floating` with `Cause::accuracy`.
  void set_precision(const NodeAt& node, const Precision& precision, Reason reason);
  /// Leaves the node to the rules again.
  void reset_precision(const NodeAt& node);
  [[nodiscard]] const std::map<NodeAt, Decided<Precision>>& precisions() const {
    return precisions_;
  }

  /// Takes a node out of every plan, and leaves the rest as the rules made it.
  void withdraw(const NodeAt& node, Reason reason);

  /// These two hold for as long as the layer keeps its weight, its spec and its mode, and integers
  /// also from one static mode to another. New integers drop the shift, which was for the old ones.
  void set_integers(const Layer& layer, Integers integers, std::string reason);
  void shift_bias(const Layer& layer, std::vector<double> mean_errors, std::string reason);

  /// Those that steps have set. Any other that a plan needs is measured, and one of 16 bits is
  /// widened to what is measured.
  [[nodiscard]] const Ranges& ranges() const { return ranges_; }
  /// Adds to them, or replaces those of the same names.
  void set_ranges(Ranges ranges);

  /// That of the last search that led to it, for the report.
  [[nodiscard]] const std::optional<Trade>& trade() const { return trade_; }
  void set_trade(Trade trade) { trade_ = std::move(trade); }

  /// Whether one is a copy of the other, and neither has changed since.
  [[nodiscard]] bool is_same_as(const Draft& other) const { return derived_ == other.derived_; }

private:
  friend detail::DraftAccess;

  struct Opened {
    Model model;
    std::unique_ptr<const Scopes> scopes{};
  };

  /// Numbers for a layer, with what they were made for.
  struct Fitted {
    Tensor weight;
    Mode mode{};
    Spec spec{};
    std::optional<Decided<Integers>> integers{};
    std::optional<Decided<std::vector<double>>> bias_shift{};

    [[nodiscard]] bool fits(const Tensor& now, Mode in, const Spec& as) const {
      const bool same_kind =
          mode == in || (detail::is_calibrated(mode) && detail::is_calibrated(in));
      return weight.bytes().data() == now.bytes().data() && same_kind && spec == as;
    }
  };

  /// What a context has worked out. Copies share it, and a change starts a new one.
  struct Derived;

  Fitted& fitted_for(const Layer& layer);
  void forget_derived();

  std::shared_ptr<Opened> opened_;
  bool has_bodies_;
  std::map<NodeAt, Decided<Precision>> precisions_;
  std::map<NodeAt, Reason> withdrawn_;
  std::map<NodeAt, Fitted> fitted_;
  Ranges ranges_;
  std::optional<Trade> trade_;
  /// A context fills these three in. The first two outlast most changes.
  std::shared_ptr<Statistics> statistics_;
  std::shared_ptr<std::optional<Plan>> by_rules_;
  std::shared_ptr<Derived> derived_;
};

struct Draft::Derived {
  std::optional<Plan> plan;
  std::optional<Model> built;
  /// By whether it is on the held-out feeds, and whether the runner optimized the model.
  std::map<std::pair<bool, bool>, detail::Verdict> verdicts;
  std::optional<double> metric;
};

} // namespace qfuse
