#pragma once

#include "generate/tokens.hpp"
#include "reel/nn/engine.hpp"

namespace reel::nn::detail {

/// Encodes the sources in batches, as an engine gets room for them, and returns the last event of
/// each. `request_for` gives all of a source's request but its context. Throws as soon as one
/// fails.
std::vector<Event> run_sources(const Transformer& model, const std::vector<Tokens>& sources,
                               Dim batch_size, Dim beams,
                               const std::function<Request(Dim source)>& request_for);

}  // namespace reel::nn::detail
