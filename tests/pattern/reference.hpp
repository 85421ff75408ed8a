// A naive matcher: patterns are run-time trees, and every way of matching is listed.
#pragma once

#include "qfuse/pattern/match.hpp"

#include <map>
#include <string>
#include <vector>

namespace qfuse::testing::reference {

/// One way of matching: what the names mean, and the value at which a chain goes on.
struct Way {
  std::map<std::string, Value> names;
  Value link;
  /// `previous` has set the link in this step.
  bool linked = false;
};
using Ways = std::vector<Way>;
using Matcher = std::function<Ways(Value, const Way&)>;

inline Ways then(const Ways& ways, const std::function<Ways(const Way&)>& next) {
  Ways all;
  for (const Way& way : ways) {
    const Ways more = next(way);
    all.insert(all.end(), more.begin(), more.end());
  }
  return all;
}

inline Matcher test(const std::function<bool(Value)>& holds) {
  return [=](Value value, const Way& way) { return value && holds(value) ? Ways{way} : Ways{}; };
}

inline Matcher previous() {
  return [](Value value, Way way) {
    const bool agrees = !way.linked || way.link == value;
    way.link = value;
    way.linked = true;
    return agrees ? Ways{way} : Ways{};
  };
}

inline Matcher named(const std::string& name) {
  return [=](Value value, Way way) {
    return way.names.emplace(name, value).first->second == value ? Ways{way} : Ways{};
  };
}

inline Matcher both(const Matcher& a, const Matcher& b) {
  return [=](Value value, const Way& way) {
    return then(a(value, way), [&](const Way& w) { return b(value, w); });
  };
}

inline Matcher either(const Matcher& a, const Matcher& b) {
  return [=](Value value, const Way& way) {
    Ways all = a(value, way);
    const Ways more = b(value, way);
    all.insert(all.end(), more.begin(), more.end());
    return all;
  };
}

inline Matcher none(const Matcher& a) {
  return [=](Value value, const Way& way) { return a(value, way).empty() ? Ways{way} : Ways{}; };
}

/// `operands` pairs ports with matchers.
inline Matcher op(const std::vector<Op>& ops,
                  const std::vector<std::pair<std::size_t, Matcher>>& operands = {}) {
  return [=](Value value, Way way) {
    const Node node = value.producer();
    way.link = way.linked ? way.link : node.input(0);
    Ways ways = std::find(ops.begin(), ops.end(), node.op()) == ops.end() ? Ways{} : Ways{way};
    for (const auto& operand : operands) {
      ways = then(ways, [&](const Way& w) { return operand.second(node.input(operand.first), w); });
    }
    return ways;
  };
}

inline Matcher commuted(Op which, const Matcher& a, const Matcher& b) {
  return either(op({which}, {{0, a}, {1, b}}), op({which}, {{1, a}, {0, b}}));
}

inline Matcher chain(const std::vector<Matcher>& steps) {
  return [=](Value value, Way way) {
    way.link = value;
    Ways ways{way};
    for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
      ways = then(ways, [&](const Way& w) { return (*step)(w.link, {w.names, w.link}); });
    }
    return ways;
  };
}

inline Matcher repeat(std::size_t least, std::size_t most, const Matcher& step) {
  return [=](Value value, Way way) {
    way.link = value;
    Ways all;
    Ways ways{way};
    for (std::size_t count = 0; count <= most && !ways.empty(); ++count) {
      all.insert(all.end(), ways.begin(), count >= least ? ways.end() : ways.begin());
      ways = then(ways, [&](const Way& w) { return step(w.link, {w.names, w.link}); });
    }
    return all;
  };
}

/// Steps lead on from a value if, from some value of the graph, they lead back to it.
inline Matcher feeds(const std::vector<Value>& everything, const Matcher& steps) {
  return [&everything, steps](Value value, const Way& way) {
    Ways all;
    for (const Value end : everything) {
      for (const Way& found : steps(end, way)) {
        if (found.link == value) {
          all.push_back({found.names, way.link});
        }
      }
    }
    return all;
  };
}

} // namespace qfuse::testing::reference
