// The symbols for dynamic extents, and what some of them are known to stand for.
#pragma once

#include "qfuse/shapes/extent_terms.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <utility>

namespace qfuse::detail::symbolic {

/// What a term cannot express becomes a symbol of its own, the same for the same operands.
class SymbolTable {
public:
  Term fresh() { return monomial(1, {count_++}); }

  /// a + b
  Term total(const Term& a, const Term& b) {
    const Term plain = sum(a, b);
    return plain.known || !is_extent(a) || !is_extent(b) ? plain : compound(Kind::sum, {a, b});
  }

  /// whole - part
  [[nodiscard]] Term rest(const Term& whole, const Term& part) const {
    std::set<Term> parts = operands(Kind::sum, whole);
    return parts.size() == 2 && parts.erase(part) == 1 ? *parts.begin() : sum(whole, part, -1);
  }

  Term least(const Term& a, const Term& b) {
    if (!is_extent(a) || !is_extent(b)) {
      return {};
    }
    if (a.is_constant() && b.is_constant()) {
      return std::min(a, b);
    }
    return is_at_most(a, b) ? a : is_at_most(b, a) ? b : compound(Kind::least, {a, b});
  }

  /// Either of two symbols may be 1, so their result is a third. It stands for the set of all that
  /// went into it, so that a residual connection leads back to the same one.
  Term broadcast(const Term& a, const Term& b) {
    if (b == 1 || (a.is_constant() && a != 1) || a == b || is_cut_short(b, a)) {
      return a;
    }
    if (a == 1 || b.is_constant() || is_cut_short(a, b)) {
      return b;
    }
    constexpr std::size_t most_sources = 16;
    std::set<Term> sources = operands(Kind::broadcast, a);
    sources.merge(operands(Kind::broadcast, b));
    const bool fits = a.known && b.known && sources.size() <= most_sources;
    return fits ? compound(Kind::broadcast, std::move(sources)) : Term();
  }

private:
  enum class Kind : std::uint8_t { sum, least, broadcast };
  using Compound = std::pair<Kind, std::set<Term>>;

  static bool is_extent(const Term& term) { return term.known && term.factor >= 0; }

  Term compound(Kind kind, std::set<Term> parts) {
    if (parts.size() < 2) {
      return {};
    }
    const auto [entry, is_new] = symbols_.try_emplace({kind, std::move(parts)});
    if (is_new) {
      entry->second = fresh();
      meanings_[entry->second] = &entry->first;
    }
    return entry->second;
  }

  /// Those of a compound of this kind, or else the term alone.
  [[nodiscard]] std::set<Term> operands(Kind kind, const Term& term) const {
    const auto found = meanings_.find(term);
    return found != meanings_.end() && found->second->first == kind ? found->second->second
                                                                    : std::set{term};
  }

  [[nodiscard]] bool is_at_most(const Term& a, const Term& b) const {
    return operands(Kind::least, a).contains(b) || operands(Kind::sum, b).contains(a) || a == b;
  }

  /// Whether `a` is the lesser of `b` and a positive number, as a table of positions is once it is
  /// cut to the length of the input.
  [[nodiscard]] bool is_cut_short(const Term& a, const Term& b) const {
    const std::set<Term> parts = operands(Kind::least, a);
    return !b.is_constant() && parts.contains(b) &&
           std::ranges::any_of(parts, &Term::is_positive_constant);
  }

  std::size_t count_ = 0;
  std::map<Compound, Term> symbols_;
  std::map<Term, const Compound*> meanings_;
};

} // namespace qfuse::detail::symbolic
