#include "generate/tokens.hpp"

#include "layers/checks.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/views.hpp"

namespace reel::nn::detail {

void check_tokens(std::string_view name, const Tokens& tokens, Dim vocab) {
  for (const Dim token : tokens) {
    require(token >= 0 && token < vocab, "{} holds the token {}, but the vocabulary has {}", name,
            token, vocab);
  }
}

void check_prompts(const std::vector<Tokens>& prompts, Dim vocab) {
  for (std::size_t i = 0; i < prompts.size(); ++i) {
    require(!prompts[i].empty(), "prompt {} is empty; give it a start token", i);
    check_tokens(fmt::format("prompt {}", i), prompts[i], vocab);
  }
}

PaddedParts pad_on_the_left(const std::vector<TextPart>& parts, Device device) {
  Dim width = 1;
  for (const TextPart& part : parts) width = std::max(width, std::ssize(part.tokens));
  std::vector<Dim> ids;
  std::vector<Dim> positions;
  std::vector<bool> real;
  for (const auto& [tokens, position] : parts) {
    for (Dim at = std::ssize(tokens) - width; at < std::ssize(tokens); ++at) {
      real.push_back(at >= 0);
      ids.push_back(at >= 0 ? tokens[at] : 0);
      positions.push_back(at >= 0 ? position + at : 0);
    }
  }
  const auto batch_of = [&](const auto& values) {
    return to_device(from_values(values, {-1, width}), device);
  };
  const bool padded = std::find(real.begin(), real.end(), false) != real.end();
  return {batch_of(ids), batch_of(positions), padded ? batch_of(real) : Tensor()};
}

Tensor next_logits(const LanguageModel& model, const std::vector<TextPart>& parts, Cache& cache) {
  const auto [ids, positions, mask] = pad_on_the_left(parts, device_of(model));
  const Tensor hidden =
      model.hidden(ids, Pass::inference(), {.mask = mask, .positions = positions, .cache = &cache});
  return model.logits(select(hidden, 1, -1), Pass::inference());
}

void reorder(Cache& cache, const std::vector<Dim>& rows, Device device) {
  cache.reorder(to_device(from_values(rows), device));
}

}  // namespace reel::nn::detail
