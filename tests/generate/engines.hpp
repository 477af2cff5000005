#pragma once

#include <map>

#include "generate/models.hpp"

namespace reel::test {

/// An f32 model, so that it runs the fused kernels.
inline nn::LanguageModel small_llama(const std::vector<Dim>& windows = {}, Device device = cpu()) {
  return lively(nn::LanguageModel(nn::Scope::root({.seed = 2, .device = device}),
                                  {.vocab = 50,
                                   .decoder = {.dim = 32,
                                               .depth = 2,
                                               .heads = 4,
                                               .kv_heads = 2,
                                               .windows = windows,
                                               .positions = nn::Positions::rotary,
                                               .glu = true}}));
}

/// Its cache takes so much for a page: 2 layers, of keys and values, of 2 heads of 8 floats.
inline constexpr Dim small_page_bytes = page_length * 2 * 2 * 2 * 8 * 4;

inline Tokens some_tokens(std::uint64_t seed, Dim count, Dim vocab = 50) {
  return randint(Key(seed), {count}, 0, vocab).to_vector<Dim>();
}

inline nn::Request greedy(Tokens prompt, Dim max_tokens) {
  return {std::move(prompt),
          {.max_tokens = max_tokens, .sampling = {.temperature = 0}, .log_probabilities = 2}};
}

/// Steps until the engine is idle, and returns the results by the requests' numbers.
inline std::map<Dim, nn::Continuation> drain(nn::Engine& engine,
                                             const std::function<void()>& after_step = {}) {
  std::map<Dim, nn::Continuation> results;
  while (!engine.is_idle()) {
    for (const nn::Event& event : engine.step()) {
      REQUIRE(event.error.empty());
      if (event.result) results[event.request] = *event.result;
    }
    if (after_step) after_step();
  }
  return results;
}

inline nn::Continuation run_alone(const nn::LanguageModel& model, const nn::Request& request,
                                  const nn::EngineOptions& options = {}) {
  nn::Engine engine(model, options);
  engine.add(request);
  return drain(engine).at(0);
}

}  // namespace reel::test
