// qfuse quantize on a model's folder: a new folder with each model quantized, and all else copied.
#pragma once

#include "qfuse/verbs/quantize.hpp"

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <map>
#include <optional>
#include <sstream>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

namespace qfuse::command::detail {

namespace fs = std::filesystem;

inline bool is_folder(const fs::path& path) {
  std::error_code missing;
  return fs::is_directory(path, missing);
}

/// Its files at any depth, by their paths within it. Links are followed, as Hugging Face's cache
/// needs. Hidden folders hold the state of tools such as git, and are no part of a model.
inline std::vector<fs::path> files_in(const fs::path& folder) {
  std::vector<fs::path> files;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(
           folder, fs::directory_options::follow_directory_symlink, error);
       !error && entry != fs::end(entry); entry.increment(error)) {
    if (!is_folder(entry->path())) {
      files.push_back(entry->path().lexically_relative(folder));
    } else if (entry->path().filename().string().starts_with('.')) {
      entry.disable_recursion_pending();
    }
  }
  if (error) {
    throw FileError("cannot list " + in_quotes(folder.string()) + ": " + error.message());
  }
  std::ranges::sort(files);
  return files;
}

/// The request and the program must outlive it.
class FolderRun {
public:
  FolderRun(const Quantize& request, Program& program)
      : request_(&request), program_(&program), source_(request.model.path),
        output_(request.output.empty() ? fs::canonical(source_).string() + ".quant"
                                       : request.output),
        staged_(output_, source_), others_(files_in(source_)) {
    if (!request.written_cache.empty()) {
      throw UsageError("write-calibration-cache", "is for one model, so name its file");
    }
    if (!request.report.empty()) {
      check_report();
    }
    for (const fs::path& file : std::vector(others_)) {
      if (file.extension() == ".onnx") {
        note_model(file);
      }
    }
    if (bytes_.empty()) {
      throw FileError("there is no .onnx file in " + in_quotes(source_.string()) +
                      "; export the model to ONNX first");
    }
  }

  Outcome run() {
    std::optional<Outcome> largest;
    std::vector<std::string> reports;
    std::string pages;
    for (const auto& [file, bytes] : bytes_) {
      Outcome outcome = quantized(file);
      reports.push_back(std::get<std::string>(outcome.report));
      pages += outcome.page;
      add_genai_config(file, outcome.model.value());
      if (bytes == std::ranges::max_element(bytes_, {}, &Sizes::value_type::second)->second) {
        largest = std::move(outcome);
      }
    }
    if (request_->calibration.samples && unfit_.size() == bytes_.size()) {
      throw DataError(unfit_.back());
    }
    for (const fs::path& file : others_) {
      staged_.copy(source_ / file, file);
    }
    std::optional<StagedFile> report;
    if (!request_->report.empty()) {
      report.emplace(request_->report, is_page(request_->report) ? pages
                                       : reports.size() == 1     ? reports.front()
                                                             : "[" + joined(reports, ",") + "]\n");
    }
    program_->console.stop_if_interrupted();
    staged_.commit();
    if (report) {
      report->commit();
    }
    program_->console.say("Wrote " + printable(output_.string()));
    return std::move(largest.value());
  }

private:
  using Sizes = std::map<fs::path, std::size_t>;

  void check_report() const {
    std::vector<fs::path> inputs = request_->calibration.inputs();
    std::ranges::transform(others_, std::back_inserter(inputs),
                           [&](const fs::path& file) { return source_ / file; });
    check_output(request_->report, Model(), inputs);
    if (same_file(fs::absolute(request_->report).parent_path(), output_) ||
        same_file(request_->report, output_)) {
      throw UsageError("report", "it must lie outside the folder that is written");
    }
  }

  /// Its external data is not copied, and nor are the links to that.
  void note_model(const fs::path& file) {
    const Model model = load(source_ / file);
    for (const fs::path& part : source_files(model)) {
      bytes_[file] += fs::file_size(part);
      all_bytes_ += fs::file_size(part);
      std::erase_if(others_,
                    [&](const fs::path& other) { return same_file(source_ / other, part); });
    }
  }

