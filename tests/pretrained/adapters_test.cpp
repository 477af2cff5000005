#include "pretrained/folders.hpp"

namespace reel::test {
namespace {

namespace fs = std::filesystem;
using nn::Lora;
using nn::Pretrained;

/// Finds the base models that the reference adapters name.
const nn::PretrainedOptions by_name{
    .find_base = [](const std::string& name, const std::string&) { return reference(name); }};

TEST_CASE("each kind of adapter gives PEFT's logits: loaded, saved again and merged") {
  const std::string name =
      "adapters/" + std::string(GENERATE("fused", "head", "tied_head", "saved", "saved_apart",
                                         "saved_head", "saved_tied", "saved_fused", "biases",
                                         "table", "table_tied", "tokens", "resized", "patterns"));
  CAPTURE(name);
  const Tensor want = expected_case(name);
  Pretrained loaded = Pretrained::load(reference(name), by_name);
  const nn::LanguageModel& model = loaded.model();
  CHECK_CLOSE(logits_of(model), want, 2e-5);
  const Scratch merged;
  loaded.save(merged.folder);
  CHECK_CLOSE(logits_of(Pretrained::load(merged.folder).model()), want, 2e-5);

  const Scratch again;
  {
    const std::optional<Lora> lora = loaded.take_adapter();
    REQUIRE(lora.has_value());
    loaded.save_adapter(*lora, again.folder);
    const auto is_trained = [](const NamedTensor& entry) { return entry.tensor.requires_grad(); };
    CHECK(model.parameters().filter(is_trained).size() == lora->parameters().size());
    Pretrained second = Pretrained::load(again.folder);
    CHECK_CLOSE(logits_of(second.model()), want, 2e-5);
    CHECK(second.take_adapter()->parameters().numel() == lora->parameters().numel());
  }
  // Without its Lora the model is the base model again.
  CHECK(same_bits(logits_of(model), logits_of(Pretrained::load(loaded.info().folder).model())));
  CHECK(loaded.info().adapter_folder.empty());
}

TEST_CASE("saved modules train with their adapter, and stay once it is merged") {
  Pretrained loaded = Pretrained::load(reference("llama_v4"));
  Lora lora = loaded.load_adapter(reference("adapters/saved_apart"));
  const Tensor ids = expected("ids");
  const Tensor loss = loaded.model().loss(ids, ids, nn::Pass::inference());
  CHECK(backward(loss, loaded.model().parameters()).size() == 2 * 2 + 2);
  CHECK_REFUSED(loaded.load_adapter(reference("adapters/biases")), "has an adapter already");
  lora.merge();
  CHECK_CLOSE(logits_of(loaded.model()), expected_case("adapters/saved_apart"), 2e-5);
  CHECK_FALSE(loaded.model().options().tie);
}

TEST_CASE("an adapter in a model's folder is in use until another takes its place") {
  const Copy both("llama3");
  both.add("adapters/saved");
  Pretrained loaded = Pretrained::load(both.folder);
  nn::LanguageModel& model = loaded.model();
  const Tensor adapted = expected_case("adapters/saved");
  CHECK_REFUSED(Lora(model, {.targets = {"nothing"}}), "no Linear layer matches");
  CHECK_REFUSED(loaded.load_adapter(reference("gpt2_old_adapter")), "does not fit");
  CHECK_CLOSE(logits_of(model), adapted, 2e-5);

  SECTION("the same one, which is not added twice") {
    const Lora lora = loaded.load_adapter(both.folder);
    CHECK_CLOSE(logits_of(model), adapted, 2e-5);
    CHECK_FALSE(loaded.take_adapter().has_value());
  }
  SECTION("another folder's") {
    const Lora lora = loaded.load_adapter(reference("llama3_adapter"));
    CHECK_CLOSE(logits_of(model), expected("llama3_adapter"), 1e-5);
  }
  SECTION("a new one, which is then saved over it") {
    const Lora lora(model);
    loaded.save_adapter(lora, both.folder);
    CHECK_CLOSE(logits_of(Pretrained::load(both.folder).model()), expected("llama3"), 1e-5);
  }
  SECTION("none, if the model is moved out of its Pretrained") {
    const nn::LanguageModel alone = std::move(Pretrained::load(both.folder).model());
    CHECK_CLOSE(logits_of(alone), adapted, 2e-5);
  }
}

TEST_CASE("an adapter's base model is found by its name, or given by the caller") {
  const Copy adapter("llama3_adapter");
  // Some tools leave a config beside the adapter, with the quantization that they trained over.
  write_file(adapter.file("config.json"),
             R"({"model_type": "llama", "quantization_config": {"bits": 4}})");
  adapter.patch("adapter_config.json", R"({"revision": "v2", "unsloth_training_method": "qlora"})");
  CHECK_REFUSED(Pretrained::load(adapter.folder), "its base model 'llama3' is not a folder here");
  const auto find = [](const std::string& name, const std::string& revision) {
    CHECK(revision == "v2");
    return reference(name);
  };
  const Tensor want = expected("llama3_adapter");
  CHECK_CLOSE(logits_of(Pretrained::load(adapter.folder, {.find_base = find}).model()), want, 1e-5);
  CHECK_CLOSE(logits_of(Pretrained::load(reference("llama3"), {.adapter = adapter.folder}).model()),
              want, 1e-5);
  CHECK_REFUSED(Pretrained::load(adapter.folder, {.adapter = adapter.folder}),
                "an adapter already");
  fs::rename(adapter.file("adapter_model.safetensors"), adapter.file("adapter_model.bin"));
  CHECK_REFUSED(Pretrained::load(adapter.folder, by_name), "convert adapter_model.bin");
}

TEST_CASE("tensors may keep the names of PEFT's wrappers") {
  const Copy copy("adapters/saved");
  NamedTensors wrapped;
  for (const NamedTensor& entry : load(copy.file("adapter_model.safetensors"))) {
    const std::string module = entry.name.substr(0, entry.name.rfind('.'));
    const bool is_lora = module.find("lora_") != std::string::npos;
    wrapped.add({module + (is_lora ? "" : ".modules_to_save") + ".default.weight", entry.tensor});
    if (!is_lora) wrapped.add({module + ".original_module.weight", zeros_like(entry.tensor)});
  }
  save(wrapped, copy.file("adapter_model.safetensors"));
  CHECK_CLOSE(logits_of(Pretrained::load(copy.folder, by_name).model()),
              expected_case("adapters/saved"), 2e-5);
}

TEST_CASE("the first pattern in the file that matches counts, and only targets are adapted") {
  const Copy copy("llama3_adapter");
  const auto layers_with = [&](const std::string& settings) {
    write_file(
        copy.file("adapter_config.json"),
        R"({"peft_type": "LORA", "r": 2, "rank_pattern": {"up_proj": 3}, )" + settings + "}");
    return Pretrained::load(reference("llama3")).load_adapter(copy.folder).layers();
  };
  CHECK(layers_with(R"("alpha_pattern": {"q_proj": 6, "layers.0.*": 10})")[0].scale == 3);
  CHECK(layers_with(R"("alpha_pattern": {"layers.0.*": 10, "q_proj": 6})")[0].scale == 5);
  CHECK(layers_with(R"("target_modules": "all-linear")").size() == 4);
  CHECK(layers_with(R"("target_modules": ["q_proj"], "layers_to_transform": 1)").size() == 1);
  CHECK(layers_with(R"("exclude_modules": ".*mlp.*")").size() == 2);
}

TEST_CASE("an adapter's own tokenizer replaces its base model's, in exports too") {
  const Copy base("llama3");
  write_file(base.file("tokenizer.json"), "base");
  write_file(base.file("added_tokens.json"), "base");
  const Copy adapter("llama3_adapter");
  write_file(adapter.file("chat_template.jinja"), "adapter");
  const nn::PretrainedOptions options{.adapter = adapter.folder};
  const Scratch out;
  CHECK(fs::equivalent(Pretrained::find_tokenizer(base.folder, options), base.folder));
  Pretrained::load(base.folder, options).save(out.folder);
  CHECK(read_text(out.folder + "/tokenizer.json") == "base");
  CHECK(read_text(out.folder + "/chat_template.jinja") == "adapter");

  write_file(adapter.file("tokenizer.json"), "adapter");
  CHECK(fs::equivalent(Pretrained::find_tokenizer(adapter.folder), adapter.folder));
  CHECK(fs::equivalent(
      Pretrained::find_tokenizer(base.folder, {.adapter = adapter.folder, .rules = {.v1 = true}}),
      base.folder));
  Pretrained loaded = Pretrained::load(base.folder);
  Lora lora = loaded.load_adapter(adapter.folder);
  CHECK_REFUSED(loaded.load_tokenizer(), fs::path(adapter.file("tokenizer.json")).string());
  loaded.save_adapter(lora, out.path);
  CHECK(read_text(out.path + "/tokenizer.json") == "adapter");
  lora.merge();
  loaded.save(out.folder);
  CHECK(read_text(out.folder + "/tokenizer.json") == "adapter");
  CHECK_FALSE(fs::exists(out.folder + "/added_tokens.json"));

  // The old adapter's tokenizer must not pass for that of the next one in its folder.
  Pretrained plain = Pretrained::load(base.folder);
  plain.save_adapter(Lora(plain.model()), out.path);
  CHECK(read_text(out.path + "/tokenizer.json") == "base");
  CHECK_FALSE(fs::exists(out.path + "/chat_template.jinja"));
}

TEST_CASE("a Lora that has been moved from has no adapters") {
  Pretrained loaded = Pretrained::load(reference("llama3"));
  Lora first = loaded.load_adapter(reference("adapters/saved"));
  const Lora second = std::move(first);
  CHECK(first.parameters().empty());  // NOLINT(bugprone-use-after-move)
  first.merge();
  CHECK_CLOSE(logits_of(loaded.model()), expected_case("adapters/saved"), 2e-5);
}

}  // namespace
}  // namespace reel::test
