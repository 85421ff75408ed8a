// The definitions for decoders.hpp.
#pragma once

#include "qfuse/runtime/decoders.hpp"
#include "qfuse/runtime/harness.hpp"
#include "qfuse/runtime/own_text.hpp"
#include "qfuse/support/linkage.hpp"

#include <algorithm>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace qfuse {

QFUSE_INLINE void set_state(Model& model, std::map<std::string, std::string> inputs_by_output) {
  const auto named = [](const std::vector<Value>& values, const std::string& name,
                        const std::string& kind) {
    const auto found = std::ranges::find(values, name, &Value::name);
    if (found == values.end()) {
      throw OptionError(detail::in_quotes(name) + " is given as state, but is no " + kind +
                        " of the model");
    }
    return *found;
  };
  std::set<std::string> fed;
  for (const auto& [from, to] : inputs_by_output) {
    const Value output = named(model.graph.outputs(), from, "output");
    const Value input = named(model.graph.inputs(), to, "input");
    if (!detail::could_feed(output, input) || !fed.insert(to).second) {
      throw OptionError("output " + detail::in_quotes(from) + ", which is " +
                        to_string(output.type()) + ", cannot be the one that feeds input " +
                        detail::in_quotes(to) + ", which is " + to_string(input.type()));
    }
  }
  model.envelope.state = std::move(inputs_by_output);
}

QFUSE_INLINE bool is_decoder(const Model& model) { return detail::StateForm(model).is_decoder(); }

QFUSE_INLINE bool writes_text(const Model& model) {
  return detail::TextWriter(model).needs_no_data();
}

QFUSE_INLINE std::vector<Feed>
detail::decoder_samples_with(const Model& encoder, const Model& decoder, const AnyRunner& runner,
                             const AnySource& samples, std::int64_t first_token) {
  constexpr std::size_t most_samples = 16;
  constexpr std::int64_t length = 32;
  const Harness harness(encoder, runner, samples);
  TextWriter writer(decoder);
  if (!writer.can_write()) {
    throw OptionError("the model is no decoder from token ids and a cache to logits");
  }
  const AnySession encode = harness.open_instrumented(encoder);
  const AnySession decode = harness.open_instrumented(decoder, true, Runs::often);
  std::vector<Feed> feeds;
  harness.samples().read([&](const Feed& sample) {
    Feed feed = {{"encoder_hidden_states", copy_of(encode(sample).at(0))}};
    if (writer.form().makes("encoder_attention_mask") && sample.contains("attention_mask")) {
      feed["encoder_attention_mask"] = sample.at("attention_mask");
    }
    const Ints first(feed.at("encoder_hidden_states").shape().at(0), first_token);
    Tensor text = writer.continued(decode, feed, first, length);
    feed[writer.form().tokens()] = std::move(text);
    feeds.push_back(std::move(feed));
    return feeds.size() < most_samples;
  });
  return feeds;
}

} // namespace qfuse
