#include "io/scratch.hpp"
#include "pretrained/own_models.hpp"
#include "quantized/formats.hpp"

namespace reel::test {
namespace {

nn::LanguageModelOptions wide_llama(Dim depth = 2) {
  return {.vocab = 40,
          .decoder = {.dim = 64,
                      .depth = depth,
                      .heads = 2,
                      .positions = nn::Positions::rotary,
                      .ff_dim = 256,
                      .activation = Activation::silu,
                      .glu = true,
                      .ff_bias = false,
                      .norm = nn::Norm::rms}};
}

Tensor some_ids(int key = 0) { return randint(Key(key), {4, 20}, 0, 40); }

Tensor logits_for(const nn::LanguageModel& model) {
  const NoGrad no_grad;
  return model(some_ids(), nn::Pass::inference());
}

TEST_CASE("one call quantizes a model, with more bits where llama.cpp gives them") {
  nn::LanguageModel model(nn::Scope::root(), wide_llama(8));
  const Tensor before = logits_for(model);
  nn::quantize(model, DType::q4_k);
  const auto dtype_of = [&](const std::string& name) {
    return model.parameters().at(name).dtype();
  };
  CHECK(dtype_of("tokens.weight") == DType::q8_0);
  CHECK(model.parameters().at("head.weight").is(model.parameters().at("tokens.weight")));
  CHECK(dtype_of("decoder.layers.0.attention.query.weight") == DType::q5_0);
  CHECK(dtype_of("decoder.layers.1.feed_forward.down.weight") == DType::q6_k);
  CHECK(dtype_of("decoder.layers.3.feed_forward.down.weight") == DType::q4_k);
  CHECK(dtype_of("decoder.final_norm.weight") == DType::f32);
  CHECK(relative_error(logits_for(model), before) < 0.1);

  const Scratch scratch;
  save(model.state(), scratch.path);
  const nn::LanguageModel loaded(nn::Scope::root({.source = nn::fetch_from(load(scratch.path))}),
                                 wide_llama(8));
  CHECK(same_bits(logits_for(loaded), logits_for(model)));
}

TEST_CASE("a model of one's own keeps what is no Linear or Embedding, and odd rows") {
  struct Own : nn::Module {
    explicit Own(const nn::Scope& scope)
        : Module(scope),
          mixer(scope.parameter("weight", {32, 32}, nn::init::normal(1))),
          first(scope["first"], 32, 33, {.activation = Activation::relu}),
          second(scope["second"], 33, 2) {}
    Tensor mixer;
    nn::Dense first;
    nn::Linear second;
  } model(nn::Scope::root());
  const Tensor x = variable(normal(Key(1), {5, 32}));
  const Tensor earlier = sum(model.first(x));
  nn::quantize(model, DType::q8_0);
  CHECK(model.first.weight().dtype() == DType::q8_0);
  CHECK(model.mixer.dtype() == DType::f32);
  CHECK(model.second.weight().dtype() == DType::f32);
  CHECK_REFUSED(backward(earlier, {x}), "linear");
  CHECK(
      backward(sum(model.second(model.first(matmul(x, model.mixer)))), model.parameters()).size() ==
      4);
}

TEST_CASE("quantizing refuses adapters and other dtypes, and then changes nothing") {
  nn::LanguageModel model(nn::Scope::root(), wide_llama());
  const Tensor before = logits_for(model);
  CHECK_REFUSED(nn::quantize(model, DType::bf16), "must be quantized");
  CHECK_REFUSED(nn::quantize(model, DType::q4_0, {.calibrate = [] { fail("no samples"); }}),
                "no samples");
  {
    const nn::Lora lora(model, {.targets = {"*.3.feed_forward.down"}});
    CHECK_REFUSED(nn::quantize(model, DType::q4_0), "has an adapter; merge it first");
  }
  CHECK(same_bits(logits_for(model), before));
  nn::LanguageModel precise(nn::Scope::root({.dtype = DType::f64}), wide_llama());
  CHECK_REFUSED(nn::quantize(precise, DType::q8_0), "takes f32 inputs");
  CHECK_REFUSED(nn::Scope::root({.dtype = DType::q8_0}), "call quantize");
  CHECK_REFUSED(rebind(ones({2}), ones({2})), "and frozen");
}

TEST_CASE("calibration brings a quantized model nearer, in as many passes as its memory needs") {
  const auto loss = [](Dim bytes, Dim passes) {
    nn::LanguageModel model(nn::Scope::root(), wide_llama());
    model.initialize("decoder.*.weight", nn::init::normal(0.2));
    const Tensor before = logits_for(model);
    nn::QuantizeOptions options{.calibration_bytes = bytes};
    Dim calls = 0;
    if (passes > 0) {
      options.calibrate = [&] {
        ++calls;
        for (int key = 1; key < 30; ++key) model(some_ids(key), nn::Pass::inference());
      };
    }
    nn::quantize(model, DType::q4_0, options);
    CHECK(calls == passes);
    return relative_error(logits_for(model), before);
  };
  const double plain = loss(1, 0);
  CHECK(loss(1 << 20, 1) < 0.85 * plain);
  CHECK(loss(370'000, 2) < 0.85 * plain);
}

TEST_CASE("LoRA trains on a 4-bit base as on its decoded values, and is not merged into it") {
  nn::LanguageModel model(nn::Scope::root(), wide_llama());
  nn::quantize(model, DType::q4_0);
  nn::LanguageModel twin(nn::Scope::root(), wide_llama());
  assign(twin.state(), model.state());
  const auto train = [](const nn::LanguageModel& own, const nn::Lora& lora) {
    optim::AdamW optimizer(lora.parameters(), {.learning_rate = 0.01});
    Tensor loss;
    for (int step = 0; step < 15; ++step) {
      loss = own.loss(some_ids(), some_ids(1), nn::Pass::inference());
      optimizer.step(backward(loss, lora.parameters()));
    }
    return loss.item<double>();
  };
  nn::Lora lora(model);
  const double loss = train(model, lora);
  CHECK(loss < 3.2);
  CHECK(std::abs(loss - train(twin, nn::Lora(twin))) < 0.02);
  CHECK_REFUSED(lora.merge(), "would round its adapter away");
}

void check_quantized_folder(const nn::Pretrained& source,
                            const std::function<Tensor(const nn::Pretrained&)>& run) {
  const Scratch scratch;
  const std::string plain = scratch.folder + "/plain";
  const std::string small = scratch.folder + "/small";
  source.save(plain);
  source.save(small, {DType::q4_0});
  const auto on_load = nn::Pretrained::load(plain, {.dtype = DType::q4_0});
  const auto stored = nn::Pretrained::load(small, {.map = true});
  CHECK(stored.info().stored_dtype == DType::q4_0);
  CHECK(stored.info().weight_bytes == nn::Pretrained::inspect(small).weight_bytes);
  CHECK(stored.info().weight_bytes < source.info().weight_bytes / 3);
  CHECK(same_bits(run(stored), run(on_load)));
  CHECK(relative_error(run(stored), run(source)) < 0.25);

  stored.save(scratch.folder + "/again");
  CHECK(read_text(small + "/config.json") == read_text(scratch.folder + "/again/config.json"));
  CHECK(same_bits(run(nn::Pretrained::load(scratch.folder + "/again")), run(stored)));
  const ExactProducts exact;
  CHECK_CLOSE(run(nn::Pretrained::load(small, {.dequantize = true})), run(stored), 1e-5);
}

TEST_CASE("every family loads quantized, and saves its quantized weights in a folder") {
  for (auto [family, options] : own_language_models()) {
    CAPTURE(family);
    options.decoder.dim = 96;
    options.decoder.head_dim = 8;
    options.decoder.heads = 12;
    if (options.embedding_scale != 1) options.embedding_scale = std::sqrt(96);
    const nn::LanguageModel model(nn::Scope::root(), options);
    check_quantized_folder(nn::Pretrained::of(model, {.context_length = 16}), [](const auto& own) {
      return own.model()(i64({1, 5, 2}, {1, 3}), nn::Pass::inference());
    });
  }
  nn::PackedTokens tokens;
  tokens.add({3, 5, 2});
  for (auto [family, options] : own_encoders()) {
    CAPTURE(family);
    options.encoder.dim = 64;
    const nn::TextEncoder model(nn::Scope::root(), options);
    check_quantized_folder(nn::Pretrained::of(model), [&](const nn::Pretrained& own) {
      return own.model<nn::TextEncoder>()(tokens, nn::Pass::inference());
    });
  }
}

TEST_CASE("a checkpointed block runs again with exact products, if it first ran so") {
  nn::LanguageModelOptions options = wide_llama();
  options.decoder.checkpoint = true;
  nn::LanguageModel model(nn::Scope::root(), options);
  nn::quantize(model, DType::q4_0);
  const nn::Lora lora(model);
  const auto exact_loss = [&] {
    const ExactProducts exact;
    return model.loss(some_ids(), some_ids(1), nn::Pass::training(Key(1)));
  };
  const Tensor b = lora.layers().front().b;
  const Tensor outside = backward(exact_loss(), lora.parameters())[b];
  const ExactProducts exact;
  CHECK(same_bits(outside, backward(exact_loss(), lora.parameters())[b]));
}

TEST_CASE("the experts of a mixture are quantized, and its router is not") {
  nn::MixtureOfExperts layer(nn::Scope::root(), 32, 32, 4);
  nn::quantize(layer, DType::q4_0);
  CHECK(layer.parameters().at("router.weight").dtype() == DType::f32);
  CHECK(layer.parameters().at("experts.0.up.weight").dtype() == DType::q4_0);
}

}  // namespace
}  // namespace reel::test
