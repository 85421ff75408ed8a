// One way through a pattern: which nodes there are and what connects them, before any has a type.
#pragma once

#include "qfuse/model/onnx.hpp"
#include "qfuse/verify/branches.hpp"
#include "qfuse/verify/choices.hpp"

#include <algorithm>
#include <cstddef>
#include <deque>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace qfuse::detail::drawing {

/// Finds a schema, also for an operator that the user has defined.
using SchemaOf = std::function<const onnx::OpSchema*(Op)>;

struct Site;

/// The place of a value.
struct Slot {
  Dice dice;
  Site* producer = nullptr;
  std::size_t port = 0;
  std::string name{};
  std::vector<const Form*> tests{};
  /// The slot that this one turned out to be.
  Slot* same = nullptr;

  Slot& real() { return same == nullptr ? *this : same->real(); }

  [[nodiscard]] const Form* test(Form::Kind kind) const {
    const auto found = std::ranges::find(tests, kind, &Form::kind);
    return found == tests.end() ? nullptr : *found;
  }

  [[nodiscard]] bool is_constant() const {
    using enum Form::Kind;
    return test(constant) != nullptr || test(splat) != nullptr || test(list) != nullptr;
  }
};

/// The place of a node. Null slots are those of which the pattern says nothing.
struct Site {
  Dice dice;
  Op op{};
  std::vector<Slot*> inputs{};
  std::vector<Slot*> outputs{};
  /// It has no inputs but those.
  bool is_closed = false;
  /// Those on its attributes.
  std::vector<const Form*> clauses{};
};

class Layout {
public:
  std::deque<Slot> slots;
  std::deque<Site> sites;
  Branches branches;

  /// Its arguments must outlive it.
  Layout(const Form& form, const Dice& dice, const SchemaOf& schema_of) : schema_of_(&schema_of) {
    Slot* link = nullptr;
    expand(form, &slots.emplace_back(dice / "root"), {dice, &link});
    // A pattern may test no more than the result, and a rule is still tried at a node.
    site_of(&slots.front(), dice / "root");
    for (Site& site : sites) {
      settle(site);
    }
  }

private:
  using enum Form::Kind;

  /// Where in the pattern a part stands.
  struct Place {
    Dice dice;
    /// What `previous` stands for, or null until its first mention.
    Slot** link;
    /// In a repeated step, a name is a range and ties nothing together.
    bool binds = true;

    Place operator/(std::size_t part) const { return {dice / part, link, binds}; }
  };

  /// Gives a node an operator if the pattern has left that open.
  static void settle(Site& site) {
    const std::size_t needed = site.inputs.size();
    if (site.op == Op{}) {
      site.op = needed > 2
                    ? (site.dice / "op").one_of<Op>({"Sum", "Concat", "Where", "Conv", "Gemm"})
                : needed == 2 || (!site.is_closed && (site.dice / "binary").coin())
                    ? (site.dice / "op")
                          .one_of<Op>({"Add", "Mul", "Sub", "Div", "Max", "MatMul", "Conv",
                                       "Concat", "Reshape", "Gather", "Expand", "Pow"})
                    : (site.dice / "op")
                          .one_of<Op>({"Neg", "Relu", "Identity", "Sigmoid", "Transpose", "Softmax",
                                       "Cast", "ReduceMean", "MaxPool", "Flatten"});
    }
  }

  std::size_t choose(const Form& form, const Place& at) {
    const std::size_t way = (at.dice / "way").below(way_count(form));
    if (way_count(form) > 1) {
      branches.insert(branch_name(form, way));
    }
    return way;
  }

  Site& site_of(Slot* slot, const Dice& dice) {
    Slot& result = slot->real();
    if (result.producer == nullptr) {
      result.producer = &sites.emplace_back(dice / "node");
      port_at(result.producer->outputs, result.port) = &result;
    }
    return *result.producer;
  }

  static Slot*& port_at(std::vector<Slot*>& ports, std::size_t port) {
    ports.resize(std::max(ports.size(), port + 1));
    return ports[port];
  }

  Slot* operand(Site& site, std::size_t port) {
    Slot*& slot = port_at(site.inputs, port);
    return slot = slot != nullptr ? &slot->real() : &slots.emplace_back(site.dice / port);
  }

