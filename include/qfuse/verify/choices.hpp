// Every decision in drawing a graph is a number under a key, and 0 is the plainest. So a graph can
// be drawn again with a few decisions changed, which is how the search varies it and how it is
// shrunk.
#pragma once

#include "qfuse/support/hash.hpp"

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <map>
#include <random>
#include <string_view>
#include <utility>

namespace qfuse::detail::drawing {

using Decisions = std::map<std::uint64_t, std::size_t>;

/// Thrown when the decisions lead to no valid graph.
struct DeadEnd {};

class Choices {
public:
  /// Stands for a decision that is to be made anew.
  static constexpr std::size_t open = std::numeric_limits<std::size_t>::max();

  /// `daring` is the chance that a new decision departs from the usual. At 0 all new ones are 0.
  explicit Choices(Decisions given, double daring = 0, std::uint64_t seed = 0)
      : given_(std::move(given)), daring_(daring), random_(seed) {}

  std::size_t choose(std::uint64_t key, std::size_t count, bool has_usual) {
    if (count < 2) {
      return 0;
    }
    const auto [own, is_new] = made_.try_emplace(key);
    if (const auto given = given_.find(key); is_new && given != given_.end()) {
      own->second = given->second == open ? random_() % count : given->second;
    } else if (is_new && daring_ != 0 && !has_usual) {
      own->second = random_() % count;
    } else if (is_new && std::generate_canonical<double, 32>(random_) < daring_) {
      own->second = 1 + random_() % (count - 1);
    }
    return own->second % count;
  }

  [[nodiscard]] const Decisions& made() const { return made_; }

private:
  Decisions given_;
  Decisions made_;
  double daring_;
  std::mt19937_64 random_;
};

/// The decisions about one thing. `dice / "rank"` is those about a part of it.
class Dice {
public:
  explicit Dice(Choices& choices) : choices_(&choices) {}

  template <class Label>
    requires std::convertible_to<Label, std::string_view> || std::integral<Label>
  Dice operator/(const Label& label) const {
    Dice part = *this;
    if constexpr (std::integral<Label>) {
      part.key_.add(static_cast<std::uint64_t>(label));
    } else {
      part.key_.add(std::string_view(label));
    }
    return part;
  }

  /// A number below `count`, each as likely as another.
  template <std::integral T> [[nodiscard]] T below(T count) const { return choose(count, false); }
  /// The same, but usually 0.
  template <std::integral T> [[nodiscard]] T rarely_below(T count) const {
    return choose(count, true);
  }

  [[nodiscard]] bool coin() const { return below(2) != 0; }
  [[nodiscard]] bool rarely() const { return rarely_below(2) != 0; }

  template <std::copyable T> [[nodiscard]] T one_of(std::initializer_list<T> list) const {
    return list.begin()[below(list.size())];
  }
  /// Usually the first.
  template <std::copyable T> [[nodiscard]] T usually(std::initializer_list<T> list) const {
    return list.begin()[rarely_below(list.size())];
  }

private:
  template <std::integral T> [[nodiscard]] T choose(T count, bool has_usual) const {
    const auto size = static_cast<std::size_t>(count > 0 ? count : 0);
    return static_cast<T>(choices_->choose(key_.value(), size, has_usual));
  }

  Choices* choices_;
  Digest key_;
};

} // namespace qfuse::detail::drawing
