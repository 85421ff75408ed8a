// Makes a model of a layout. Each node asks its operands for the types that it needs, and onnx's
// inference then gives it its own.
#pragma once

#include "qfuse/model/api.hpp"
#include "qfuse/model/operand_types.hpp"
#include "qfuse/runtime/runner.hpp"
#include "qfuse/verify/operands.hpp"
#include "qfuse/verify/varied_feeds.hpp"

#include <algorithm>
#include <cctype>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace qfuse::detail::drawing {

class GraphDrawer {
public:
  BaseFeed base;
  /// All must outlive it. Every extent that it draws is static. It counts its `nodes`, which says
  /// how close a dead end came.
  GraphDrawer(Model& model, Editor& edit, const SchemaOf& schema_of, const Dice& dice,
              std::size_t& nodes)
      : model_(&model), edit_(&edit), schema_of_(&schema_of), dice_(dice), nodes_(&nodes) {
    using enum ElementType;
    usual_.element =
        (dice / "element").usually({float32, float16, float64, int32, int64, int8, uint8, boolean});
    const bool is_square = (dice / "square").rarely();
    for (int axis = (dice / "rank").one_of({1, 0, 2, 2, 2, 3, 3, 4, 4, 4, 5}); axis > 0; --axis) {
      usual_.shape.push_back((dice / "extent" / (is_square ? 0 : axis)).one_of({2, 1, 3, 4}));
    }
  }

  /// Returns the result of the pattern's root.
  Value draw(Layout& layout) {
    for (Slot& slot : layout.slots) {
      if (slot.real().producer != nullptr) {
        resolve(slot, usual_);
      }
    }
    std::map<ValueId, const Slot*> slots;
    for (const auto& [slot, value] : values_) {
      slots[value.id()] = slot;
    }
    const std::size_t limit = model_->graph.id_limit();
    for (std::size_t id = 0; id < limit; ++id) {
      if (const Value value = model_->graph[static_cast<ValueId>(id)]) {
        add_reader(value, slots[value.id()]);
      }
    }
    return values_.at(&layout.slots.front().real());
  }

private:
  /// Whatever nothing reads becomes an output, and now and then what is read already.
  void add_reader(Value value, const Slot* slot) {
    const Dice dice =
        (slot != nullptr ? slot->dice : dice_ / static_cast<std::size_t>(value.id())) / "reader";
    const auto has = [&](Form::Kind test) {
      return slot != nullptr && slot->test(test) != nullptr;
    };
    const bool is_needed = has(Form::Kind::graph_output) ||
                           (value.use_count() == 0 &&
                            (value.port() == 0 || slot != nullptr || !(dice / "idle").rarely()));
    if (value.is_graph_input() ||
        !(is_needed || (!has(Form::Kind::single_use) && dice.rarely() && (dice / 1).coin()))) {
      return;
    }
    if (!has(Form::Kind::graph_output) && (!value.producer() || (dice / "behind").rarely())) {
      const Type type = value.type();
      value =
          edit_->add(type.element == ElementType::float32 ? Op("Neg") : Op("Identity"), {value});
      edit_->set_type(value, type);
    }
    edit_->rename(value, new_name("y"));
    edit_->add_output(value);
  }

  std::string new_name(const std::string& stem) {
    std::string name = stem;
    for (int number = 2; !names_.insert(name).second; ++number) {
      name = stem + std::to_string(number);
    }
    return name;
  }

  /// What inference has found, or else what was wished for.
  [[nodiscard]] Shape shape_of(Value value) const {
    return is_static(value) ? *value.shape() : guesses_.at(value.id());
  }

  Value resolve(Slot& place, const Wish& given) {
    Slot& slot = place.real();
    if (!values_.contains(&slot)) {
      const Wish wish = with_tests(slot, given);
      slot.producer != nullptr ? add_node(*slot.producer, wish)
                               : void(values_[&slot] = add_leaf(slot, wish));
    }
    return values_.contains(&slot) ? values_.at(&slot) : throw DeadEnd{};
  }

