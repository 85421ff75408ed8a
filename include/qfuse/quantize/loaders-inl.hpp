// The definitions for loaders.hpp.
#pragma once

#include "qfuse/model/json.hpp"
#include "qfuse/quantize/loaders.hpp"
#include "qfuse/runtime/own_text.hpp"
#include "qfuse/support/linkage.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace qfuse {
namespace detail {

/// The first of these fields that is a count, or a list of counts.
inline Ints counts_in(const std::vector<google::protobuf::Struct>& files,
                      std::initializer_list<std::string> names) {
  Ints counts;
  const auto add = [&](const google::protobuf::Value& value) {
    if (value.kind_case() == google::protobuf::Value::kNumberValue && value.number_value() >= 0 &&
        value.number_value() < 0x1p31) {
      counts.push_back(static_cast<std::int64_t>(value.number_value()));
    }
  };
  for (const google::protobuf::Struct& file : files) {
    for (const std::string& name : names) {
      if (const auto field = file.fields().find(name);
          counts.empty() && field != file.fields().end()) {
        add(field->second);
        std::ranges::for_each(field->second.list_value().values(), add);
      }
    }
  }
  return counts;
}

/// Whether each layer has a key and a value of one shape, under the names that the loader expects.
inline bool has_usual_caches(const StateForm& form, const std::vector<Value>& outputs) {
  const std::vector<StateForm::Link>& links = form.links();
  for (std::size_t i = 0; i < links.size(); ++i) {
    const std::string name = std::to_string(i / 2) + (i % 2 == 0 ? ".key" : ".value");
    const auto link = std::ranges::find(links, "past_key_values." + name, &StateForm::Link::input);
    if (link == links.end() || outputs[link->output].name() != "present." + name ||
        link->start.size() != 4 || link->grows != 2 || link->start != links.front().start) {
      return false;
    }
  }
  return links.size() % 2 == 0 && links.front().start[1] > 0 && links.front().start[3] > 0;
}

/// Only this operator can write the present into the buffer of the past.
inline bool can_share_buffer(Value input) {
  return !input.name().starts_with("past_key_values") ||
         std::ranges::all_of(input.readers(), [](Use use) {
           return use.node.is("com.microsoft::GroupQueryAttention");
         });
}

} // namespace detail

QFUSE_INLINE ModelConfig parse_config(const std::vector<std::string>& texts) {
  std::vector<google::protobuf::Struct> files;
  for (const std::string& text : texts) {
    if (google::protobuf::Struct file;
        google::protobuf::util::JsonStringToMessage(text, &file).ok()) {
      files.push_back(std::move(file));
    }
  }
  const auto one = [&](std::initializer_list<std::string> names) {
    const Ints counts = detail::counts_in(files, names);
    return counts.empty() ? std::nullopt : std::optional(counts.front());
  };
  return {.begin_token = one({"bos_token_id"}),
          .end_tokens = detail::counts_in(files, {"eos_token_id"}),
          .pad_token = one({"pad_token_id"}),
          .decoder_start_token = one({"decoder_start_token_id"}),
          .context_length = one({"max_position_embeddings", "n_positions"}),
          .hidden_size = one({"hidden_size", "n_embd"}),
          .heads = one({"num_attention_heads", "n_head"})};
}

QFUSE_INLINE std::optional<std::string> genai_config(const Model& model, const std::string& file,
                                                     const ModelConfig& config) {
  using detail::Json;
  const detail::TextWriter writer(model);
  const detail::StateForm& form = writer.form();
  const std::vector<Value> outputs = model.graph.outputs();
  const auto logits = std::ranges::find(outputs, "logits", &Value::name);
  if (!writer.needs_no_data() || form.tokens() != "input_ids" || logits == outputs.end() ||
      form.makes("use_cache_branch") || form.makes("cache_position") ||
      !detail::has_usual_caches(form, outputs) || config.end_tokens.empty() ||
      !config.context_length) {
    return std::nullopt;
  }
  const auto count = [](std::int64_t number) { return Json(static_cast<std::size_t>(number)); };
  const auto text = [](const std::string& letters) { return Json(letters); };
  Json inputs = Json::object({{"past_key_names", text("past_key_values.%d.key")},
                              {"past_value_names", text("past_key_values.%d.value")}});
  for (const std::string name : {"input_ids", "attention_mask", "position_ids"}) {
    if (name == form.tokens() || form.makes(name)) {
      inputs.set(name, name);
    }
  }
  const Shape& cache = form.links().front().start;
  const std::int64_t heads = config.heads.value_or(cache[1]);
  const Json decoder = Json::object(
      {{"filename", file},
       {"head_size", count(cache[3])},
       {"hidden_size", count(config.hidden_size.value_or(heads * cache[3]))},
       {"num_attention_heads", count(heads)},
       {"num_key_value_heads", count(cache[1])},
       {"num_hidden_layers", form.links().size() / 2},
       {"inputs", inputs},
       {"outputs", Json::object({{"logits", text("logits")},
                                 {"present_key_names", text("present.%d.key")},
                                 {"present_value_names", text("present.%d.value")}})}});
  const std::int64_t end = config.end_tokens.front();
  return Json::object(
             {{"model", Json::object({{"type", text("decoder")},
                                      {"vocab_size", count(writer.vocabulary())},
                                      {"context_length", count(*config.context_length)},
                                      {"bos_token_id", count(config.begin_token.value_or(end))},
                                      {"eos_token_id", Json::list(config.end_tokens, count)},
                                      {"pad_token_id", count(config.pad_token.value_or(end))},
                                      {"decoder", decoder}})},
              {"search", Json::object({{"max_length", count(*config.context_length)},
                                       {"past_present_share_buffer",
                                        std::ranges::all_of(model.graph.inputs(),
                                                            detail::can_share_buffer)}})}})
      .text();
}

} // namespace qfuse
