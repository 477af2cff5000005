#include "reel/train/perplexity.hpp"

#include <cmath>

#include "core/require.hpp"
#include "reel/modes.hpp"
#include "reel/train/progress.hpp"

namespace reel::train {

Perplexity perplexity(const nn::LanguageModel& model, std::span<const TokenExample> examples,
                      const PerplexityOptions& options, Where where) {
  const Frame frame("perplexity", where);
  detail::require(!examples.empty(), "there is no example");
  const NoGrad no_grad;
  const Dim count = std::ssize(examples);
  const Dim tokens = count_targets(examples);
  Progress progress(count,
                    {options.progress, std::max<Dim>(tokens / count, 1), "tokens", "example"});
  double total = 0;
  for (Dim done = 0; done < count; ++done) {
    total += summed_loss(model, examples.subspan(done, 1), nn::Pass::inference()).item<double>();
    progress.update(done + 1);
  }
  const double loss = total / static_cast<double>(tokens);
  return {std::exp(loss), loss, tokens};
}

}  // namespace reel::train
