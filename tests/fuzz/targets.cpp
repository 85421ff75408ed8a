// libFuzzer targets for the model importer and for each parser. QFUSE_FUZZ names the one to run.
// Any input must give a result or a qfuse::Error. scripts/fuzz builds and runs this.
#include "qfuse/adapters/onnxruntime_errors.hpp"
#include "qfuse/adapters/sample_files.hpp"
#include "qfuse/adapters/trtexec.hpp"
#include "qfuse/adapters/yaml.hpp"
#include "qfuse/autotune/glob.hpp"
#include "qfuse/calibrate/cache.hpp"
#include "qfuse/calibrate/statistics_file.hpp"
#include "qfuse/command/parser.hpp"
#include "qfuse/command/spellings.hpp"
#include "qfuse/plan/modules.hpp"
#include "qfuse/qfuse.hpp"
#include "qfuse/runtime/state_links.hpp"
#include "qfuse/targets/onnxruntime/einsum.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace qfuse::testing::fuzz {

inline void model(std::string_view bytes) {
  const Model parsed = parse(bytes);
  std::ranges::for_each(parsed.graph.nodes(), detail::module_of);
  serialize(parsed);
}

/// A model folder's config.json.
inline void config(std::string_view bytes) { parse_config({std::string(bytes)}); }

inline void samples(std::string_view bytes) {
  const detail::NpyHeader header = detail::parse_npy_header(bytes, bytes.size());
  detail::npy_elements(header, bytes.substr(header.offset), 0, header.data_size() / header.width());
}

/// The same through a file, which may also be an archive, for a model of one input.
inline void archive(std::string_view bytes) {
  static const detail::TemporaryFolder folder;
  const auto path = folder.path() / "samples.npz";
  std::ofstream(path, std::ios::binary) << bytes;
  const InputTypes inputs = {{"x", {ElementType::float32, Shape{dynamic, 2, dynamic}}}};
  const SampleFiles files(path);
  std::size_t feeds = std::min<std::size_t>(files.count(inputs), 100);
  files.read(inputs, [&](const Feed& /*feed*/) { return feeds-- > 0; });
}

inline void cache(std::string_view bytes) {
  detail::format_calibration_cache(detail::parse_calibration_cache(bytes));
}

inline void statistics(std::string_view bytes) { detail::parse_statistics(bytes); }

inline void tuning(std::string_view bytes) {
  try {
    to_yaml(parse_pattern_cache(bytes));
  } catch (const Error&) {
    to_yaml(parse_tuning_state(bytes));
  }
}

inline void text(std::string_view bytes) { to_text(from_text(bytes)); }

/// What trtexec and ONNX Runtime print.
inline void messages(std::string_view bytes) {
  namespace errors = detail::onnxruntime_errors;
  static const Model relu = from_text("g (float[2] x) => (float[2] y) { y = Relu(x) }");
  detail::parse_trtexec_latency(bytes);
  detail::parse_trtexec_version(bytes);
  detail::trtexec_warnings(bytes);
  detail::trtexec_complaint(bytes);
  errors::cannot_load(bytes, relu);
  errors::cannot_run(bytes, {});
  errors::cannot_register(bytes, "a.so");
}

/// A line is a word: of a command line, a glob, a list of shapes, or an Einsum's equation.
inline void words(std::string_view bytes) {
  namespace verbs = command::detail;
  static const Model product =
      from_text("g (float[2, 3, 4] x) => (float[2, 3, 4] y) { y = Relu(x) }");
  const std::vector<std::string> lines = CLI::detail::split(std::string(bytes), '\n');
  if (lines.empty()) {
    return;
  }
  detail::tuning::matches_glob(lines.front(), lines.back());
  detail::stem_of(lines.front());

  Model model = product;
  edit_graph(model.graph, [&](Editor& edit) {
    const Value weight = edit.add_constant(Tensor({4, 2}, std::vector<float>(8, 1)));
    const Node einsum = edit.add_node("Einsum", {model.graph.inputs().front(), weight}, 1,
                                      {{"equation", lines.front()}});
    edit.add_output(einsum.output());
    detail::einsum::write_product(edit, einsum);
  });
  verbs::Program program{.name = "qfuse"};
  program.caller.print = [](verbs::Line /*kind*/, const std::string& /*text*/) {};
  const auto attempt = [](const auto& read) {
    try {
      read();
    } catch (const OptionError&) { // NOLINT(bugprone-empty-catch): a refusal is a right answer.
    }
  };
  attempt([&] { verbs::translate(lines, program); });
  attempt([&] { verbs::parse_node_modes({lines.back()}); });
  attempt([&] { verbs::parse_shapes("shapes", lines.back()); });
  attempt([&] { verbs::bytes_in(lines.back()); });
  attempt([&] { verbs::floor_in(lines.back()); });
}

} // namespace qfuse::testing::fuzz

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace qfuse::testing;
  static const auto target = std::map<std::string, void (*)(std::string_view)>{
      {"model", fuzz::model},  {"samples", fuzz::samples},       {"archive", fuzz::archive},
      {"cache", fuzz::cache},  {"statistics", fuzz::statistics}, {"tuning", fuzz::tuning},
      {"text", fuzz::text},    {"messages", fuzz::messages},     {"words", fuzz::words},
      {"config", fuzz::config}}.at(std::getenv("QFUSE_FUZZ"));
  try {
    target({reinterpret_cast<const char*>(data), size});
  } catch (const qfuse::Error&) { // NOLINT(bugprone-empty-catch): a refusal is a right answer.
  }
  return 0;
}