  Wish with_tests(const Slot& slot, Wish wish) {
    const Shape before = wish.shape;
    for (const Form* test : slot.tests) {
      const Ints& numbers = test->numbers;
      const std::int64_t least_rank = test->kind == Form::Kind::rank    ? numbers[0]
                                      : test->kind == Form::Kind::shape ? std::ssize(numbers)
                                                                        : 0;
      if (std::ssize(wish.shape) < least_rank && wish.shape.size() < wish.larger.size()) {
        wish.shape = wish.larger;
      }
      if (test->kind == Form::Kind::element &&
          !contains(numbers, static_cast<std::int64_t>(wish.element))) {
        wish.element =
            element_type_numbered(numbers[(slot.dice / "element").below(numbers.size())]);
      } else if (test->kind == Form::Kind::rank) {
        wish.shape = with_rank(wish.shape, static_cast<std::size_t>(numbers[0]),
                               static_cast<std::size_t>(numbers[1]), slot.dice);
      } else if (test->kind == Form::Kind::shape) {
        wish.shape = with_rank(wish.shape, numbers.size(), numbers.size(), slot.dice);
        for (std::size_t axis = 0; axis < numbers.size(); ++axis) {
          const std::string& name = test->extent_names[axis];
          std::int64_t& extent = wish.shape[axis];
          extent = !name.empty()              ? extents_.emplace(name, extent).first->second
                   : numbers[axis] != dynamic ? numbers[axis]
                                              : extent;
        }
      }
    }
    if (wish.numbers && wish.shape != before && !wish.numbers->empty()) {
      wish.numbers = OperandWishes::among(wish.shape, slot.dice, *wish.numbers).numbers;
    }
    return wish;
  }

  Tensor contents(const Slot& slot, const Wish& wish, bool is_constant) {
    if (!is_numeric(wish.element) ||
        element_count(wish.shape).value_or(most_elements) >= most_elements) {
      throw DeadEnd{};
    }
    if (const Form* list = slot.test(Form::Kind::list)) {
      Reals numbers;
      std::ranges::transform(list->literals, std::back_inserter(numbers), &Literal::number);
      return Tensor::list(numbers).cast(wish.element);
    }
    if (const Form* splat = slot.test(Form::Kind::splat)) {
      return broadcast(Tensor::scalar(splat->literals[0].number()), wish.shape).cast(wish.element);
    }
    using enum Numbers;
    const Numbers kind =
        is_constant
            ? (slot.dice / "numbers")
                  .usually({quarters, normal, halves, positive, negative, zeros, ones, large, tiny})
        : is_floating(wish.element) ? quarters
                                    : (slot.dice / "numbers").usually({quarters, halves, large});
    const std::uint64_t seed = (slot.dice / "seed").below(16U) + 16 * names_.size();
    const Tensor drawn = wish.numbers ? Tensor(wish.shape, *wish.numbers).cast(wish.element)
                                      : drawn_tensor(kind, wish.element, wish.shape, seed);
    const Form* same = slot.test(Form::Kind::constant);
    return same != nullptr && !same->name.empty()
               ? constants_.emplace(same->name, drawn).first->second
               : drawn;
  }

  Value add_leaf(const Slot& slot, const Wish& wish) {
    enum Way : std::uint8_t { input, constant, computed, again };
    const Dice dice = slot.dice / "leaf";
    const Way way = slot.is_constant()                              ? constant
                    : slot.test(Form::Kind::graph_input) != nullptr ? input
                    : wish.is_weight ? (dice.rarely() && (dice / 1).coin() ? input : constant)
                                     : dice.usually({input, constant, computed, again});
    const Tensor tensor = contents(slot, wish, way == constant);
    const Type type{tensor.element_type(), tensor.shape()};
    for (const Value earlier : model_->graph.inputs()) {
      if (way == again && earlier.type() == type && !wish.numbers) {
        return earlier;
      }
    }
    const std::string name = new_name(!slot.name.empty() ? slot.name : way == constant ? "c" : "x");
    if (way == constant) {
      return edit_->add_constant(tensor, name);
    }
    base.feed[name] = tensor;
    // A runtime need not check that a bias is as long as it should be.
    if (wish.numbers || wish.is_weight) {
      base.fixed.insert(name);
    }
    Value value = edit_->add_input(name, type);
    if (way == computed && !wish.numbers) {
      value =
          edit_->add(type.element == ElementType::float32 ? Op("Neg") : Op("Identity"), {value});
      edit_->set_type(value, type);
    }
    return value;
  }

  struct Port {
    std::size_t index;
    /// In lower case.
    std::string name;
    const onnx::OpSchema::FormalParameter* formal;
    Slot* slot;
  };