  /// If both have a producer, that of `kept` stays.
  static void merge(Slot* kept, Slot* other) {
    Slot& into = kept->real();
    Slot& from = other->real();
    if (&into != &from) {
      from.same = &into;
      into.tests.insert(into.tests.end(), from.tests.begin(), from.tests.end());
      if (into.producer == nullptr) {
        into.producer = from.producer;
        into.port = from.port;
      }
    }
  }

  /// Returns false if the name and its pattern have been met before.
  bool bind(const Form& form, Slot* slot, const Place& at) {
    if (!at.binds) {
      return true;
    }
    auto& [first, patterns] = names_.try_emplace(form.name, slot, Branches{}).first->second;
    Slot& own = slot->real();
    if (Slot& known = first->real(); known.producer != nullptr && own.port != known.port) {
      // Another result of one node.
      Slot*& result = port_at(known.producer->outputs, own.port);
      result != nullptr ? merge(result, &own) : void(result = &own);
      own.producer = known.producer;
    } else {
      merge(&known, &own);
    }
    slot->real().name = form.name;
    const std::string text = to_text(form.parts.front(), 8);
    return text.empty() || patterns.insert(text).second;
  }

  void expand(const Form& form, Slot* slot, const Place& at) {
    switch (form.kind) {
    case anything:
    case more_inputs: break;
    case node: expand_node(form, slot, at); break;
    case all:
      for (std::size_t part = 0; part < form.parts.size(); ++part) {
        expand(form.parts[part], slot, at / part);
      }
      break;
    case one: {
      const std::size_t way = choose(form, at);
      expand(form.parts[way], slot, at / way);
    } break;
    case custom: expand_custom(form, slot, at); break;
    case name:
      if (bind(form, slot, at)) {
        expand(form.parts.front(), slot, at);
      }
      break;
    case output:
      if (slot->real().producer == nullptr) {
        slot->real().port = static_cast<std::size_t>(form.numbers.front());
      }
      expand(form.parts.front(), slot, at);
      break;
    case input:
    case either_order:
    case some_input:
    case every_input: expand_inputs(form, site_of(slot, at.dice), at); break;
    case chain: expand_first(form.parts.front(), steps_back(form, 1, slot, at), at / 0); break;
    case forward:
      expand_first(form.parts.front(), slot, at / 0);
      merge(slot, steps_back(form, 1, &slots.emplace_back(at.dice / "end"), at));
      break;
    case previous: *at.link != nullptr ? merge(*at.link, slot) : void(*at.link = slot); break;
    case repeat: step(form, slot, at); break;
    case siblings: expand_siblings(form, slot, at); break;
    case read_by: expand_reader(form.parts.front(), slot, at); break;
    case attribute:
    case default_attribute:
    case has_attribute:
    case parameter: site_of(slot, at.dice).clauses.push_back(&form); break;
    default: slot->real().tests.push_back(&form);
    }
  }

  void expand_first(const Form& form, Slot* slot, const Place& at) {
    Slot* link = nullptr;
    expand(form, slot, {at.dice, &link, at.binds});
  }

  void expand_node(const Form& form, Slot* slot, const Place& at) {
    Site& site = site_of(slot, at.dice);
    if (site.op == Op{} && !form.name.empty()) {
      const std::string chosen = ops_in(form.name)[choose(form, at)];
      site.op = OpAccess::spelled(*intern(chosen));
    }
    std::size_t port = 0;
    bool is_open = false;
    for (std::size_t index = 0; index < form.parts.size(); ++index) {
      const Form& part = form.parts[index];
      expand(part, part.is_clause ? slot : operand(site, port), at / index);
      port += part.kind == either_order ? 2 : part.is_clause ? 0 : 1;
      is_open = is_open || part.kind == more_inputs;
    }
    site.is_closed = site.is_closed || (port != 0 && !is_open);
  }

  void expand_inputs(const Form& form, Site& site, const Place& at) {
    if (form.kind == input) {
      expand(form.parts[0], operand(site, static_cast<std::size_t>(form.numbers[0])), at / 0);
    } else if (form.kind == either_order) {
      const std::size_t first = choose(form, at);
      expand(form.parts[0], operand(site, first), at / 0);
      expand(form.parts[1], operand(site, 1 - first), at / 1);
    } else if (const std::size_t count = input_count(site); form.kind == some_input) {
      expand(form.parts[0], operand(site, (at.dice / "port").below(count)), at / 0);
    } else {
      for (std::size_t port = 0; port < count; ++port) {
        expand(form.parts[0], operand(site, port), {at.dice / port, at.link, false});
      }
      site.is_closed = true;
    }
  }

