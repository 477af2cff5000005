#include "expect.hpp"

namespace reel::compatibility {

void use_text() {
  Tokenizer::train(
      {"a reel, a reel"},
      TrainTokenizerOptions{.merges = 5, .special_tokens = {"<s>"}, .add_prefix_space = true})
      .save("tokenizer.json");
  const Tokenizer tokenizer = Tokenizer::load("tokenizer.json");
  expect(tokenizer.size() == 262 && tokenizer.contains("Ġreel") &&
         tokenizer.token(tokenizer.id("<s>")) == "<s>");
  const std::vector<Dim> ids =
      tokenizer.encode("a reel<s>", EncodeOptions{.match_special = true, .add_special = false});
  const DecodeOptions plain{.skip_special = true};
  expect(ids.size() == 3 && tokenizer.decode(ids, plain) == "a reel");
  TextStream stream(tokenizer, plain);
  std::string text;
  for (const Dim id : ids) text += stream.push(id);
  expect(text + stream.finish() == "a reel");

  const Sequences sequences{{1}, {2, 3}};
  const PadSequencesOptions padding{.id = 9, .left = true, .device = cpu()};
  const Padded padded = pad_sequences(sequences, padding);
  expect(padded.ids, {9, 1, 2, 3});
  expect(padded.mask, {0, 1, 1, 1});
  TokenBatches batches(Key(1), {sequences, sequences}, 4, padding);
  const TokenBatch batch = batches.at(5);
  expect(batches.per_epoch() == 1 && batch.examples.size() == 2 && batch.sides.size() == 2);

  const Bleu bleu = corpus_bleu({"a b c d"}, {"a b c d e"});
  expect(from_values<double>({bleu.score, bleu.precisions[3], bleu.brevity_penalty}),
         {77.88008, 100, 0.7788});
  expect(bleu.hypothesis_length == 4 && bleu.reference_length == 5);
}

}  // namespace reel::compatibility
