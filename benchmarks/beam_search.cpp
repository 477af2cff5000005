// The twin of torch_beam_search.py.
#include "harness.hpp"
#include "reel/reel.hpp"

using namespace reel;

namespace {

constexpr Dim vocab = 9712;
constexpr Dim padding = 0;
constexpr Dim end_token = 1;
/// An untrained model would never end, so both sides must give this many tokens.
constexpr Dim output_length = 15;

/// 1,000 sentences of 6 to 22 tokens, about as in Multi30k's test2016.
std::vector<std::vector<Dim>> make_sources() {
  std::vector<std::vector<Dim>> sources(1000);
  for (Dim i = 0; i < std::ssize(sources); ++i) {
    for (Dim at = 0; at < 6 + i % 17; ++at) {
      sources[i].push_back(2 + (i * 131 + at * 977) % (vocab - 2));
    }
  }
  return sources;
}

}  // namespace

int main(int argc, char** argv) {
  const bench::Flags flags = bench::parse_flags(
      argc, argv, "Times a small Transformer's translation of 1,000 sentences with a beam of 5");
  const nn::Transformer model(
      nn::Scope::root(),
      {.vocab = vocab,
       .stack = {.dim = 128, .depth = 4, .heads = 4, .attention_bias = true, .ff_dim = 256}});
  const std::vector<std::vector<Dim>> sources = make_sources();
  const nn::BeamOptions options{.beam = 5,
                                .length_penalty = nn::LengthPenalty::power,
                                .alpha = 1,
                                .start_token = padding,
                                .end_tokens = {end_token},
                                .banned_tokens = {padding},
                                .min_tokens = output_length,
                                .max_tokens = {output_length}};

  bench::Result result{"beam_search", model.parameters().numel()};
  for (Dim step = 0; step < flags.steps_or(3); ++step) {
    std::vector<nn::Hypotheses> translations;
    result.seconds.push_back(
        bench::seconds_of([&] { translations = nn::beam_search(model, sources, options); }));
    // The sides' weights differ, so what must match is the number of tokens.
    result.loss = 0;
    for (const nn::Hypotheses& best : translations) result.loss += std::ssize(best[0].tokens);
  }
  bench::print(result);
}