  [[nodiscard]] std::size_t input_count(Site& site) const {
    settle(site);
    const onnx::OpSchema* schema = (*schema_of_)(site.op);
    const int least = schema != nullptr ? schema->min_input() : 1;
    const int most = schema != nullptr ? std::min(schema->max_input(), least + 2) : 2;
    const auto drawn =
        static_cast<std::size_t>(least + (site.dice / "count").below(most - least + 1));
    return site.is_closed ? site.inputs.size() : std::max(site.inputs.size(), drawn);
  }

  /// A matcher is code. It may accept its one part as it is, or some node that reads its parts.
  void expand_custom(const Form& form, Slot* slot, const Place& at) {
    const bool has_node = form.parts.size() > 1 || (at.dice / "node").coin();
    for (std::size_t port = 0; port < form.parts.size(); ++port) {
      expand(form.parts[port], has_node ? operand(site_of(slot, at.dice), port) : slot, at / port);
    }
    if (has_node) {
      site_of(slot, at.dice);
    }
  }

  void expand_siblings(const Form& form, Slot* slot, const Place& at) {
    Slot* source = step(form.parts[1], slot, {at.dice / 1, at.link, false});
    for (std::size_t more = 2 + (at.dice / "count").below(2U); more > 1; --more) {
      Slot* end = &slots.emplace_back(at.dice / "end" / more);
      merge(source, step(form.parts[1], end, {at.dice / more, at.link, false}));
    }
    expand(form.parts[0], source, at / 0);
  }

  void expand_reader(const Form& form, Slot* slot, const Place& at) {
    Slot* link = slot;
    Slot* result = &slots.emplace_back(at.dice / "reader");
    expand(form, result, {at.dice / 0, &link, at.binds});
    if (!form.links) {
      Site& reader = site_of(result, at.dice / 0);
      merge(slot, operand(reader, (at.dice / "port").rarely_below(input_count(reader))));
    }
  }

  /// Expands the steps from the last down to `first`, and returns what that one reads.
  Slot* steps_back(const Form& form, std::size_t first, Slot* slot, const Place& at) {
    for (std::size_t index = form.parts.size(); index-- > first;) {
      slot = step(form.parts[index], slot, at / index);
    }
    return slot;
  }

  /// Expands a step of a chain that gives `slot`, and returns what the step before it must give.
  Slot* step(const Form& form, Slot* slot, const Place& at) {
    if (form.kind == chain || form.kind == forward) {
      return steps_back(form, 0, slot, at);
    }
    if (form.kind == one) {
      const std::size_t way = choose(form, at);
      return step(form.parts[way], slot, at / way);
    }
    if (form.kind == repeat) {
      const std::int64_t least = std::max<std::int64_t>(form.numbers[0], 1);
      const std::int64_t more = std::min<std::int64_t>(form.numbers[1] - least, 2);
      const bool is_taken = form.numbers[0] != 0 || choose(form, at) != 0;
      const std::int64_t count = is_taken ? least + (at.dice / "count").rarely_below(more + 1) : 0;
      for (std::int64_t turn = 0; turn < count; ++turn) {
        slot =
            step(form.parts[0], slot, {at.dice / turn, at.link, at.binds && form.numbers[1] == 1});
      }
      return slot;
    }
    if (form.kind == name) {
      bind(form, slot, at);
      return step(form.parts.front(), slot, at);
    }
    if (form.kind == all &&
        std::ranges::none_of(form.parts.begin() + 1, form.parts.end(), &Form::links)) {
      Slot* before = step(form.parts.front(), slot, at / 0);
      for (std::size_t part = 1; part < form.parts.size(); ++part) {
        expand(form.parts[part], slot, at / part);
      }
      return before;
    }
    Slot* link = nullptr;
    expand(form, slot, {at.dice, &link, at.binds});
    return link != nullptr ? link : operand(site_of(slot, at.dice), 0);
  }

  const SchemaOf* schema_of_;
  /// For each name its slot, and the patterns that have been expanded under it.
  std::map<std::string, std::pair<Slot*, Branches>> names_;
};

} // namespace qfuse::detail::drawing
