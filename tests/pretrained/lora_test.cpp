#include "pretrained/folders.hpp"

namespace reel::test {
namespace {

using nn::Lora;
using nn::Pass;
using nn::Pretrained;

void randomize(const Lora& lora) {
  for (const NamedTensor& entry : lora.parameters()) {
    const Tensor& x = entry.tensor;
    assign(x, normal(Key(1).fold(entry.name), x.shape(), x.options()) * 0.3);
  }
}

TEST_CASE("an adapter adds alpha / rank times x a^T b^T, for as long as it lives") {
  nn::Linear layer(nn::Scope::root({.dtype = DType::f64}), 3, 2);
  const Tensor x = normal(Key(0), {4, 3}, in_f64);
  const Tensor plain = layer(x);
  {
    const Lora lora(layer, {.rank = 2, .alpha = 5});
    CHECK(same_bits(layer(x), plain));
    CHECK_FALSE(layer.weight().requires_grad());
    randomize(lora);
    const Tensor a = layer.parameters().at("lora.a");
    const Tensor b = layer.parameters().at("lora.b");
    CHECK_CLOSE(layer(x), plain + 2.5 * matmul(x, transpose(matmul(b, a))), 1e-14);
  }
  CHECK(same_bits(layer(x), plain));
  CHECK(layer.parameters().size() == 2);
}

TEST_CASE("add_linear leaves a tensor that anyone else can see as it was") {
  const Tensor y = ones({2, 3});
  const Tensor sum = full({2, 3}, 5);
  CHECK(same_bits(add_linear(y, ones({2, 4}), ones({3, 4})), sum));
  CHECK(same_bits(add_linear(detach(y), ones({2, 4}), ones({3, 4})), sum));
  CHECK(same_bits(add_linear(clone(y), ones({2, 4}), ones({3, 4})), sum));
  CHECK(same_bits(y, ones({2, 3})));
  CHECK_REFUSED(add_linear(clone(y), ones({2, 5}), ones({3, 4})), "must end in 4");
}

TEST_CASE("the gradients of adapters are those of the weights that they merge into") {
  Pretrained loaded = Pretrained::load(reference("llama3"), {.dtype = DType::f64});
  nn::LanguageModel& model = loaded.model();
  const Tensor ids = expected("ids");
  const auto gradients = [&] {
    return backward(model.loss(ids, flip(ids, 1), Pass::inference()), model.parameters());
  };
  Lora lora(model, {.rank = 3, .alpha = 6});
  randomize(lora);
  const Gradients adapted = gradients();
  CHECK(adapted.size() == 2 * (2 * 7 + 1));
  const std::vector<nn::LoraLayer> layers = lora.layers();
  lora.merge();
  model.unfreeze();
  const Gradients merged = gradients();
  for (const nn::LoraLayer& layer : layers) {
    const Tensor whole = 2 * merged[model.parameters().at(layer.name + ".weight")];
    CHECK_CLOSE(adapted[layer.a], matmul(transpose(layer.b), whole), 1e-11);
    CHECK_CLOSE(adapted[layer.b], matmul(whole, transpose(layer.a)), 1e-11);
  }
}

TEST_CASE("adapters learn over frozen f32 and bf16 weights, which do not move") {
  const DType dtype = GENERATE(DType::f32, DType::bf16);
  Pretrained loaded =
      Pretrained::load(reference("qwen3"), {.dtype = dtype, .checkpoint = GENERATE(false, true)});
  const Tensor ids = expected("ids");
  {
    const Lora lora(loaded.model(), {.dropout = 0.05, .targets = {"decoder.*"}});
    optim::Adam adam(lora.parameters(), {.learning_rate = 0.01});
    std::vector<double> losses;
    for (Dim step = 0; step < 30; ++step) {
      const Tensor loss = loaded.model().loss(ids, flip(ids, 1), Pass::training(Key(step)));
      adam.step(backward(loss, loaded.model().parameters()));
      losses.push_back(loss.item<double>());
    }
    CHECK(losses.back() < losses.front() / 2);
  }
  CHECK_CLOSE(logits_of(loaded.model()), expected("qwen3"), 1e-5);
}

TEST_CASE("a frozen layer before the first adapter keeps nothing for backward") {
  Pretrained loaded = Pretrained::load(reference("llama3"));
  const Lora lora(loaded.model(), {.targets = {"*.3.feed_forward.down"}});
  nn::Trace trace;
  CHECK(loaded.model()(expected("ids"), Pass::inference(), {.trace = &trace}).requires_grad());
  CHECK_FALSE(trace.hidden.at(3).requires_grad());
}

TEST_CASE("an adapter's dropout follows the pass, and is never left out silently") {
  nn::Sequential net(nn::Scope::root(), {16}, {nn::dense(4)});
  const Lora lora(net, {.dropout = 0.5});
  randomize(lora);
  const Tensor x = ones({2, 16});
  CHECK(same_bits(net(x, Pass::training(Key(1))), net(x, Pass::training(Key(1)))));
  CHECK_FALSE(same_bits(net(x, Pass::training(Key(1))), net(x, Pass::training(Key(2)))));

  nn::Linear layer(nn::Scope::root(), 16, 4);
  const Lora other(layer, {.dropout = 0.5});
  randomize(other);
  CHECK_REFUSED(layer(x), "call its layer with the pass");
  const NoGrad no_grad;
  CHECK(same_bits(layer(x), layer(x, Pass::inference())));
}

TEST_CASE("adapters that cannot be made leave the model as it was") {
  Pretrained loaded = Pretrained::load(reference("gpt2"));
  nn::LanguageModel& model = loaded.model();
  const Dim count = model.parameters().size();
  CHECK_REFUSED(Lora(model, {.targets = {"*.query", "q_proj"}}),
                "no Linear layer matches 'q_proj'");
  CHECK_REFUSED(Lora(model, {.targets = {"tokens"}}), "no Linear layer matches");
  CHECK_REFUSED(Lora(model, {.rank = 0}), "rank must be positive");
  CHECK_REFUSED(Lora(model, {.dropout = 2}), "dropout must be in [0, 1]");
  const nn::LoraLayer fitting{"head", ones({1, 8}), ones({264, 1})};
  CHECK_REFUSED(Lora::from_layers(model, {fitting, fitting}), "'head' has an adapter already");
  CHECK_REFUSED(Lora::from_layers(model, {{"head", ones({1, 8}), ones({8, 1})}}), "b [264, rank]");
  CHECK(model.parameters().size() == count);
  CHECK(model.parameters().at("tokens.weight").requires_grad());
}

TEST_CASE("by default a tied head gets no adapter, so the rest can be merged") {
  Pretrained loaded = Pretrained::load(reference("gpt2"));
  Lora lora(loaded.model());
  CHECK_FALSE(lora.parameters().contains("head.lora.a"));
  randomize(lora);
  const Tensor before = logits_of(loaded.model());
  lora.merge();
  CHECK_CLOSE(logits_of(loaded.model()), before, 1e-4);
}

TEST_CASE("an adapter on a tied head counts in the loss, and is not merged") {
  Pretrained loaded = Pretrained::load(reference("gpt2"));
  Lora lora(loaded.model(), {.targets = {"*"}});
  randomize(lora);
  const Tensor before = logits_of(loaded.model());
  const Tensor ids = expected("ids");
  CHECK_CLOSE(loaded.model().loss(ids, ids, Pass::inference()), cross_entropy(before, ids), 1e-6);
  CHECK_REFUSED(lora.merge(), "the weight of 'head' is tied");
  CHECK(same_bits(logits_of(loaded.model()), before));
}

TEST_CASE("PEFT's adapters give PEFT's logits, merged too") {
  const std::string base = GENERATE("gpt2_old", "llama3");
  Pretrained loaded = Pretrained::load(reference(base));
  Lora lora = loaded.load_adapter(reference(base + "_adapter"));
  CHECK_CLOSE(logits_of(loaded.model()), expected(base + "_adapter"), 1e-5);
  const Scratch out;
  CHECK_REFUSED(loaded.save(out.folder), "merge them first");
  lora.merge();
  loaded.save(out.folder);
  CHECK_CLOSE(logits_of(Pretrained::load(out.folder).model()), expected(base + "_adapter"), 1e-5);
}

TEST_CASE("an adapter of PEFT's is written back as it was") {
  Pretrained loaded = Pretrained::load(reference("llama3"));
  const Scratch out;
  loaded.save_adapter(loaded.load_adapter(reference("llama3_adapter")), out.folder);
  const NamedTensors written = load(out.folder + "/adapter_model.safetensors");
  const NamedTensors original = load(reference("llama3_adapter/adapter_model.safetensors"));
  REQUIRE(written.size() == original.size());
  for (const NamedTensor& entry : original) CHECK(same_bits(written.at(entry.name), entry.tensor));
  const Lora again = loaded.load_adapter(out.folder);
  CHECK(again.dropout() == 0.1);
  CHECK_CLOSE(logits_of(loaded.model()), expected("llama3_adapter"), 1e-5);
  CHECK_REFUSED(Pretrained::load(reference("llama3")).save(out.folder), "holds an adapter");
}

TEST_CASE("GPT-2's query and value adapters are stored as one, and come apart again") {
  Pretrained first = Pretrained::load(reference("gpt2"));
  const Lora lora(first.model(), {.rank = 3, .targets = {"*.query", "*.value", "*.1.*.down"}});
  randomize(lora);
  const Scratch out;
  first.save_adapter(lora, out.folder);
  const TensorFile file(out.folder + "/adapter_model.safetensors");
  CHECK(file.shapes().at("base_model.model.transformer.h.1.attn.c_attn.lora_B.weight") ==
        Shape{24, 6});

  Pretrained second = Pretrained::load(reference("gpt2"));
  const Lora again = second.load_adapter(out.folder);
  CHECK(again.parameters().numel() == lora.parameters().numel());
  CHECK(same_bits(logits_of(second.model()), logits_of(first.model())));
  CHECK_REFUSED(second.save_adapter(lora, out.folder), "not made on this model");
}

TEST_CASE("an adapter that reel cannot follow, or that is another model's, is refused") {
  Pretrained loaded = Pretrained::load(reference("llama3"));
  const auto refuses = [&](const std::string& change, const std::string& reason) {
    const Copy copy("llama3_adapter");
    copy.patch("adapter_config.json", change);
    CHECK_REFUSED(loaded.load_adapter(copy.folder), reason);
  };
  refuses(R"({"use_dora": true})", "use_dora = true, which reel does not support");
  refuses(R"({"peft_type": "IA3"})", "IA3");
  refuses(R"({"bias": "some"})", "bias");
  refuses(R"({"modules_to_save": ["lm_head"]})", "modules_to_save");
  refuses(R"({"init_lora_weights": "pissa"})", "pissa");
  refuses(R"({"alpha_pattern": {"q[": 1}})", "is not a regular expression");
  refuses(R"({"alpha_pattern": {"((.*)*)*\\d": 1}})", "takes too long");
  refuses(R"({"target_modules": ["k_proj"]})", "no tensors for its target_modules");
  refuses(R"({"r": 4})", "q_proj.lora_A.weight' ([2, 8], not [4, 8])");
  CHECK_REFUSED(loaded.load_adapter(reference("gpt2_old_adapter")), "extra: 'base_model.model.tr");
  CHECK_REFUSED(loaded.load_adapter(reference("llama3")), "has no adapter_config.json");
  CHECK_CLOSE(logits_of(loaded.model()), expected("llama3"), 1e-5);
}

}  // namespace
}  // namespace reel::test
