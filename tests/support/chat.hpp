// A small Llama with random weights and a cache, in the form that tracing exporters write.
#pragma once

#include "qfuse/qfuse.hpp"

#include <cmath>
#include <random>
#include <sstream>
#include <string>

namespace qfuse::testing {

struct Chat {
  bool biases = false;
  bool rotary = true;
  /// Of 4 query heads.
  int key_heads = 2;
  /// Each token sees only so many before it.
  int window = 1000;
  /// The stems of the caches' names.
  std::string past = "past_key_values";
  std::string present = "present";

  static constexpr std::int64_t words = 320;

  [[nodiscard]] Model model() const {
    Model made = from_text(text(), 18);
    std::mt19937 random(1);
    edit_graph(made.graph, [&](Editor& edit) {
      for (const Node node : made.graph.nodes()) {
        if (node.is("ConstantOfShape")) {
          edit.replace(node, edit.add_constant(drawn(node, random)));
        }
      }
    });
    return parse(serialize(made));
  }

private:
  /// A normalization's gain has an outlier channel, as in trained models.
  static Tensor drawn(Node place, std::mt19937& random) {
    const Shape shape = place.input(0).constant()->to_vector<std::int64_t>();
    const bool is_gain = place.output().name().starts_with("gain");
    Floats numbers(
        static_cast<std::size_t>(shape.front() * (shape.size() == 2 ? shape.back() : 1)));
    for (float& number : numbers) {
      number = std::normal_distribution<float>(is_gain ? 1 : 0, 0.1F)(random);
    }
    numbers[3] *= is_gain ? 8 : 1;
    return {shape, numbers};
  }

  static std::string weight(const std::string& name, int rows, int columns = 0) {
    std::ostringstream out;
    out << name << "_shape = Constant<value_ints = [" << rows;
    out << (columns == 0 ? "" : ", " + std::to_string(columns)) << "]>() ";
    return out.str() + name + " = ConstantOfShape(" + name + "_shape)\n";
  }

  static std::string norm(const std::string& x, const std::string& y) {
    return weight("gain" + y, 64) + y + "2 = Pow(" + x + ", two) " + y + "m = ReduceMean(" + y +
           "2, last) " + y + "e = Add(" + y + "m, epsilon) " + y + "r = Sqrt(" + y + "e) " + y +
           "n = Div(" + x + ", " + y + "r) " + y + " = Mul(gain" + y + ", " + y + "n)\n";
  }

  [[nodiscard]] std::string heads(const std::string& y, int count, bool turns) const {
    std::string nodes = weight("w$", 64, 16 * count) + weight("b$", 16 * count) +
                        "$p = MatMul(a#, w$) " +
                        (biases ? "$b = Add($p, b$)" : "$b = Identity($p)") +
                        " $s = Constant<value_ints = [0, 0, " + std::to_string(count) +
                        ", 16]>()"
                        " $r = Reshape($b, $s) $t = Transpose<perm = [0, 2, 1, 3]>($r) ";
    nodes += turns
                 ? "$1 = Slice($t, zero, eight, last) $2 = Slice($t, eight, end, last) $n = Neg($2)"
                   " $j = Concat<axis = -1>($n, $1) $c = Mul($t, cos) $d = Mul($j, sin) $ = "
                   "Add($c, $d)\n"
                 : "$ = Identity($t)\n";
    return with(nodes, "$", y);
  }

  [[nodiscard]] std::string cached(const std::string& y, const std::string& kind) const {
    const std::string now = "\"" + present + ".#." + kind + "\"";
    return with(
        now + " = Concat<axis = -2>(\"" + past + ".#." + kind + "\", $) $size = Shape(" + now +
            ") $batch = Gather($size, zero) $keys = Gather($size, third) $u = Unsqueeze(" + now +
            ", third) $e = Expand($u, copies) $to = Concat<axis = 0>($batch, four, $keys, sixteen)"
            " $all = Reshape($e, $to)\n",
        "$", y);
  }