  [[nodiscard]] Outcome quantized(const fs::path& file) {
    Quantize own = *request_;
    own.model.path = (source_ / file).string();
    own.output = staged_.place_for(file).string();

    own.name_in_folder = file.generic_string();
    if (own.size) {
      own.size = static_cast<std::size_t>(
          static_cast<double>(*own.size) *
          (static_cast<double>(bytes_.at(file)) / static_cast<double>(all_bytes_)));
    }
    try {
      feed_from_encoder(file, own.calibration);
      return Quantize(own).run(*program_);
    } catch (const DataError& error) {
      if (bytes_.size() == 1 || !own.calibration.samples) {
        throw;
      }
      unfit_.emplace_back(error.what());
      program_->console.warn(printable(own.name_in_folder) +
                             " goes without samples: " + error.what());
    }
    own.calibration.samples = own.calibration.validation = {};
    return own.run(*program_);
  }

  /// The samples of an encoder-decoder are those of its encoder.
  void feed_from_encoder(const fs::path& file, Calibration& calibration) const {
    const auto encoder = std::ranges::find_if(bytes_, [&](const Sizes::value_type& other) {
      return other.first.parent_path() == file.parent_path() &&
             other.first.filename().string().starts_with("encoder");
    });
    const std::optional<std::int64_t> first = config_for(file).decoder_start_token;
    if (!calibration.samples || encoder == bytes_.end() || !first) {
      return;
    }
    if (const Model decoder = load(source_ / file); is_decoder(decoder)) {
      const std::vector<Feed> feeds =
          calibration.with_samples([&](const SampleSource auto& samples) {
            return decoder_samples(load(source_ / encoder->first), decoder,
                                   calibration.runtime(*program_), samples, *first);
          });
      const auto read = [feeds](const InputTypes& /*inputs*/, const FeedSink& taker) {
        static_cast<void>(std::ranges::all_of(feeds, taker));
      };
      calibration.samples = {
          {}, Samples{read, [count = feeds.size()](const InputTypes&) { return count; }}};
      calibration.validation = {};
    }
  }

  /// Exporters put the models beside these files, or in a folder below them.
  [[nodiscard]] ModelConfig config_for(const fs::path& file) const {
    std::vector<std::string> texts;
    for (const fs::path& folder : {file.parent_path(), fs::path()}) {
      for (const char* name : {"generation_config.json", "config.json"}) {
        texts.push_back(
            (std::ostringstream() << std::ifstream(source_ / folder / name).rdbuf()).str());
      }
    }
    return parse_config(texts);
  }

  void add_genai_config(const fs::path& file, const Model& result) {
    const fs::path name = "genai_config.json";
    if (has_config_ || std::ranges::count(others_, name, &fs::path::filename) != 0) {
      return;
    }
    if (const auto text = genai_config(result, file.generic_string(), config_for(file))) {
      StagedFile(staged_.place_for(name), *text).commit();
      has_config_ = true;
    }
  }

  const Quantize* request_;
  Program* program_;
  fs::path source_;
  fs::path output_;
  StagedFolder staged_;
  /// The files to copy.
  std::vector<fs::path> others_;
  /// Of each float model, and of all.
  Sizes bytes_;
  std::size_t all_bytes_ = 0;
  /// Why the samples do not fit some of the models.
  std::vector<std::string> unfit_;
  bool has_config_ = false;
};

struct QuantizeFileOrFolder : Quantize {
  Outcome run(Program& program) {
    if (model.held || !is_folder(model.path)) {
      return Quantize::run(program);
    }
    if (program.caller.keeps && output.empty()) {
      throw UsageError("output", "a folder needs one");
    }
    return FolderRun(*this, program).run();
  }
};

} // namespace qfuse::command::detail
