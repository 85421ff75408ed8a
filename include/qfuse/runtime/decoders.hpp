// Models with state: what a user calls.
#pragma once

#include "qfuse/runtime/source.hpp"

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace qfuse {

/// Says, for each output by name, which input of the next run it feeds, where their names do not
/// tell. It holds for this model and its copies, and is not saved.
void set_state(Model& model, std::map<std::string, std::string> inputs_by_output);

/// Whether a model reads any number of tokens, and keeps a cache that grows by them.
bool is_decoder(const Model& model);

/// Whether it is a decoder from token ids alone to logits, which needs no samples.
bool writes_text(const Model& model);

namespace detail {

std::vector<Feed> decoder_samples_with(const Model& encoder, const Model& decoder,
                                       const AnyRunner& runner, const AnySource& samples,
                                       std::int64_t first_token);

} // namespace detail

/// Samples for the decoder of an encoder-decoder, from the first 16 of its encoder. Each has the
/// encoder's result, and 32 tokens that the decoder writes for it.
template <Runner R, SampleSource S>
std::vector<Feed> decoder_samples(const Model& encoder, const Model& decoder, const R& runner,
                                  const S& samples, std::int64_t first_token) {
  return detail::decoder_samples_with(encoder, decoder, runner, samples, first_token);
}

} // namespace qfuse