  [[nodiscard]] std::string layer(int index) const {
    const std::string nodes =
        norm("x#", "a#") + heads("q#_", 4, rotary) + heads("k#_", key_heads, rotary) +
        heads("v#_", key_heads, false) + cached("k#_", "key") + cached("v#_", "value") + R"(
        turned# = Transpose<perm = [0, 1, 3, 2]>(k#_all)  scores# = MatMul(q#_, turned#)
        scaled# = Mul(scores#, quarter)  cut# = Slice(seen, zero, k#_keys, last)  bias# = Where(cut#, nought, hidden)
        masked# = Add(scaled#, bias#)  shares# = Softmax(masked#)  nan# = IsNaN(shares#)  clean# = Where(nan#, nought, shares#)
        mixed# = MatMul(clean#, v#_all)  back# = Transpose<perm = [0, 2, 1, 3]>(mixed#)  merged# = Reshape(back#, flat) )" +
        weight("wo#", 64, 64) + "o# = MatMul(merged#, wo#)  h# = Add(x#, o#) " + norm("h#", "f#") +
        weight("wg#", 64, 128) + weight("wu#", 64, 128) + weight("wd#", 128, 64) +
        "g# = MatMul(f#, wg#)  sg# = Sigmoid(g#)  gate# = Mul(g#, sg#)  u# = MatMul(f#, wu#)  z# = "
        "Mul(gate#, u#)"
        " d# = MatMul(z#, wd#)  x" +
        std::to_string(index + 1) + " = Add(h#, d#)\n";
    return with(nodes, "#", std::to_string(index));
  }

  [[nodiscard]] std::string caches(const std::string& stem, const std::string& length) const {
    std::string list;
    for (const char* name : {".0.key", ".0.value", ".1.key", ".1.value"}) {
      list +=
          with(with(with(", float[B,H,L,16] \"$\"", "H", std::to_string(key_heads)), "L", length),
               "$", stem + name);
    }
    return list;
  }

  [[nodiscard]] std::string text() const {
    const std::string graph =
        "g (int64[B,S] input_ids, int64[B,T] attention_mask, int64[B,S] position_ids" +
        caches(past, "P") + ") => (float[B,S,320] logits" + caches(present, "T") +
        ") <int64[5] copies = {1, 1, " + std::to_string(4 / key_heads) +
        ", 1, 1}, int64 window = {" + std::to_string(window) + R"(},
        int64[1] zero = {0}, int64[1] second = {1}, int64[1] third = {2}, int64[1] four = {4}, int64[1] eight = {8},
        int64[1] sixteen = {16}, int64[1] end = {99}, int64[1] last = {-1}, int64[3] flat = {0, 0, 64}, int64[2] middle = {1, 2},
        int64 i0 = {0}, int64 i1 = {1}, int64 i2 = {2}, float two = {2}, float epsilon = {0.00001}, float quarter = {0.25},
        float nought = {0}, float minus = {-1}, float[8] rates = {1, 0.5, 0.2, 0.1, 0.05, 0.02, 0.01, 0.005}> {
        hidden = Div(minus, nought) )" +
        weight("table", words, 64) + "x0 = Gather(table, input_ids)  old = Shape(\"" + past +
        R"(.0.key")
        before = Gather(old, i2)  ids = Shape(input_ids)  count = Gather(ids, i1)  total = Add(before, count)
        keys = Range(i0, total, i1)  row = Range(before, total, i1)  queries = Unsqueeze(row, second)
        causal = LessOrEqual(keys, queries)  oldest = Sub(queries, window)  recent = Greater(keys, oldest)  band = And(causal, recent)
        real = Cast<to = 9>(attention_mask)  wide = Unsqueeze(real, middle)  seen = And(band, wide)
        places = Cast<to = 1>(position_ids)  column = Unsqueeze(places, last)  half = Mul(column, rates)
        angles = Concat<axis = -1>(half, half)  c = Cos(angles)  s = Sin(angles)  cos = Unsqueeze(c, second)  sin = Unsqueeze(s, second) )" +
        layer(0) + layer(1) + norm("x2", "y") +
        "head = Transpose(table)  logits = MatMul(y, head) }";
    return graph;
  }

  static std::string with(std::string text, const std::string& mark, const std::string& name) {
    for (auto at = text.find(mark); at != std::string::npos;
         at = text.find(mark, at + name.size())) {
      text.replace(at, mark.size(), name);
    }
    return text;
  }
};

} // namespace qfuse::testing
