#include "nn/fixtures.hpp"

namespace reel::test {
namespace {

TEST_CASE("a language model takes embeddings in place of ids, and is the sum of its parts") {
  const nn::LanguageModel model(
      new_root(), {.vocab = 9, .max_length = 6, .decoder = small_stack(), .embedding_scale = 3});
  const Tensor ids = randint(Key(1), {2, 5}, 0, 9);
  const Tensor logits = model(ids, inference);
  const Tensor embeddings = variable(model.tokens()(ids));
  CHECK(same_bits(detach(model(embeddings, inference)), detach(logits)));
  CHECK(backward(model.loss(embeddings, ids, inference), {embeddings})[embeddings].shape() ==
        embeddings.shape());
  const Tensor x = 3 * embeddings + (*model.positions())(arange(0, 5));
  CHECK_CLOSE(model.head()(model.decoder()(x, inference)), logits, 1e-12);

  // Embeddings may fill a cache that ids then continue.
  nn::Cache cache;
  model(slice(embeddings, 1, 0, 4), inference, {.cache = &cache});
  CHECK_CLOSE(model(slice(ids, 1, 4, 5), inference, {.cache = &cache}), slice(logits, 1, 4, 5),
              1e-12);
  CHECK_REFUSED(model(noise({2, 5, 1}), inference), "embeddings in place of ids must be f64");
  CHECK_REFUSED(model(repeat(embeddings, {1, 2, 1}), inference), "more than max_length");
}

TEST_CASE("a Transformer takes embeddings on either side") {
  const nn::Transformer model(new_root(), {.vocab = 9, .stack = small_stack()});
  const Tensor source = randint(Key(1), {2, 5}, 0, 9);
  const Tensor target = randint(Key(2), {2, 3}, 0, 9);
  const Tensor logits = model(source, target, inference);
  CHECK_CLOSE(model(model.tokens()(source), target, inference), logits, 0);
  CHECK_CLOSE(model(source, model.tokens()(target), inference), logits, 0);
  CHECK(model.source_positions() == nullptr);
  CHECK(model.decoder().options().cross_attend);
}

TEST_CASE("a TextEncoder reads embeddings instead of its token table") {
  const nn::TextEncoder model(new_root(), {.vocab = 9, .max_length = 4, .encoder = small_stack()});
  nn::PackedTokens text;
  nn::PackedTokens blank;
  for (const std::vector<Dim>& ids : {std::vector<Dim>{1, 2, 3}, {4, 5}}) {
    text.add(ids);
    blank.add(std::vector<Dim>(ids.size()));
  }
  const Tensor embeddings = model.tokens()(i64(text.ids()));
  CHECK_CLOSE(model(blank, embeddings, inference), model(text, inference), 0);
  CHECK_CLOSE(model.hidden(blank, embeddings, inference), model.hidden(text, inference), 0);
  CHECK_REFUSED(model(blank, slice(embeddings, 0, 0, 1), inference),
                "the embeddings must be f64 [5, ");
}

}  // namespace
}  // namespace reel::test
