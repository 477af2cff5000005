#include <sstream>

#include "io/scratch.hpp"
#include "reel/train.hpp"

namespace reel::test {
namespace {

std::string pretrained_case(const std::string& name) {
  return REEL_SOURCE_DIR "/tests/reference/pretrained/" + name;
}

// As in write_text_to_text.py.
const Sequences two_sources{{5, 9, 1, 20, 7, 7, 13, 4, 11, 2}, {17, 3, 2}};
const Sequences two_targets{{8, 1, 22, 6}, {3, 19, 10, 10, 14, 21, 9, 2}};

Tensor mean_loss_of(const nn::Pretrained& loaded) {
  std::vector<train::TokenExample> examples;
  for (std::size_t i = 0; i < 2; ++i) {
    examples.push_back({.ids = two_targets[i], .source = two_sources[i]});
    examples[i].ids.insert(examples[i].ids.begin(), loaded.start_token().value());
  }
  return train::summed_loss(loaded.model<nn::Transformer>(), examples, nn::Pass::inference()) /
         train::count_targets(examples);
}

TEST_CASE("T5, Flan-T5 and BART give transformers' loss, gradients and generated tokens") {
  const std::string name = GENERATE("t5", "flan_t5", "bart");
  const DType dtype = GENERATE(DType::f32, DType::f64);
  CAPTURE(name, dtype);
  const NamedTensors want = load(pretrained_case("text_to_text.safetensors"));
  const auto loaded = nn::Pretrained::load(pretrained_case(name), {.dtype = dtype});
  const auto& model = loaded.model<nn::Transformer>();
  const auto outputs = generate(Key(0), model, two_sources, loaded.generate_options());
  for (std::size_t i = 0; i < 2; ++i) {
    std::vector<Dim> tokens = outputs[i].tokens;
    if (outputs[i].ending == nn::Ending::end_token) tokens.push_back(loaded.end_tokens().at(0));
    CHECK(tokens == want.at(name + "/output" + std::to_string(i)).to_vector<Dim>());
  }
  const Tensor loss = mean_loss_of(loaded);
  CHECK_CLOSE(cast(loss, DType::f32), want.at(name + "/loss"), 1e-5);

  // An export of the gradients gives them transformers' names.
  const Gradients gradients = backward(loss, model.parameters());
  for (const NamedTensor& entry : model.parameters()) assign(entry.tensor, gradients[entry.tensor]);
  const Scratch out;
  loaded.save(out.folder, {DType::f32});
  const NamedTensors got = load(out.folder + "/model.safetensors");
  CHECK(got.size() + 3 == want.matching(name + "/*").size());
  for (const NamedTensor& entry : got) {
    CAPTURE(entry.name);
    CHECK_CLOSE(entry.tensor, want.at(name + "/" + entry.name), 1e-4);
  }
}

TEST_CASE("the token table may be stored under any of its names, if the copies agree") {
  const Scratch copy;
  std::filesystem::copy(pretrained_case("bart"), copy.folder);
  const NamedTensors whole = load(copy.folder + "/model.safetensors");
  const Tensor table = whole.at("model.shared.weight");
  const auto loss_with = [&](NamedTensors tensors) {
    tensors.add_all(whole.filter([](const NamedTensor& entry) {
      return entry.name.find("coder.") != std::string::npos &&
             entry.name.find("embed_tokens") == std::string::npos;
    }));
    save(tensors, copy.folder + "/model.safetensors");
    return mean_loss_of(nn::Pretrained::load(copy.folder));
  };
  CHECK(same_bits(
      loss_with({{"model.decoder.embed_tokens.weight", table}, {"lm_head.weight", table * 1}}),
      mean_loss_of(nn::Pretrained::load(pretrained_case("bart")))));
  CHECK_REFUSED(loss_with({{"model.shared.weight", table}, {"lm_head.weight", table * 2}}),
                "differ");
  CHECK_REFUSED(loss_with({{"model.shared.weight", table}, {"final_logits_bias", ones({1, 24})}}),
                "is not 0");
}

TEST_CASE("an encoder-decoder learns a table of sources and targets, whole or by LoRA") {
  const std::string name = GENERATE("flan_t5", "bart");
  const bool with_lora = GENERATE(false, true);
  const Scratch scratch;
  const std::string model = scratch.folder + "/model";
  std::filesystem::copy(pretrained_case(name), model);
  std::filesystem::remove(model + "/generation_config.json");
  // Its tokens for "1" to "6" are 17 to 22.
  const Tokenizer tokenizer = Tokenizer::load(pretrained_case("gpt2"));
  tokenizer.save_pretrained(model);
  write_file(scratch.folder + "/rows.csv", "Source,Target\n111,45\n22,6\n");
  train::FinetuneOptions options{
      .data = scratch.folder + "/rows.csv", .steps = 120, .learning_rate = 0.03};
  if (with_lora) options.lora = nn::LoraOptions{.rank = 4};
  options.validation = options.data;
  const auto loss_of = [&](const nn::Pretrained& loaded) {
    return train::perplexity(loaded.model<nn::Transformer>(),
                             train::read_examples(options.data, loaded, tokenizer))
        .loss;
  };
  const double after =
      train::finetune(model, scratch.folder + "/tuned", options).validation.at("loss");
  CHECK(after < 0.7 * loss_of(nn::Pretrained::load(model)));

  const auto tuned = nn::Pretrained::load(scratch.folder + "/tuned");
  const auto& network = tuned.model<nn::Transformer>();
  const auto outputs = generate(Key(0), network, tokenizer, {"111", "22", std::string(20, '1')},
                                tuned.generate_options(nn::Decoding::greedy));
  CHECK(std::abs(loss_of(tuned) - after) < 1e-5);
  if (name == "flan_t5" && !with_lora) CHECK(outputs[0].text + " " + outputs[1].text == "45 6");
  CHECK(outputs[2].dropped_from_prompt == (name == "bart" ? 4 : 0));

  std::ostringstream warnings;
  write_file(options.data, "prompt,completion\n1,2\n123456,1\n");
  CHECK(
      train::read_examples(options.data, tuned, tokenizer, {.context = 4, .warnings = &warnings})[1]
          .source.size() == 4);
  CHECK(warnings.str().find("the first on line 3") != std::string::npos);
  write_file(options.data, "text\n1\n");
  CHECK_REFUSED(train::read_examples(options.data, tuned, tokenizer), "no column");
  CHECK_REFUSED(generate(Key(0), network, two_sources, {}), "needs a start_token");
}

TEST_CASE("a relative bias takes memory in proportion to the length, in backward too") {
  const auto loaded = nn::Pretrained::load(pretrained_case("t5"));
  const auto& model = loaded.model<nn::Transformer>();
  const Tensor ids = zeros({1, 1500}, {DType::i64});
  release_cached_memory();
  const Dim before = memory_stats().live_bytes;
  backward(model.loss(ids, ids, ids, nn::Pass::inference()), model.parameters());
  // One layer's bias alone would take 18 MB.
  CHECK(memory_stats().peak_bytes - before < 9'000'000);
}

}  // namespace
}  // namespace reel::test
