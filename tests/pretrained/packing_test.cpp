#include "pretrained/encoders.hpp"

namespace reel::test {
namespace {

using nn::PackedTokens;
using nn::Pass;
using nn::Pretrained;
using nn::TextEncoder;

std::vector<Dim> ids_of_length(Dim length) {
  std::vector<Dim> ids(length);
  for (Dim i = 0; i < length; ++i) ids[i] = 2 + (i * i + length) % 14;
  return ids;
}

PackedTokens packed_lengths(const std::vector<Dim>& lengths) {
  PackedTokens tokens;
  for (const Dim length : lengths) tokens.add(ids_of_length(length));
  return tokens;
}

TEST_CASE("a text's output has the same bits whatever shares its batch") {
  // The sizes are past those at which products and attention change their kernels.
  const auto positions =
      GENERATE(nn::Positions::none, nn::Positions::rotary, nn::Positions::relative);
  const nn::Pooling pooling = GENERATE(nn::Pooling::first, nn::Pooling::mean);
  CAPTURE(positions, pooling);
  const TextEncoder model(
      nn::Scope::root(),
      {.vocab = 16,
       .max_length = 80,
       .encoder = {.dim = 64, .depth = 2, .heads = 2, .windows = {5, 0}, .positions = positions},
       .head_layers = {.pooling = {pooling}, .dense = {{24}}, .normalize = true}});
  const NoGrad no_grad;
  const std::vector<Dim> lengths{1, 70, 3, 8, 17, 2, 64, 9, 5, 6};
  const Tensor together = model(packed_lengths(lengths), Pass::inference());
  for (Dim i = 0; i < together.size(0); ++i) {
    CAPTURE(i);
    const Tensor alone = model(packed_lengths({lengths[i]}), Pass::inference());
    // OpenBLAS rounds by the size of the product.
    CHECK_CLOSE(alone, slice(together, 0, i, i + 1), cpu_info().tile_kernel ? 0 : 1e-6);
  }
}

TEST_CASE("a packed batch's gradients are the sum of its texts', with checkpoints too") {
  const std::string family = GENERATE("roberta", "mpnet", "modernbert");
  const bool checkpoint = GENERATE(false, true);
  CAPTURE(family, checkpoint);
  const EncoderCopy copy(family, "classify");
  const Pretrained loaded =
      Pretrained::load(copy.folder, {.dtype = DType::f64, .checkpoint = checkpoint});
  const auto& model = loaded.model<TextEncoder>();
  const NamedTensors parameters = model.parameters();
  const auto gradients_of = [&](const std::vector<Dim>& lengths) {
    return backward(sum(square(model(packed_lengths(lengths), Pass::inference()))), parameters);
  };
  const Gradients together = gradients_of({7, 1, 20});
  Gradients apart = gradients_of({7});
  apart += gradients_of({1});
  apart += gradients_of({20});
  for (const NamedTensor& entry : parameters) {
    CHECK_CLOSE(together[entry.tensor], apart[entry.tensor], 1e-10);
  }
}

TEST_CASE("checkpoints leave the gradients of a few tokens as they are, with dropout too") {
  const auto table_gradient = [](bool checkpoint) {
    const Pretrained loaded = Pretrained::load(reference("bert"), {.checkpoint = checkpoint});
    const auto& model = loaded.model<TextEncoder>();
    const Tensor table = model.parameters().at("tokens.weight");
    const Tensor logits = model.at(packed_lengths({3, 4}), {1, 5}, Pass::training(Key(1)));
    return backward(sum(square(logits)), {table})[table];
  };
  CHECK_CLOSE(table_gradient(true), table_gradient(false), 1e-6);
}

TEST_CASE("chosen rows have the outputs and gradients that they have among all") {
  const Pretrained loaded = Pretrained::load(reference(GENERATE("bert", "modernbert")));
  const auto& model = loaded.model<TextEncoder>();
  const PackedTokens tokens = reference_tokens(model);
  const std::vector<Dim> rows{21, 3, 19, 3};
  const Tensor chosen = model.at(tokens, rows, Pass::inference());
  const Tensor among_all = index_select(model(tokens, Pass::inference()), 0, i64(rows));
  CHECK_CLOSE(chosen, among_all, 1e-6);
  const Tensor table = model.parameters().at("tokens.weight");
  CHECK_CLOSE(backward(sum(square(chosen)), {table})[table],
              backward(sum(square(among_all)), {table})[table], 1e-4);
  // A batch may happen to have no masked token.
  CHECK(model.at(tokens, {}, Pass::inference()).shape() == Shape{0, 16});
  CHECK_REFUSED(model.at(tokens, {26}, Pass::inference()), "row 26 is not among the 26 tokens");
}

TEST_CASE("sequences that an encoder cannot read are refused") {
  const Pretrained loaded = Pretrained::load(reference("bert"), {.head = nn::Head()});
  const auto& model = loaded.model<TextEncoder>();
  PackedTokens tokens;
  CHECK_REFUSED(tokens.add({}), "at least one token");
  CHECK_REFUSED(tokens.add({2, 3}, {0}), "1 types for 2 ids");
  CHECK_REFUSED(tokens.add({2, 3}, {}, 2), "must leave at least one");
  CHECK_REFUSED(model(tokens, Pass::inference()), "there are no sequences");
  tokens.add({2, 16});
  CHECK_REFUSED(model(tokens, Pass::inference()), "16");
  CHECK_REFUSED(model.at(tokens, {0}, Pass::inference()), "none for single tokens");
}

}  // namespace
}  // namespace reel::test
