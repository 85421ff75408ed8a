// All the verbs.
#pragma once

#include "qfuse/verbs/autotune.hpp"
#include "qfuse/verbs/calibrate.hpp"
#include "qfuse/verbs/compare.hpp"
#include "qfuse/verbs/explain.hpp"
#include "qfuse/verbs/lower.hpp"
#include "qfuse/verbs/quantize_folder.hpp"
#include "qfuse/verbs/simplify.hpp"

#include <concepts>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace qfuse::command::detail {

template <class R>
concept Request = requires(R request, Program& program) {
  { request.operands() } -> std::same_as<std::vector<Operand>>;
  { request.options(program) } -> std::same_as<Options>;
  { request.run(program) } -> std::same_as<Outcome>;
};

template <Request R> Verb verb(std::string name, std::string help, Program& program) {
  const auto request = std::make_shared<R>();
  return {std::move(name), std::move(help), request->operands(), request->options(program),
          [request, &program] {
            const Interruptible interruptible(program.console.stopper());
            return request->run(program);
          }};
}

/// The program must outlive them.
inline std::vector<Verb> verbs(Program& program) {
  return {
      verb<QuantizeFileOrFolder>("quantize", "Turn a float model into a quantized one", program),
      verb<Explain>("explain", "Show where Q/DQ goes, and by which rule", program),
      verb<Calibrate>("calibrate", "Collect statistics that serve every target and method",
                      program),
      verb<Compare>("compare",
                    "Show how close two models are, where the noise starts, size and latency",
                    program),
      verb<Simplify>("simplify", "Fold constants and remove needless operators", program),
      verb<Lower>("lower", "Turn a Q/DQ model into integer operators", program),
      verb<Autotune>("autotune", "Search for the fastest placement by measuring", program)};
}

} // namespace qfuse::command::detail
