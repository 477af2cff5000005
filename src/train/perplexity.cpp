#include "reel/train/perplexity.hpp"

#include <cmath>

#include "core/require.hpp"
#include "reel/modes.hpp"
#include "reel/train/progress.hpp"

namespace reel::train {
namespace {

/// The first examples that hold at most `tokens` with their padding, or else the first alone.
std::span<const TokenExample> first_batch(std::span<const TokenExample> examples, Dim tokens) {
  Dim count = 0;
  for (Dim longest = 0; count < std::ssize(examples); ++count) {
    longest =
        std::max({longest, std::ssize(examples[count].ids), std::ssize(examples[count].source)});
    if (count > 0 && longest * (count + 1) > tokens) break;
  }
  return examples.first(count);
}

Perplexity perplexity_of(const auto& model, std::span<const TokenExample> examples,
                         Dim batch_tokens, const PerplexityOptions& options) {
  detail::require(!examples.empty(), "there is no example");
  const NoGrad no_grad;
  const Dim count = std::ssize(examples);
  const Dim tokens = count_targets(examples);
  Progress progress(count,
                    {options.progress, std::max<Dim>(tokens / count, 1), "tokens", "example"});
  double total = 0;
  for (Dim done = 0; done < count;) {
    const std::span<const TokenExample> batch = first_batch(examples.subspan(done), batch_tokens);
    const Tensor loss = summed_loss(model, batch, nn::Pass::inference());
    total += loss.item<double>();
    progress.update(done += std::ssize(batch));
  }
  const double loss = total / static_cast<double>(tokens);
  return {std::exp(loss), loss, tokens};
}

}  // namespace

Perplexity perplexity(const nn::LanguageModel& model, std::span<const TokenExample> examples,
                      const PerplexityOptions& options, Where where) {
  const Frame frame("perplexity", where);
  return perplexity_of(model, examples, 0, options);
}

Perplexity perplexity(const nn::Transformer& model, std::span<const TokenExample> examples,
                      const PerplexityOptions& options, Where where) {
  const Frame frame("perplexity", where);
  return perplexity_of(model, examples, 512, options);
}

}  // namespace reel::train