  /// The inputs that a node gets, in the order in which they are drawn.
  std::vector<Port> ports_of(Site& site, const onnx::OpSchema* schema, Parameters& parameters) {
    const std::size_t formals = schema != nullptr ? schema->inputs().size() : 0;
    const bool is_variadic =
        formals != 0 && schema->inputs().back().GetOption() == onnx::OpSchema::Variadic;
    const std::size_t usual = schema == nullptr ? 1
                              : is_variadic ? formals + (site.dice / "inputs").one_of({1U, 0U, 2U})
                                            : formals;
    std::vector<Port> ports;
    for (std::size_t index = 0; index < std::max(site.inputs.size(), usual); ++index) {
      const auto* formal = index < formals || is_variadic
                               ? &schema->inputs()[std::min(index, formals - 1)]
                               : nullptr;
      std::string name = formal == nullptr                       ? ""
                         : formal->GetName() == "constant_value" ? "value"
                                                                 : formal->GetName();
      std::ranges::transform(name, name.begin(), [](unsigned char letter) {
        return static_cast<char>(std::tolower(letter));
      });
      Slot* slot = index < site.inputs.size() && site.inputs[index] != nullptr
                       ? &site.inputs[index]->real()
                       : nullptr;
      const bool is_optional = formal != nullptr && formal->GetOption() == onnx::OpSchema::Optional;
      const bool is_rare = is_among(name, "roi|sizes|training_mode");
      const bool is_present = slot != nullptr ? slot->test(Form::Kind::absent) == nullptr
                              : parameters.is_given(name) && is_optional ? parameters.is_set(name)
                              : !is_optional     ? index < formals || !site.is_closed
                              : site.is_closed   ? false
                              : name == "scales" ? !(site.dice / "sizes").rarely()
                              : is_rare          ? (site.dice / name).rarely()
                                                 : (site.dice / name).coin();
      if (index != 0 && !name.empty()) {
        parameters.note_input(name, is_present,
                              slot != nullptr ? slot->test(Form::Kind::list) : nullptr);
      }
      if (is_present) {
        ports.push_back({index, name, formal,
                         slot != nullptr ? slot : &free_slots_.emplace_back(site.dice / index)});
      }
    }
    if (broadcasts(site.op.name())) {
      // The operand that has the least freedom goes first, and the others fit it.
      std::ranges::stable_sort(ports, {}, [&](const Port& port) {
        return values_.contains(port.slot)      ? 0
               : port.slot->producer != nullptr ? 1
               : port.slot->is_constant()       ? 3
                                                : 2;
      });
    }
    return ports;
  }

  /// One that the schema allows: that of an earlier operand or of the result, if they must agree.
  [[nodiscard]] ElementType element_for(const Port& port,
                                        const std::map<std::string, ElementType>& bound,
                                        const Dice& dice) const {
    using enum ElementType;
    if (port.formal == nullptr) {
      return usual_.element;
    }
    std::vector<ElementType> allowed;
    for (const ElementType type : {float32, int64, uint8, int8, int32, boolean, float16, float64}) {
      if (allows(*port.formal, type)) {
        allowed.push_back(type);
      }
    }
    const auto found = bound.find(port.formal->GetTypeStr());
    const ElementType wanted = found != bound.end() ? found->second : usual_.element;
    if (allowed.empty()) {
      throw DeadEnd{};
    }
    const bool fits = std::ranges::count(allowed, wanted) != 0;
    return fits && (found != bound.end() || !(dice / "other").rarely())
               ? wanted
               : allowed[fits || allowed.front() == uint8 ? dice.below(allowed.size())
                                                          : dice.rarely_below(allowed.size())];
  }

