#include <fmt/format.h>

#include <cstring>
#include <nlohmann/json.hpp>

#include "io/gguf.hpp"
#include "io/scratch.hpp"
#include "pretrained/own_models.hpp"
#include "quantized/formats.hpp"
#include "text/files/chat_templates.hpp"

namespace reel::test {
namespace {

using nlohmann::json;

std::string tokenizer_case(const std::string& name) {
  return REEL_SOURCE_DIR "/tests/reference/tokenizer_cases/" + name + ".json";
}

/// Without the rules of added tokens, which GGUF cannot hold.
Tokenizer plain_tokenizer(const std::string& name) {
  json document = json::parse(read_text(tokenizer_case(name)));
  for (json& token : document["added_tokens"])
    token["lstrip"] = token["rstrip"] = token["single_word"] = false;
  const Scratch scratch;
  write_file(scratch.folder + "/tokenizer.json", document.dump());
  return Tokenizer::load(scratch.folder);
}

Tensor three_logits(const nn::Pretrained& pretrained) {
  const NoGrad no_grad;
  return pretrained.model()(i64({1, 5, 2}, {1, 3}), nn::Pass::inference());
}

/// A small Llama with a tokenizer and a chat template, as a folder and as a GGUF file.
struct Converted : Scratch {
  explicit Converted(DType dtype = DType::q8_0, const std::string& tokenizer_name = "smollm2")
      : tokenizer(plain_tokenizer(tokenizer_name)) {
    nn::LanguageModelOptions options = own_language_models()[2].options;
    options.vocab = tokenizer.size() + 3;
    options.decoder.dim = 32;
    nn::Pretrained::of(nn::LanguageModel(nn::Scope::root(), options), {.end_tokens = {2, 1}})
        .save(model);
    tokenizer.save_pretrained(model);
    write_file(model + "/chat_template.jinja", "{{ messages[0].content }} é");
    nn::Pretrained::load(model).save_gguf(path, {dtype});
  }

  /// Writes the file anew, with the scalar keys changed, or left out where they are null.
  const std::string& with(const json& changes, const NamedTensors& more = {}) const {
    const detail::GgufHeader header{detail::InputFile(path)};
    json keys = header.settings().json();
    for (const std::string list : {"tokenizer.ggml.tokens", "tokenizer.ggml.merges"}) {
      keys[list] = header.texts(list);
    }
    keys.erase("tokenizer.ggml.token_type");
    keys.merge_patch(changes);
    NamedTensors tensors = load(path);
    tensors.add_all(more);
    detail::write_gguf(changed, keys, tensors);
    return changed;
  }

