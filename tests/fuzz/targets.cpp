// libFuzzer targets for the model importer and for each parser. QFUSE_FUZZ names the one to run.
// Any input must give a result or a qfuse::Error. scripts/fuzz builds and runs this.
#include "qfuse/adapters/sample_files.hpp"
#include "qfuse/adapters/trtexec.hpp"
#include "qfuse/adapters/yaml.hpp"
#include "qfuse/calibrate/cache.hpp"
#include "qfuse/calibrate/statistics_file.hpp"
#include "qfuse/model/load.hpp"
#include "qfuse/model/save.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <map>
#include <string>
#include <string_view>

namespace qfuse::testing::fuzz {

inline void model(std::string_view bytes) { serialize(parse(bytes)); }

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
  detail::parse_trtexec_latency(bytes);
  try {
    to_yaml(parse_pattern_cache(bytes));
  } catch (const Error&) {
    to_yaml(parse_tuning_state(bytes));
  }
}

} // namespace qfuse::testing::fuzz

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace qfuse::testing;
  static const auto target =
      std::map<std::string, void (*)(std::string_view)>{
          {"model", fuzz::model}, {"samples", fuzz::samples},       {"archive", fuzz::archive},
          {"cache", fuzz::cache}, {"statistics", fuzz::statistics}, {"tuning", fuzz::tuning}}
          .at(std::getenv("QFUSE_FUZZ"));
  try {
    target({reinterpret_cast<const char*>(data), size});
  } catch (const qfuse::Error&) { // NOLINT(bugprone-empty-catch): a refusal is a right answer.
  }
  return 0;
}