  void add_node(Site& site, const Wish& result) {
    const onnx::OpSchema* schema = (*schema_of_)(site.op);
    if (!begun_.insert(&site).second ||
        (site.op.is_standard() && (schema == nullptr || schema->Deprecated()))) {
      throw DeadEnd{};
    }
    Parameters parameters(site, schema, model_->graph.opset(), {result.element, result.shape});
    const OperandWishes wishes(site, parameters);
    std::map<std::string, ElementType> bound;
    if (schema != nullptr) {
      bound[schema->outputs().front().GetTypeStr()] = result.element;
    }
    std::vector<Value> inputs;
    Shape before;
    for (const Port& port : ports_of(site, schema, parameters)) {
      const bool is_first = inputs.empty();
      Wish wish = is_first ? wishes.first(result)
                           : wishes.other(port.index, port.name, before, port.slot->is_constant());
      const ElementType element = element_for(port, bound, site.dice / "element" / port.index);
      // Such integers may be sizes or places, which a kernel need not check.
      if (wish.is_guess && site.op.is_standard() && !is_floating(element) &&
          element != ElementType::boolean) {
        throw DeadEnd{};
      }
      const bool divides =
          port.index == 1 && is_among(site.op.name(), "Div|Mod") && !is_floating(element);
      wish = divides ? OperandWishes::among(wish.shape, port.slot->dice,
                                            {2, 3, 1, element == ElementType::uint8 ? 5.0 : -2.0})
                     : wish;
      wish.element = element;
      inputs.resize(std::max(inputs.size(), port.index + 1));
      const Value input = inputs[port.index] = resolve(*port.slot, wish);
      before = shape_of(input);
      parameters.data = is_first ? before
                        : broadcasts(site.op.name())
                            ? broadcast_shape(parameters.data, before).value_or(before)
                            : parameters.data;
      bound[port.formal != nullptr ? port.formal->GetTypeStr() : ""] = input.element_type();
    }
    const Attributes attributes = parameters.attributes();
    const Node node =
        edit_->add_node(site.op, inputs, output_count(site, schema, parameters), attributes);
    require_safe_divisor(node);
    infer_shapes(*model_);
    for (const Value output : node.outputs()) {
      note_result(site, output, inputs.empty() ? result.shape : parameters.data, schema != nullptr);
    }
    ++*nodes_;
  }

  static std::size_t output_count(const Site& site, const onnx::OpSchema* schema,
                                  const Parameters& parameters) {
    const bool has_more = is_among(site.op.name(), "MaxPool|Dropout|LayerNormalization|Unique") &&
                          (site.dice / "results").rarely();
    const std::size_t count =
        schema == nullptr ? 1
        : site.op == "Split"
            ? parameters.parts()
            : static_cast<std::size_t>(has_more ? schema->max_output() : schema->min_output());
    return std::max(count, site.outputs.size());
  }

  /// An integer division by zero would end the process.
  void require_safe_divisor(Node node) const {
    const Value divisor = node.input(1);
    if ((node.is("Div") || node.is("Mod")) && !is_floating(divisor.element_type())) {
      const bool is_fixed = divisor.is_graph_input() && base.fixed.contains(divisor.name());
      const Tensor* numbers = is_fixed ? &base.feed.at(divisor.name()) : divisor.constant();
      if (numbers == nullptr || contains(numbers->to_vector<std::int64_t>(), 0)) {
        throw DeadEnd{};
      }
    }
  }

  /// Where inference finds no shape, the node is not valid, or its shape depends on numbers.
  void note_result(const Site& site, Value output, const Shape& guess, bool has_schema) {
    const std::vector<Value> inputs = output.producer().inputs();
    const auto hides_shape = [](Value input) {
      return input && (!is_static(input) ||
                       (input.constant() == nullptr && input.element_type() == ElementType::int64 &&
                        input.rank() < 2));
    };
    if (!has_schema && !inputs.empty()) {
      edit_->set_type(output, {inputs.front().element_type()});
    }
    if (output.element_type() == ElementType::unknown ||
        (is_static(output) ? *element_count(*output.shape()) == 0 ||
                                 *element_count(*output.shape()) >= most_elements
                           : has_schema && std::ranges::none_of(inputs, hides_shape) &&
                                 !is_among(site.op.name(), "NonZero|Unique|Compress"))) {
      throw DeadEnd{};
    }
    guesses_[output.id()] = guess;
    Slot* slot = output.port() < site.outputs.size() ? site.outputs[output.port()] : nullptr;
    if (slot != nullptr) {
      values_.emplace(&slot->real(), output);
    }
    edit_->rename(
        output, new_name(slot != nullptr && !slot->real().name.empty() ? slot->real().name : "t"));
  }

  static constexpr std::int64_t most_elements = 1 << 16;

  Model* model_;
  Editor* edit_;
  const SchemaOf* schema_of_;
  Dice dice_;
  std::size_t* nodes_;
  /// The type that most values of this graph have.
  Wish usual_;
  std::deque<Slot> free_slots_;
  std::map<const Slot*, Value> values_;
  std::set<const Site*> begun_;
  std::map<ValueId, Shape> guesses_;
  std::map<std::string, std::int64_t> extents_;
  std::map<std::string, Tensor> constants_;
  std::set<std::string> names_;
};

} // namespace qfuse::detail::drawing
