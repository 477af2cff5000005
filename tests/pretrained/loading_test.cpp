#include <cmath>

#include "pretrained/folders.hpp"

namespace reel::test {
namespace {

namespace fs = std::filesystem;
using nn::Pretrained;

struct Refusal {
  std::string model, change, reason;
};

TEST_CASE("each family gives transformers' logits, at once and through a cache") {
  const std::string name =
      GENERATE("gpt2", "gpt2_old", "llama3", "llama_v4", "mistral", "qwen2_v4", "qwen3");
  CAPTURE(name);
  const Pretrained loaded = Pretrained::load(reference(name));
  CHECK_CLOSE(logits_of(loaded.model()), expected(name), 1e-5);

  nn::Cache cache;
  std::vector<Tensor> steps;
  for (const Tensor& ids : split(expected("ids"), 1, {4, 1, 1, 2})) {
    steps.push_back(loaded.model()(ids, nn::Pass::inference(), {.cache = &cache}));
  }
  CHECK_CLOSE(concat(steps, 1), expected(name), 1e-5);
}

TEST_CASE("bf16 files lose nothing as bf16 weights") {
  const std::string name = GENERATE("gpt2", "llama_v4", "qwen3");
  const Pretrained loaded = Pretrained::load(reference(name), {.dtype = DType::bf16});
  CHECK(loaded.model().parameters().at("tokens.weight").dtype() == DType::bf16);
  CHECK_CLOSE(logits_of(loaded.model()), expected(name), 1e-5);
}

TEST_CASE("an export has the names and values that transformers wrote") {
  const std::string name = GENERATE("gpt2", "llama_v4", "mistral", "qwen2_v4", "qwen3");
  const Scratch out;
  Pretrained::load(reference(name)).save(out.path);
  const NamedTensors original = load(reference(name + "/model.safetensors"));
  const NamedTensors written = load(out.path + "/model.safetensors");
  REQUIRE(written.size() == original.size());
  for (const NamedTensor& entry : original) {
    CHECK(same_bits(written.at(entry.name), cast(entry.tensor, DType::f32)));
  }
  CHECK(load_metadata(out.path + "/model.safetensors").at("format") == "pt");
  CHECK(read_text(out.path + "/config.json").find(R"("dtype": "float32")") != std::string::npos);
  CHECK_CLOSE(logits_of(Pretrained::load(out.path).model()), expected(name), 1e-5);
}

TEST_CASE("an export takes the tokenizer along, in the dtype that was asked for") {
  const Scratch out;
  Pretrained::load(reference("gpt2")).save(out.folder, {.dtype = DType::bf16});
  for (const std::string name : {"/tokenizer.json", "/generation_config.json"}) {
    CHECK(read_text(out.folder + name) == read_text(reference("gpt2" + name)));
  }
  CHECK(load(out.folder + "/model.safetensors").begin()->tensor.dtype() == DType::bf16);
}

TEST_CASE("generation_config.json gives the options, or config.json does") {
  const nn::GenerateOptions options = Pretrained::load(reference("llama3")).generate_options();
  CHECK(options.sampling.temperature == 0.6);
  CHECK(options.sampling.top_k == 50);
  CHECK(options.sampling.top_p == 0.9);
  CHECK(options.repetition_penalty == 1.1);
  CHECK(options.end_tokens == std::vector<Dim>{2, 7});
  CHECK(options.context_length == 32);

  const Copy copy("llama3");
  copy.patch("generation_config.json", R"({"num_beams": 4})");
  const Pretrained with_beams = Pretrained::load(copy.folder);
  CHECK_REFUSED(with_beams.generate_options(), "num_beams = 4, and reel does not sample beams");
  CHECK(with_beams.generate_options(nn::Decoding::greedy).sampling.temperature == 0);
  fs::remove(copy.file("generation_config.json"));
  const nn::GenerateOptions plain = Pretrained::load(copy.folder).generate_options();
  CHECK(plain.sampling.temperature == 0);
  CHECK(plain.end_tokens == std::vector<Dim>{2});
}

TEST_CASE("a folder's beams, bans and least length are followed") {
  const Copy copy("llama3");
  const auto continued = [&](const char* settings) {
    write_file(copy.file("generation_config.json"), settings);
    const Pretrained loaded = Pretrained::load(copy.folder);
    return generate(Key(1), loaded.model(), {{1, 5}}, loaded.generate_options())[0].tokens;
  };
  const std::vector<Dim> plain = continued(R"({"max_new_tokens": 6})");
  const std::string first = std::to_string(plain.at(0));
  for (const std::string& more :
       {R"("suppress_tokens": [)" + first + "]", R"("bad_words_ids": [[5, )" + first + "]]",
        R"("min_new_tokens": 2, "eos_token_id": )" + first}) {
    CHECK(continued((R"({"max_new_tokens": 6, )" + more + "}").c_str()).at(0) != plain[0]);
  }
  CHECK(continued(R"({"max_new_tokens": 6, "do_sample": true, "min_p": 1})") == plain);
  CHECK(continued(R"({"max_new_tokens": 6, "forced_eos_token_id": 3})").at(5) == 3);
  const Pretrained loaded = Pretrained::load(copy.folder);
  CHECK(continued(R"({"max_new_tokens": 6, "num_beams": 5})") ==
        beam_search(loaded.model(), {{1, 5}}, {.beam = 5, .max_tokens = {6}})[0][0].tokens);
}

TEST_CASE("an end token of -1 is none") {
  const Copy copy("llama3");
  copy.patch("config.json", R"({"eos_token_id": -1})");
  CHECK(Pretrained::load(copy.folder).end_tokens() == std::vector<Dim>{2, 7});
  fs::remove(copy.file("generation_config.json"));
  CHECK(Pretrained::load(copy.folder).end_tokens().empty());
}

TEST_CASE("a sampling setting never blocks greedy decoding") {
  const Copy copy("llama3");
  copy.patch("generation_config.json", R"({"top_k": -1})");
  CHECK(Pretrained::load(copy.folder).generate_options().sampling.top_k == 0);
  copy.patch("generation_config.json",
             R"({"epsilon_cutoff": 0.05, "top_p": 7, "temperature": -1})");
  const Pretrained loaded = Pretrained::load(copy.folder);
  CHECK_REFUSED(loaded.generate_options(), "epsilon_cutoff = 0.05");
  CHECK(loaded.generate_options(nn::Decoding::greedy).sampling.temperature == 0);
  CHECK(loaded.generate_options(nn::Decoding::greedy).repetition_penalty == 1.1);
  copy.patch("generation_config.json", R"({"do_sample": false})");
  CHECK(Pretrained::load(copy.folder).generate_options().sampling.temperature == 0);
}

TEST_CASE("max_length counts the prompt, and gives way to a number of new tokens") {
  const Copy copy("gemma2");
  copy.patch("generation_config.json", R"({"max_length": 7})");
  const Pretrained loaded = Pretrained::load(copy.folder);
  nn::GenerateOptions options = loaded.generate_options();
  const auto count = [&](const std::vector<Dim>& prompt) {
    return generate(Key(0), loaded.model(), {prompt}, options)[0].tokens.size();
  };
  CHECK(count({3, 4, 2}) == 4);
  CHECK(count(std::vector<Dim>(9, 3)) == 1);
  for (const Dim wanted : {7, 9}) {
    options.max_tokens = wanted;
    CHECK(static_cast<Dim>(count({3, 4, 2})) == wanted);
  }
  copy.patch("generation_config.json", R"({"max_new_tokens": 11})");
  CHECK(Pretrained::load(copy.folder).generate_options().max_tokens == 11);
}

TEST_CASE("a setting that reel cannot follow is refused by name") {
  const std::vector<Refusal> refusals{
      {"llama3", R"({"model_type": "gemma"})", R"(model_type = "gemma", and reel supports gpt2)"},
      {"llama3", R"({"model_type": null})", "has no model_type"},
      {"llama3", R"({"architectures": ["LlamaForTokenClassification"]})", "LlamaForToken"},
      {"llama3", R"({"rope_parameters": {"rope_type": "axial"}})", R"(.rope_type = "axial")"},
      {"llama3", R"({"rope_parameters": {"factor": null}})", "has no rope_parameters.factor"},
      {"llama_v4", R"({"rope_scaling": {"type": "ntk"}})", R"(rope_scaling.type = "ntk")"},
      {"llama_v4", R"({"transformers_weights": "../model.safetensors"})", "transformers_weights"},
      {"phi3", R"({"rope_parameters": {"long_factor": [1]}})", "not a list of 2 positive numbers"},
      {"gemma3", R"({"use_bidirectional_attention": true})", "use_bidirectional_attention = true"},
      {"smollm3", R"({"no_rope_layers": [1]})", "no_rope_layers = [1]"},
      {"llama_v4", R"({"partial_rotary_factor": 0.5})", "partial_rotary_factor = 0.5"},
      {"llama_v4", R"({"quantization_config": {"bits": 4}})", "quantization_config"},
      {"mistral", R"({"hidden_act": "mish"})", R"(hidden_act = "mish")"},
      {"mistral", R"({"hidden_size": "8"})", "hidden_size = \"8\", which is not a whole number"},
      {"mistral", R"({"num_attention_heads": 0})", "num_attention_heads = 0"},
      {"mistral", R"({"num_key_value_heads": 3})", "does not divide"},
      {"mistral", R"({"num_hidden_layers": 2000000000})", "over the limit of 10000"},
      {"mistral", R"({"rms_norm_eps": -1})", "rms_norm_eps = -1"},
      {"qwen3", R"({"layer_types": ["linear_attention", "full_attention"]})", "linear_attention"},
      {"qwen3", R"({"layer_types": ["full_attention"]})", "not one for each layer"},
      {"gpt2", R"({"add_cross_attention": true})", "add_cross_attention = true"},
  };
  for (const Refusal& refusal : refusals) {
    const Copy copy(refusal.model);
    copy.patch("config.json", refusal.change);
    CHECK_REFUSED(Pretrained::load(copy.folder), refusal.reason);
  }
}

TEST_CASE("missing, extra and misshapen tensors are listed together") {
  const Copy copy("mistral");
  copy.rewrite("model.safetensors", {{"score.weight", ones({1})}, {"model.norm.weight", ones({9})}},
               "*.1.mlp.up_proj.weight");
  CHECK_REFUSED(Pretrained::load(copy.folder),
                "missing: 'model.layers.1.mlp.up_proj.weight'; extra: 'score.weight'; "
                "misshapen: 'model.norm.weight' ([9], not [8])");
}

TEST_CASE("a value head beside the language model is passed over") {
  const Copy copy("mistral");
  copy.rewrite("model.safetensors", {{"v_head.summary.weight", ones({1, 8})}});
  CHECK_CLOSE(logits_of(Pretrained::load(copy.folder).model()), expected("mistral"), 1e-5);
}

TEST_CASE("no memory is taken for sizes that the files do not bear out") {
  const Copy copy("gpt2");
  copy.patch("config.json", R"({"vocab_size": 100000000})");
  release_cached_memory();
  const Dim before = memory_stats().peak_bytes;
  CHECK_REFUSED(Pretrained::load(copy.folder), "([264, 8], not [100000000, 8])");
  CHECK(memory_stats().peak_bytes == before);
}

TEST_CASE("a table of many blocks loads within 1.2 times its size") {
  const Copy copy("llama_v4");
  const Tensor table = cast(reshape(arange(0, 8'000'000), {-1, 8}), DType::f32);
  copy.patch("config.json", R"({"vocab_size": 1000000})");
  copy.rewrite("model.safetensors", {{"model.embed_tokens.weight", table}});
  release_cached_memory();
  const Dim before = memory_stats().live_bytes;
  const Pretrained loaded = Pretrained::load(copy.folder);
  CHECK(memory_stats().peak_bytes - before < 4 * table.numel() * 12 / 10);
  CHECK(all(loaded.model().parameters().at("tokens.weight") == table).item<bool>());
}

TEST_CASE("a tied table may be stored under either name, or equal under both") {
  const Copy copy("llama_v4");
  const char* name = "model.embed_tokens.weight";
  const Tensor table = load(copy.file("model.safetensors")).at(name);
  copy.rewrite("model.safetensors", {{"lm_head.weight", table}}, GENERATE_COPY("", name));
  CHECK_CLOSE(logits_of(Pretrained::load(copy.folder).model()), expected("llama_v4"), 1e-5);
  copy.rewrite("model.safetensors", {{name, zeros_like(table)}});
  CHECK_REFUSED(Pretrained::load(copy.folder), "differ");
  copy.rewrite("model.safetensors", {}, "*");
  CHECK_REFUSED(Pretrained::load(copy.folder), "missing: 'model.embed_tokens.weight'");
}

TEST_CASE("a shard's name cannot leave the folder") {
  const Copy copy("llama3");
  const std::string shard = "model-00001-of-00003.safetensors";
  const std::string around = "../" + fs::path(copy.folder).filename().string() + "/" + shard;
  for (const std::string& name : {copy.file(shard), around, shard + "\\u0000"}) {
    copy.patch("model.safetensors.index.json", R"({"weight_map": {"a": ")" + name + "\"}}");
    CHECK_REFUSED(Pretrained::load(copy.folder), "a shard must be named without a folder");
  }
}

TEST_CASE("a folder of links, as in the hub's cache, loads and is not written through") {
  const Copy blobs("llama3");
  const Scratch links;
  for (const auto& entry : fs::directory_iterator(blobs.folder)) {
    fs::create_symlink(entry.path(), links.folder / entry.path().filename());
  }
  const Pretrained loaded = Pretrained::load(links.folder);
  CHECK_CLOSE(logits_of(loaded.model()), expected("llama3"), 1e-5);
  loaded.save(links.path);
  CHECK_FALSE(fs::is_symlink(links.path + "/generation_config.json"));
  CHECK_REFUSED(loaded.save(links.folder), "config.json' is a link");
  CHECK(read_text(blobs.file("config.json")) == read_text(reference("llama3/config.json")));
}

TEST_CASE("a hub cache's folder, or one of a model's files, stands for the model") {
  const Scratch cache;
  const std::string repository = cache.folder + "/models--someone--tiny";
  fs::create_directories(repository + "/refs");
  fs::create_directories(repository + "/snapshots");
  write_file(repository + "/refs/main", "abc");
  fs::copy(reference("mistral"), repository + "/snapshots/abc");
  for (const std::string& path : {repository, reference("mistral/model.safetensors")}) {
    CHECK_CLOSE(logits_of(Pretrained::load(path).model()), expected("mistral"), 1e-5);
  }
  CHECK_REFUSED(Pretrained::load(repository).save(repository), "is in the hub's cache");
  CHECK_REFUSED(Pretrained::load(reference("logits.safetensors")), "is not a folder, nor");
}

TEST_CASE("a link that leads nowhere is not an absent file") {
  const Copy copy("mistral");
  const std::string path = copy.file(GENERATE("generation_config.json", "adapter_config.json"));
  fs::remove(path);
  fs::create_symlink("nowhere", path);
  CHECK_REFUSED(Pretrained::load(copy.folder), fs::path(path).filename().string());
}

TEST_CASE("a config may name the file of its weights") {
  const Copy copy("mistral");
  fs::rename(copy.file("model.safetensors"), copy.file("other.safetensors"));
  copy.patch("config.json", R"({"transformers_weights": "other.safetensors"})");
  Pretrained::load(copy.folder).save(copy.folder);
  CHECK_FALSE(fs::exists(copy.file("other.safetensors")));
  CHECK_CLOSE(logits_of(Pretrained::load(copy.folder).model()), expected("mistral"), 1e-5);
}

TEST_CASE("inspect gives a model's family and sizes") {
  const nn::PretrainedInfo info = Pretrained::inspect(reference("gemma3"));
  CHECK(info.family == "gemma3_text");
  CHECK(info.stored_dtype == DType::bf16);
  CHECK(info.stack.kv_heads == 1);
  CHECK(info.context_length == 32);
  CHECK(info.parameters == Pretrained::load(reference("gemma3")).model().parameters().numel());
}

TEST_CASE("mapped weights take no memory, and outlast a save over their file") {
  const Copy copy("llama_v4");
  const Tensor table = cast(normal(Key(0), {100'000, 8}), DType::bf16);
  copy.patch("config.json", R"({"vocab_size": 100000})");
  copy.rewrite("model.safetensors", {{"model.embed_tokens.weight", table}});
  release_cached_memory();
  const Dim before = memory_stats().live_bytes;
  const Pretrained mapped = Pretrained::load(copy.folder, {.dtype = DType::bf16, .map = true});
  CHECK(memory_stats().peak_bytes - before < table.numel() / 10);

  const Tensor weight = mapped.model().parameters().at("tokens.weight");
  assign(select(weight, 0, 0), 0);
  CHECK(same_bits(load(copy.file("model.safetensors")).at("model.embed_tokens.weight"), table));
  assign(select(table, 0, 0), 0);
  mapped.save(copy.folder);
  CHECK(same_bits(load(copy.file("model.safetensors")).at("model.embed_tokens.weight"), table));
  Pretrained::load(reference("mistral")).save(copy.folder);
  CHECK(same_bits(weight, table));
}

TEST_CASE("a Pretrained that has been moved from throws") {
  Pretrained first = Pretrained::load(reference("mistral"));
  const Pretrained second = std::move(first);
  CHECK_CLOSE(logits_of(second.model()), expected("mistral"), 1e-5);
  const Scratch out;
  // NOLINTBEGIN(bugprone-use-after-move)
  CHECK_REFUSED(first.model(), "moved from");
  CHECK_REFUSED(first.context_length(), "moved from");
  CHECK_REFUSED(first.end_tokens(), "moved from");
  CHECK_REFUSED(first.generate_options(), "moved from");
  CHECK_REFUSED(first.info(), "moved from");
  CHECK_REFUSED(first.save(out.path), "moved from");
  CHECK_REFUSED(first.take_adapter(), "moved from");
  CHECK_REFUSED(first.load_adapter(reference("llama3_adapter")), "moved from");
  // NOLINTEND(bugprone-use-after-move)
}

TEST_CASE("a reference to model() follows an assignment to its Pretrained") {
  Pretrained loaded = Pretrained::load(reference("mistral"));
  const nn::LanguageModel& model = loaded.model();
  loaded = Pretrained::load(reference("llama3"), {.adapter = reference("adapters/saved")});
  REQUIRE(&model == &loaded.model());
  CHECK_CLOSE(logits_of(model), expected_case("adapters/saved"), 2e-5);
  CHECK(loaded.take_adapter().has_value());
  CHECK_CLOSE(logits_of(model), expected("llama3"), 1e-5);
}

TEST_CASE("a folder of checkpoints names one that would load") {
  const Scratch run;
  fs::copy(reference("mistral"), run.folder + "/checkpoint-500");
  CHECK_REFUSED(Pretrained::load(run.folder), "subfolders, such as 'checkpoint-500'");
}

TEST_CASE("a folder that is not whole says what it lacks") {
  const Copy copy("llama3");
  fs::remove(copy.file("model-00002-of-00003.safetensors"));
  CHECK_REFUSED(Pretrained::load(copy.folder),
                "00002-of-00003.safetensors\", and the folder has no");
  fs::rename(copy.file("model.safetensors.index.json"), copy.file("pytorch_model.bin"));
  CHECK_REFUSED(Pretrained::load(copy.folder), "convert pytorch_model.bin");
  write_file(copy.file("config.json"), "[]");
  CHECK_REFUSED(Pretrained::load(copy.folder), "config.json' is not a JSON object");
  CHECK_REFUSED(Pretrained::load(copy.file("nothing")), "is not a folder");
  CHECK_REFUSED(Pretrained::load(reference("llama3_adapter")), "holds an adapter and no model");
}

TEST_CASE("a blank tree draws nothing, and a layer added to a loaded model is drawn") {
  const nn::LanguageModel blank(nn::Scope::root({.blank = true}),
                                {.vocab = 5, .decoder = {.dim = 4, .depth = 1, .heads = 1}});
  for (const NamedTensor& entry : blank.parameters()) CHECK(all(entry.tensor == 0).item<bool>());
  const Pretrained loaded = Pretrained::load(reference("mistral"));
  const nn::Linear added(loaded.model().scope()["score"], 8, 2);
  CHECK(all(added.weight() != 0).item<bool>());
}

TEST_CASE("windows and rotary scaling that make no sense are refused") {
  const auto decoder = [](const nn::StackOptions& o) { return nn::Decoder(nn::Scope::root(), o); };
  CHECK_REFUSED(decoder({.dim = 4, .depth = 2, .heads = 1, .windows = {3}}), "1 windows for 2");
  CHECK_REFUSED(decoder({.dim = 4, .depth = 1, .heads = 1, .window = 2, .windows = {3}}), "both");
  CHECK_REFUSED(decoder({.dim = 4, .depth = 1, .heads = 1, .rotary_scaling = {2}}), "not rotary");
  CHECK_REFUSED(rotation(arange(0, 2), 4, {.scaling = {0}}), "factor must be positive");
}

TEST_CASE_METHOD(Scratch, "every kind of F16 number is widened exactly") {
  const std::string header = R"({"h":{"dtype":"F16","shape":[8],"data_offsets":[0,16]}})";
  const std::uint64_t length = header.size();
  const std::uint16_t bits[] = {0x3C00, 0xC100, 0x0001, 0x03FF, 0x7BFF, 0x8000, 0xFC00, 0x7E00};
  holding(std::string(reinterpret_cast<const char*>(&length), 8) + header +
          std::string(reinterpret_cast<const char*>(bits), 16));
  const float inf = std::numeric_limits<float>::infinity();
  CHECK(same_bits(TensorFile(path).read("h", 0, 7),
                  f32({1, -2.5, 0x1p-24F, 1023 * 0x1p-24F, 65504, -0.0F, -inf})));
  CHECK(std::isnan(load(path).at("h").to_vector<float>()[7]));
}

TEST_CASE_METHOD(Scratch, "a TensorFile reads rows, and notices damage") {
  save({{"x", reshape(arange(0, 6), {3, 2})}}, path);
  const TensorFile file(path);
  CHECK(file.shapes().at("x") == Shape{3, 2});
  CHECK(same_bits(file.read("x", 1, 3), i64({2, 3, 4, 5}, {2, 2})));
  CHECK(same_bits(file.read("x"), load(path).at("x")));
  CHECK_REFUSED(file.read("x", 2, 4), "no rows from 2 up to 4");
  CHECK_REFUSED(file.read("y"), "has no tensor named 'y'");
  std::string damaged = bytes();
  damaged.back() = 1;
  CHECK_REFUSED(TensorFile(holding(damaged)), "does not match its checksum");
}

}  // namespace
}  // namespace reel::test
