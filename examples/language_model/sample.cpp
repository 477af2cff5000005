#include "sample.hpp"

namespace example {

void print_samples(const CharModel& model, const SampleFlags& flags) {
  const std::vector<Dim> prompt =
      model.vocabulary.encode(flags.prompt.empty() ? "\n" : flags.prompt);
  const auto continuations =
      nn::generate(Key(flags.seed), model.network, std::vector(flags.samples, prompt),
                   {.max_tokens = flags.max_tokens,
                    .sampling = flags.options,
                    .context_length = model.settings.context});
  if (const Dim dropped = continuations.front().dropped_from_prompt; dropped > 0) {
    fmt::print(stderr,
               "The prompt is over the context of {}, so its first {} characters are dropped.\n",
               model.settings.context, dropped);
  }

  const char* separator = "";
  for (const nn::Continuation& continuation : continuations) {
    fmt::print("{}{}{}\n", separator, flags.prompt, model.vocabulary.decode(continuation.tokens));
    separator = "---\n";
  }
}

}  // namespace example