  Tokenizer tokenizer;
  std::string model = folder + "/model";
  std::string changed = folder + "/changed.gguf";
};

TEST_CASE("a decoder comes back from GGUF with its logits, or is refused by the option") {
  const Scratch scratch;
  std::vector<OwnModel<nn::LanguageModelOptions>> models = own_language_models();
  // These are the forms that llama.cpp has of the last three families.
  models.push_back(models[2]);
  models.back().options.decoder.depth = 4;
  models.back().options.decoder.per_layer = {{}, {}, {}, {.rotary = false}};
  for (const Dim depth : {2, 6}) {
    nn::LanguageModelOptions gemma = models[depth == 2 ? 16 : 17].options;
    gemma.decoder.activation = Activation::gelu_tanh;
    gemma.decoder.scores.scale.reset();
    gemma.decoder.depth = depth;
    gemma.decoder.windows.assign(depth, 2);
    gemma.decoder.windows.back() = 0;
    if (depth == 6)
      gemma.decoder.per_layer.insert(gemma.decoder.per_layer.begin(), 4, {.rotary_base = 20});
    models.push_back({"gemma", gemma});
  }
  const Tokenizer tokenizer = plain_tokenizer("gpt2");
  std::vector<std::string> refusals;
  for (const auto& [family, options] : models) {
    CAPTURE(family);
    nn::LanguageModel model(nn::Scope::root(), options);
    scramble(model);
    const auto own = nn::Pretrained::of(model, {.context_length = 16});
    const std::string refusal =
        error_of([&] { own.save_gguf(scratch.path, {.tokenizer = tokenizer}); });
    if (refusal == "no error") {
      CHECK_CLOSE(three_logits(nn::Pretrained::load(scratch.path)), three_logits(own), 1e-5);
    } else {
      refusals.push_back(refusal);
    }
  }
  const std::vector<std::string> causes{"decoder.activation = gelu_tanh",
                                        "decoder.activation = gelu_tanh",
                                        "YaRN has the betas",
                                        "no dynamic RoPE",
                                        "decoder.per_layer.rotary",
                                        "decoder.activation = gelu_tanh",
                                        "decoder.activation = gelu_tanh"};
  CAPTURE(refusals);
  REQUIRE(refusals.size() == causes.size());
  for (std::size_t i = 0; i < causes.size(); ++i)
    CHECK(refusals[i].find(causes[i]) != std::string::npos);
}

TEST_CASE("an added token's rule that GGUF cannot hold is refused") {
  const Converted converted;
  CHECK_REFUSED(
      nn::Pretrained::load(converted.model)
          .save_gguf(converted.changed, {.tokenizer = Tokenizer::load(tokenizer_case("smollm2"))}),
      "of the added token");
}

TEST_CASE("a GGUF file has each head's query and key rows interleaved, as llama.cpp wants") {
  const Converted converted(DType::f32);
  const NamedTensors folder = load(converted.model + "/model.safetensors");
  const NamedTensors file = load(converted.path);
  const auto is_row = [&](const char* theirs, Dim row, const char* ours, Dim own_row) {
    return same_bits(
        select(file.at(fmt::format("blk.1.attn_{}.weight", theirs)), 0, row),
        select(folder.at(fmt::format("model.layers.1.self_attn.{}.weight", ours)), 0, own_row));
  };
  CHECK(is_row("q", 16 + 2 * 3 + 1, "q_proj", 16 + 8 + 3));
  CHECK(is_row("k", 2 * 5, "k_proj", 5));
  CHECK(is_row("v", 5, "v_proj", 5));
}

TEST_CASE("a GGUF file loads as it is stored, and goes back to a folder") {
  for (const DType dtype : {DType::f16, DType::bf16, DType::q8_0, DType::q4_0}) {
    CAPTURE(dtype);
    const Converted converted(dtype);
    const auto loaded = nn::Pretrained::load(converted.path, {.map = true});
    const NamedTensors parameters = loaded.model().parameters();
    CHECK(parameters.at("decoder.layers.0.attention.key.weight").dtype() == dtype);
    CHECK(parameters.at("decoder.final_norm.weight").dtype() == DType::f32);
    CHECK_CLOSE(three_logits(loaded), three_logits(nn::Pretrained::load(converted.model, {dtype})),
                1e-6);
    CHECK(loaded.end_tokens().size() >= 2);
    CHECK(nn::Pretrained::find_tokenizer(converted.path) == converted.path);

    loaded.save_gguf(converted.changed);
    const NamedTensors again = load(converted.changed, {.widen_f16 = false});
    for (const NamedTensor& entry : load(converted.path, {.widen_f16 = false})) {
      CHECK(same_blocks(again.at(entry.name), entry.tensor));
    }
    const std::string back = converted.folder + "/back";
    loaded.save(back, {DType::f32});
    const ExactProducts exact;
    CHECK_CLOSE(three_logits(nn::Pretrained::load(back)), three_logits(loaded), 1e-5);
    CHECK(Tokenizer::load(back).encode("Hello 12") == converted.tokenizer.encode("Hello 12"));
    CHECK(detail::read_chat_templates(back).at("default") == "{{ messages[0].content }} é");
  }
}

TEST_CASE("a tokenizer keeps its ids in a GGUF file") {
  const std::vector<std::string> texts{"Hello, world! It's 12345 o'clock.", "  two\n\nlines\t ",
                                       "naïve café 日本語 🙂", "<s>a</s><|endoftext|>b"};
  for (const char* name : {"gpt2", "smollm2", "llama3", "qwen", "llama2"}) {
    CAPTURE(name);
    const Converted converted(DType::q8_0, name);
    const Tokenizer loaded = Tokenizer::load(converted.path);
    for (const std::string& text : texts) {
      const std::vector<Dim> ids = converted.tokenizer.encode(text, {.match_special = true});
      CHECK(loaded.encode(text, {.match_special = true}) == ids);
      CHECK(loaded.decode(ids) == converted.tokenizer.decode(ids));
    }
  }
  CHECK_REFUSED(Converted(DType::q8_0, "prefix_space"), "GGUF has no name");
}

TEST_CASE("an adapter on a GGUF file finds its base, and is merged into a new file") {
  const Converted converted(DType::q4_0);
  auto base = nn::Pretrained::load(converted.path);
  const nn::Lora lora(base.model());
  base.model().initialize("*.lora.b", nn::init::normal(0.05));
  const std::string adapter = converted.folder + "/adapter";
  base.save_adapter(lora, adapter);
  CHECK_REFUSED(base.save_gguf(converted.changed), "merge them first");

  const auto adapted = nn::Pretrained::load(adapter);
  CHECK(same_bits(three_logits(adapted), three_logits(base)));
  adapted.save_gguf(converted.changed);
  const ExactProducts exact;
  CHECK_CLOSE(three_logits(nn::Pretrained::load(converted.changed)), three_logits(base), 1e-5);
  CHECK(detail::read_chat_templates(converted.changed).size() == 1);
}

TEST_CASE("keys that reel cannot follow are refused by name") {
  const Converted converted;
  const auto refusal = [&](const json& changes, const NamedTensors& more = {}) {
    return error_of([&] {
      nn::Pretrained::load(converted.with(changes, more));
      Tokenizer::load(converted.changed);
    });
  };
  CHECK(refusal(json::object()) == "no error");
  for (const auto& [changes, cause] : std::vector<std::pair<json, std::string>>{
           {{{"general.architecture", "mamba"}}, "general.architecture = \"mamba\""},
           {{{"general.type", "adapter"}}, "general.type"},
           {{{"split.count", 3}}, "llama-gguf-split --merge"},
           {{{"llama.expert_count", 8}}, "expert_count = 8"},
           {{{"llama.block_count", nullptr}}, "block_count"},
           {{{"llama.block_count", 3}}, "blk.2.attn_norm.weight"},
           {{{"llama.block_count", 1}}, "blk.1."},
           {{{"llama.block_count", 2'000'000'000}}, "over the limit"},
           {{{"llama.feed_forward_length", 2'000'000'000}}, "blk.0.ffn_up.weight"},
           {{{"llama.rope.dimension_count", 4}}, "rotary_dims"},
           {{{"llama.rope.scaling.type", "ntk"}}, "rope.scaling.type"},
           {{{"tokenizer.ggml.pre", "viking"}}, "tokenizer.ggml.pre = \"viking\""},
           {{{"tokenizer.ggml.model", "rwkv"}}, "tokenizer.ggml.model"},
           {{{"tokenizer.ggml.bos_token_id", 1'000'000}}, "which no token has"}}) {
    const std::string message = refusal(changes);
    CAPTURE(message, cause);
    CHECK(message.find(cause) != std::string::npos);
    CHECK(message.find("changed.gguf") != std::string::npos);
  }
  CHECK(refusal(json::object(), {{"output.bias", ones({2})}}).find("output.bias") !=
        std::string::npos);
  CHECK_REFUSED(nn::Pretrained::load(converted.folder), "give the file itself");
  const nn::TextEncoder encoder(nn::Scope::root(), own_encoders()[0].options);
  CHECK_REFUSED(nn::Pretrained::of(encoder).save_gguf(converted.changed), "only for decoders");
}

TEST_CASE("a GGUF file that is cut short or lies is refused before any large allocation") {
  const Scratch scratch;
  detail::write_gguf(scratch.path, {{"list", {"x", "y"}}},
                     {{"a", ones({2, 32}, {DType::q8_0})}, {"b", ones({8})}});
  const std::string whole = scratch.bytes();
  REQUIRE(load(scratch.path).size() == 2);
  for (std::size_t length = 4; length < whole.size(); ++length) {
    CHECK_REFUSED(load(scratch.holding(whole.substr(0, length))), "is damaged or not a GGUF file");
  }
  const auto refusal = [&](std::size_t at, auto value) {
    std::string bytes = whole;
    std::memcpy(&bytes[at], &value, sizeof value);
    return error_of([&] { load(scratch.holding(bytes)); });
  };
  const std::size_t list = whole.find("list") + 4;
  const std::size_t first = whole.find('a') + 1;
  const Dim huge = Dim{1} << 60;
  for (const auto& [message, cause] : std::vector<std::pair<std::string, std::string>>{
           {refusal(4, 1), "of GGUF's version 1"},
           {refusal(4, 3 << 24), "big-endian"},
           {refusal(8, huge), "tensors, and ends after"},
           {refusal(16, Dim{-1}), "keys, and ends after"},
           {refusal(24, huge), "bytes of text"},
           {refusal(list, 77), "unknown type 77"},
           {refusal(list + 4, 9), "neither numbers nor texts"},
           {refusal(list + 8, huge), "items in a list"},
           {refusal(first - 1, 'b'), "tensor 'b' twice"},
           {refusal(first, 9), "has 9 axes"},
           {refusal(first + 4, Dim{33}), "no whole blocks of q8_0"},
           {refusal(first + 12, huge), "is too large"},
           {refusal(first + 12, Dim{1} << 30), "overlaps"},
           {refusal(first + 20, 23), "is IQ4_XS, a dtype that reel does not read"},
           {refusal(first + 20, 999), "of type 999"},
           {refusal(first + 24, Dim{1} << 40), "was its download cut short?"},
           {refusal(first + 24, Dim{1}), "not aligned"}}) {
    CAPTURE(message, cause);
    CHECK(message.find(cause) != std::string::npos);
  }
  write_file(scratch.folder + "/x.gguf", "version https://git-lfs.github.com/spec/v1\n");
  CHECK_REFUSED(nn::Pretrained::load(scratch.folder + "/x.gguf"), "git lfs pull");
}

}  // namespace
}  // namespace reel::test
