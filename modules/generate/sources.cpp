#include "generate/sources.hpp"

#include <algorithm>
#include <numeric>

#include "layers/checks.hpp"
#include "reel/modes.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/views.hpp"

namespace reel::nn::detail {
namespace {

/// This bounds the memory of the encoder, and of the keys and values of cross-attention.
constexpr Dim most_batch_tokens = 2048;

/// The encoder's outputs for the first few of the sources, which it reads end to end.
std::vector<Tensor> encoded_batch(const Transformer& model, std::span<const Tokens> sources) {
  Tokens ids;
  Tokens boundaries{0};
  for (const Tokens& source : sources) {
    if (!ids.empty() && std::ssize(ids) + std::ssize(source) > most_batch_tokens) break;
    ids.insert(ids.end(), source.begin(), source.end());
    boundaries.push_back(std::ssize(ids));
  }
  const Device device = device_of(model);
  const NoGrad no_grad;
  const Tensor all =
      model.encode(to_device(from_values(ids, {1, std::ssize(ids)}), device), Pass::inference(),
                   {.boundaries = to_device(from_values(boundaries), device)});
  std::adjacent_difference(boundaries.begin(), boundaries.end(), boundaries.begin());
  return split(squeeze(all, 0), 0, {boundaries.begin() + 1, boundaries.end()});
}

}  // namespace

std::vector<Event> run_sources(const Transformer& model, const std::vector<Tokens>& sources,
                               Dim batch_size, Dim beams,
                               const std::function<Request(Dim source)>& request_for) {
  const Dim count = std::ssize(sources);
  const Dim max_length = model.options().max_length;
  for (Dim i = 0; i < count; ++i) {
    check_tokens(fmt::format("source {}", i), sources[i], model.options().vocab);
    require(max_length == 0 || std::ssize(sources[i]) <= max_length,
            "source {} has {} tokens, more than the model's max_length {}", i, sources[i].size(),
            max_length);
  }
  Engine engine(model,
                {.max_running = std::min<Dim>(batch_size, 1 << 20) * std::min<Dim>(beams, 1 << 20),
                 .kept_texts = 0});
  std::vector<Event> results(count);
  for (Dim added = 0, last_batch = 0; added < count || !engine.is_idle();) {
    // Some always wait, so that no place is empty and the engine keeps its pages.
    if (added < count && engine.stats().requests <= last_batch) {
      const std::vector<Tensor> contexts = encoded_batch(
          model, std::span(sources).subspan(added, std::min(batch_size, count - added)));
      last_batch = std::ssize(contexts);
      for (const Tensor& context : contexts) {
        Request request = request_for(added++);
        request.context = context;
        engine.add(std::move(request));
      }
    }
    for (Event& event : engine.step()) {
      require(event.error.empty(), "{}", event.error);
      if (event.result) results[event.request] = std::move(event);
    }
  }
  return results;
}

}  // namespace reel::nn::detail
