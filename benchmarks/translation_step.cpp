// The twin of torch_translation.py, which reads the batches that this writes. The sentences are
// random ones of Multi30k's lengths, or the lines of the files REEL_SOURCE and REEL_TARGET.
#include <cstdlib>

#include "harness.hpp"
#include "reel/reel.hpp"

using namespace reel;

namespace {

constexpr Dim merges = 10'000;
constexpr Dim vocab = 3 + 256 + merges;
constexpr Dim dim = 128;
constexpr Dim batches_per_step = 8;

std::vector<Sequences> random_pairs() {
  constexpr Dim count = 29'000;
  // Log-normal, with 14 tokens on average, and alike on the two sides.
  const Tensor log_lengths =
      2.62 + 0.3 * normal(Key(1), {count}) + 0.1 * normal(Key(2), {2, count});
  const auto lengths = cast(exp(log_lengths), DType::i64).to_vector<Dim>();
  std::vector<Sequences> sides(2);
  for (Dim i = 0; i < 2 * count; ++i) {
    sides[i / count].push_back(randint(Key(3).fold(i), {lengths[i]}, 3, vocab).to_vector<Dim>());
  }
  return sides;
}

std::vector<Sequences> read_pairs(const char* source, const char* target) {
  const std::vector<std::vector<std::string>> files{read_lines(source), read_lines(target)};
  std::vector<std::string> both = files[0];
  both.insert(both.end(), files[1].begin(), files[1].end());
  const Tokenizer tokenizer = Tokenizer::train(
      both,
      {.merges = merges, .special_tokens = {"<pad>", "<s>", "</s>"}, .add_prefix_space = true});
  std::vector<Sequences> sides(2);
  for (std::size_t side = 0; side < 2; ++side) {
    for (const std::string& line : files[side]) sides[side].push_back(tokenizer.encode(line));
  }
  return sides;
}

/// The ids of each batch's source and then its target, with 0 for padding.
std::vector<Tensor> make_batches(Dim steps) {
  const char* source = std::getenv("REEL_SOURCE");
  const char* target = std::getenv("REEL_TARGET");
  auto sides = source != nullptr && target != nullptr ? read_pairs(source, target) : random_pairs();
  for (auto& tokens : sides[1]) tokens.insert(tokens.begin(), 1);
  for (Sequences& side : sides) {
    for (auto& tokens : side) tokens.push_back(2);
  }
  TokenBatches batches(Key(4), sides, 1024);
  std::vector<Tensor> ids;
  NamedTensors file;
  for (Dim position = 0; position < steps * batches_per_step; ++position) {
    for (const Padded& side : batches.at(position).sides) {
      file.add({std::to_string(ids.size()), side.ids});
      ids.push_back(side.ids);
    }
  }
  save(file, REEL_BATCHES);
  return ids;
}

/// The matrix FLOPs of the layers and the logits, padding included.
double flops_of(const Tensor& source, const Tensor& target) {
  const Dim labels = target.numel() - target.size(0);
  return static_cast<double>(6 * dim * (40 * dim * source.numel() + (40 * dim + vocab) * labels));
}

}  // namespace

int main(int argc, char** argv) {
  const bench::Flags flags = bench::parse_flags(
      argc, argv, "Times the mean step of the translate example's tiny preset; 59 are an epoch");
  const Dim steps = flags.steps_or(8);
  const std::vector<Tensor> ids = make_batches(steps);
  const nn::Transformer model(nn::Scope::root(), {.vocab = vocab,
                                                  .stack = {.dim = dim,
                                                            .depth = 4,
                                                            .heads = 4,
                                                            .attention_bias = true,
                                                            .ff_dim = 2 * dim,
                                                            .branch_dropout = 0.3},
                                                  .embedding_dropout = 0.3});
  const NamedTensors parameters = model.parameters();
  optim::Adam adam(parameters, {.learning_rate = 1e-5, .beta2 = 0.98});

  // Returns the loss of the step's last batch.
  const auto train = [&](Dim step) {
    const nn::Pass pass = nn::Pass::training(Key(5).fold(step));
    Gradients gradients;
    Tensor loss;
    for (Dim i = step * batches_per_step; i < (step + 1) * batches_per_step; ++i) {
      const Tensor& source = ids[2 * i];
      const Tensor& target = ids[2 * i + 1];
      const Dim length = target.size(1);
      loss = model.loss(source, slice(target, 1, 0, length - 1), slice(target, 1, 1, length), pass,
                        {.source = source != 0}, {.ignore_index = 0, .label_smoothing = 0.1});
      backward(loss / batches_per_step, parameters, {.into = &gradients});
    }
    adam.step(gradients);
    return loss.item<double>();
  };

  bench::Result result{"translation", parameters.numel()};
  // Steps differ in their shapes, so the result is their mean.
  result.seconds.resize(bench::warmup + 1);
  for (Dim step = 0; step < steps; ++step) {
    const double weight = step < bench::warmup ? 0 : 1 / static_cast<double>(steps - bench::warmup);
    result.seconds.back() += weight * bench::seconds_of([&] { result.loss = train(step); });
    for (Dim i = step * batches_per_step; i < (step + 1) * batches_per_step; ++i) {
      result.flops += weight * flops_of(ids[2 * i], ids[2 * i + 1]);
    }
  }
  result.loss_drop = bench::loss_drop([&] { return train(steps - 1); });
  bench::print(result);
}
