#include <nlohmann/json.hpp>

#include "pretrained/folders.hpp"

namespace reel::test {
namespace {

using nn::Pretrained;

/// Compares the logits, at once and through a cache, and each gradient that was stored. reel runs
/// in f64, so that only the rounding of transformers' f32 is left.
void check_against_transformers(const std::string& folder, const std::string& name) {
  CAPTURE(name);
  const Pretrained loaded = Pretrained::load(folder, {.dtype = DType::f64});
  const nn::LanguageModel& model = loaded.model();
  const Tensor ids = expected("ids");
  CHECK_CLOSE(logits_of(model), expected_case(name + "/logits"), 1e-4);
  nn::Cache cache;
  std::vector<Tensor> steps;
  for (const Tensor& part : split(ids, 1, {4, 1, 1, 2})) {
    steps.push_back(model(part, nn::Pass::inference(), {.cache = &cache}));
  }
  CHECK_CLOSE(concat(steps, 1), expected_case(name + "/cached"), 1e-4);

  // An export of the gradients gives them transformers' names and layouts.
  const Gradients gradients =
      backward(model.loss(ids, flip(ids, 1), nn::Pass::inference()), model.parameters());
  for (const NamedTensor& entry : model.parameters()) assign(entry.tensor, gradients[entry.tensor]);
  const Scratch out;
  loaded.save(out.folder);
  const NamedTensors got = load(out.folder + "/model.safetensors");
  const std::string prefix = name + "/gradient/";
  const NamedTensors wanted = load(reference("cases.safetensors")).matching(prefix + "*");
  CHECK((wanted.size() == 1 || wanted.size() == got.size()));
  for (const NamedTensor& entry : wanted) {
    CAPTURE(entry.name);
    CHECK_CLOSE(got.at(entry.name.substr(prefix.size())), entry.tensor, 5e-4);
  }
}

TEST_CASE("Gemma, Phi-3 and SmolLM3 give transformers' logits and gradients") {
  const std::string name = GENERATE("gemma2", "gemma3", "phi3", "smollm3");
  check_against_transformers(reference(name), name);
  const Pretrained narrow = Pretrained::load(reference(name), {.dtype = DType::bf16, .map = true});
  CHECK_CLOSE(logits_of(narrow.model()), expected_case(name + "/logits"), 2e-5);

  const Scratch out;
  narrow.save(out.folder);
  const NamedTensors original = load(reference(name + "/model.safetensors"));
  const NamedTensors written = load(out.folder + "/model.safetensors");
  CHECK(written.size() == original.size());
  for (const NamedTensor& entry : original) CHECK(same_bits(written.at(entry.name), entry.tensor));
}

TEST_CASE("each variant of a config means what it does to transformers") {
  const nlohmann::json variants = nlohmann::json::parse(read_text(reference("variants.json")));
  REQUIRE(variants.size() > 10);
  for (const auto& variant : variants.items()) {
    const Copy copy(variant.value()["model"].get<std::string>());
    copy.patch("config.json", variant.value()["patch"].dump());
    check_against_transformers(copy.folder, variant.key());
  }
}

TEST_CASE("generation starts its cache again when a text outgrows LongRoPE's short factors") {
  const Pretrained loaded = Pretrained::load(reference("phi3"));
  nn::GenerateOptions options = loaded.generate_options(nn::Decoding::greedy);
  options.max_tokens = 12;
  const auto results = generate(Key(0), loaded.model(), {{3, 14, 1}, {9, 2, 6, 5, 3, 1}}, options);
  CHECK(results[0].tokens == expected_case("phi3/greedy").to_vector<Dim>());
}

TEST_CASE("RoPE scaling extends the context") {
  const auto context_with = [](const std::string& scaling) {
    const Copy copy("llama_v4");
    copy.patch("config.json", R"({"rope_scaling": )" + scaling + "}");
    return Pretrained::load(copy.folder).generate_options().context_length;
  };
  CHECK(context_with("null") == 32);
  CHECK(context_with(R"({"type": "linear", "factor": 2})") == 64);
  CHECK(context_with(R"({"type": "dynamic", "factor": 3})") == 96);
  CHECK(context_with(R"({"type": "yarn", "factor": 4})") == 128);
  CHECK(context_with(R"({"type": "yarn", "factor": 4, "original_max_position_embeddings": 8})") ==
        32);
}

TEST_CASE("a run that reel 1.0 began keeps its rules") {
  const Copy llama("llama_v4");
  llama.patch("config.json", R"({"pad_token_id": 5})");
  const Pretrained now = Pretrained::load(llama.folder);
  CHECK(now.model().options().padding_index == 5);
  const Pretrained old = Pretrained::load(llama.folder, {.rules = {.v1 = true}});
  CHECK_FALSE(old.model().options().padding_index.has_value());
  CHECK(old.context_length() == 32);

  const Copy gpt2("gpt2_old");
  gpt2.patch("config.json", R"({"num_attention_heads": 4})");
  const Pretrained loaded = Pretrained::load(gpt2.folder, {.rules = {.v1 = true}});
  CHECK_CLOSE(logits_of(loaded.model()), expected("gpt2_old"), 1e-5);
}

TEST_CASE("a row's dynamic RoPE does not depend on the other rows") {
  const RotationOptions options{
      .scaling = {.factor = 2, .original_length = 3, .rule = RotaryRule::dynamic}};
  const Tensor cos = rotation(i64({0, 0, 1, 2, 2, 3, 4, 5}, {2, 4}), 6, options).cos;
  CHECK(same_bits(select(cos, 0, 0), rotation(i64({0, 0, 1, 2}), 6).cos));
  CHECK(same_bits(select(cos, 0, 1), rotation(arange(2, 6), 6, options).cos));
  CHECK(distance(select(cos, 0, 1), rotation(arange(2, 6), 6).cos) > 1e-3);
}

TEST_CASE("soft-capped attention over many queries is its three steps") {
  const Tensor q = variable(normal(Key(1), {2, 2, 150, 4}, in_f64));
  const Tensor k = normal(Key(2), {2, 1, 155, 4}, in_f64);
  const AttentionOptions options{.allow = normal(Key(3), {2, 1, 1, 155}) > -1,
                                 .bias = normal(Key(4), {150, 155}, in_f64),
                                 .causal = true,
                                 .window = 40,
                                 .soft_cap = 0.5};
  const Tensor scores = tanh(attention_scores(q, k) / 0.5) * 0.5 + options.bias;
  const Tensor want = attention_output(attention_weights(scores, options), k);
  const Tensor got = attention(q, k, k, options);
  CHECK_CLOSE(got, want, 1e-12);
  CHECK_CLOSE(backward(sum(square(got)), {q})[q], backward(sum(square(want)), {q})[q], 1e-12);
}

}  // namespace
}  // namespace reel::test
