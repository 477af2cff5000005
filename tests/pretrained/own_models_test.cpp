#include "pretrained/own_models.hpp"

#include "pretrained/encoders.hpp"

namespace reel::test {
namespace {

using nn::Pretrained;

TEST_CASE("a language model of one's own is saved as the family that it fits") {
  for (const auto& [family, options] : own_language_models()) {
    const std::string wanted = family;
    CAPTURE(wanted);
    nn::LanguageModel model(nn::Scope::root(), options);
    const Pretrained exported = Pretrained::of(model, {.context_length = 40, .end_tokens = {7}});
    // The weights are shared, so a later change is saved too.
    scramble(model);
    const Scratch out;
    exported.save(out.folder);
    const Pretrained loaded = Pretrained::load(out.folder);
    CHECK(loaded.info().family == wanted);
    CHECK(loaded.end_tokens() == std::vector<Dim>{7});
    const Tensor ids = i64({2, 9, 4, 15, 7, 7, 5, 12, 8, 6, 11, 14, 4, 13, 10, 9, 5, 6}, {1, -1});
    const nn::Pass pass = nn::Pass::inference();
    CHECK_CLOSE(loaded.model()(ids, pass), model(ids, pass), 1e-5);
  }
}

TEST_CASE("an encoder of one's own is saved as the family that it fits, with its head") {
  for (const auto& [family, options] : own_encoders()) {
    const std::string wanted = family;
    CAPTURE(wanted);
    nn::TextEncoder model(nn::Scope::root(), options);
    scramble(model);
    const Scratch out;
    Pretrained::of(model).save(out.folder);
    const Pretrained loaded = Pretrained::load(out.folder);
    CHECK(loaded.info().family == wanted);
    CHECK(loaded.info().head == model.options().head);
    CHECK_CLOSE(outputs_of(loaded), model(reference_tokens(model), nn::Pass::inference()), 1e-5);
  }
}

TEST_CASE("an export takes its family, context and end tokens from the caller") {
  const nn::LanguageModel llama(nn::Scope::root(), own_language_models()[2].options);
  const Pretrained usual = Pretrained::of(llama);
  CHECK(usual.context_length() == 2048);
  CHECK(usual.end_tokens().empty());
  const Pretrained chosen =
      Pretrained::of(llama, {.family = "qwen2", .context_length = 40, .end_tokens = {1, 3}});
  CHECK(chosen.info().family == "qwen2");
  CHECK(chosen.context_length() == 40);
  CHECK(chosen.end_tokens() == std::vector<Dim>{1, 3});
  CHECK_REFUSED(Pretrained::of(llama, {.family = "qwen3"}),
                "does not fit qwen3, which needs decoder.qk_norm = true (not false)");
  CHECK_REFUSED(Pretrained::of(llama, {.family = "bert"}), "smollm3, and not 'bert'");
  CHECK_REFUSED(Pretrained::of(llama, {.context_length = 0}), "context_length must be positive");
  CHECK_REFUSED(Pretrained::of(llama, {.end_tokens = {16}}), "end token 16 is not among");
}

TEST_CASE("a model that fits no family is refused with the option that is in the way") {
  const auto refused = [](const auto& change, const std::string& needs) {
    nn::LanguageModelOptions options = own_language_models()[0].options;
    change(options.decoder);
    CHECK_REFUSED(Pretrained::of(nn::LanguageModel(nn::Scope::root(), options)),
                  "fits no family; the nearest is gpt2, which needs decoder." + needs);
  };
  using Stack = nn::StackOptions;
  refused([](Stack& o) { o.positions = nn::Positions::alibi; }, "positions = none (not alibi)");
  refused([](Stack& o) { o.value_head_dim = 4; }, "value_head_dim = 8 (not 4)");
  refused([](Stack& o) { o.windows = {0, 5}; }, "window = 0 (not {0, 5})");
  refused([](Stack& o) { o.scores.scale = 0.1; }, "scores.scale = 0.3535534 (not 0.1)");
  refused([](Stack& o) { o.scores.soft_cap = 9; }, "scores.soft_cap = 0 (not 9)");
  refused([](Stack& o) { o.macaron = true; }, "macaron = false");
  refused([](Stack& o) { o.sandwich_coef = 1; }, "sandwich_coef = 0");
  refused([](Stack& o) { o.custom_layers = "ff"; }, "custom_layers");
  refused([](Stack& o) { o.residual_attn = true; }, "residual_attn = false");
  refused([](Stack& o) { o.norm = nn::Norm::scale; }, "norm = layer (not scale)");
  refused([](Stack& o) { o.norm_weights.learned = false; }, "norm_weights.learned = true");
  refused([](Stack& o) { o.positions = nn::Positions::dynamic; }, "positions = none (not dynamic)");
  refused([](Stack& o) { o.attention.talking_heads = true; }, "attention.talking_heads = false");
  refused([](Stack& o) { o.experts.count = 2; }, "experts.count = 0 (not 2)");
  refused([](Stack& o) { o.residual.layer_scale = 1; }, "residual.layer_scale = unset");
  refused([](Stack& o) { o.attention.top_k = 2; }, "attention.top_k = 0 (not 2)");
  refused([](Stack& o) { o.attention.learned_keys = 2; }, "attention.learned_keys = 0");
  refused([](Stack& o) { o.attention.zero_key = true; }, "attention.zero_key = false");
  refused([](Stack& o) { o.attention.cosine.emplace(); }, "attention.cosine = unset");
  refused([](Stack& o) { o.attention.shared_kv = true; }, "attention.shared_kv = false");
  refused([](Stack& o) { o.attention.tensor_product = true; }, "attention.tensor_product = false");
  refused([](Stack& o) { o.attention.head_scale = true; }, "attention.head_scale = false");
  refused([](Stack& o) { o.attention.gate_values = true; }, "attention.gate_values = false");
  refused([](Stack& o) { o.attention.gate_output = true; }, "attention.gate_output = false");
  refused([](Stack& o) { o.feed_forward.hidden_norm = true; }, "feed_forward.hidden_norm = false");
  refused([](Stack& o) { o.residual.scale = 2; }, "residual.scale = 1 (not 2)");
  refused([](Stack& o) { o.residual.learned_scale = true; }, "residual.learned_scale = false");
  refused([](Stack& o) { o.residual.gated = true; }, "residual.gated = false");
  refused([](Stack& o) { o.sublayers.par_ratio = 2; }, "sublayers.par_ratio = 0");
  refused(
      [](Stack& o) {
        o.sublayers.each = {{}, {.shift_tokens = 1}, {}, {}};
      },
      "sublayers.shift_tokens = 0 (not 1)");

  nn::LanguageModelOptions llama = own_language_models()[2].options;
  llama.decoder.feed_forward.glu_multiplier = true;
  llama.decoder.position_variants.xpos_scale_base = 512;
  CHECK_REFUSED(Pretrained::of(nn::LanguageModel(nn::Scope::root(), llama)),
                "glu_multiplier = false (not true), decoder.position_variants.xpos_scale_base = 0");
  for (const bool is_dual : {false, true}) {
    nn::TextEncoderOptions bert = own_encoders()[0].options;
    bert.encoder.residual = {.deepnorm = !is_dual, .dual = is_dual};
    const std::string needs = is_dual ? "residual.dual = false" : "residual.deepnorm = false";
    CHECK_REFUSED(Pretrained::of(nn::TextEncoder(nn::Scope::root(), bert)), needs);
  }

  nn::TextEncoderOptions options = own_encoders()[0].options;
  const auto export_it = [&] { Pretrained::of(nn::TextEncoder(nn::Scope::root(), options)); };
  options.head_layers = {};
  CHECK_REFUSED(export_it(), "bert, which needs head_layers.dense = {{8, tanh}} (not {})");
  options.encoder.heads = 3;
  CHECK_REFUSED(export_it(), "num_attention_heads = 3, which does not divide");

  nn::TextEncoder adapted(nn::Scope::root(), own_encoders()[0].options);
  const nn::Lora lora(adapted);
  CHECK_REFUSED(Pretrained::of(adapted), "merge them first");
}

}  // namespace
}  // namespace reel::test
