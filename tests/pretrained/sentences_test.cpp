#include <nlohmann/json.hpp>

#include "pretrained/encoders.hpp"

namespace reel::test {
namespace {

using nn::Pretrained;

struct SentenceCopy : Copy {
  SentenceCopy() : Copy("sentence") { add("sentence"); }
};

/// The embeddings of "c d e f" and "k", after the prompt "a b".
Tensor prompted_embeddings(const Pretrained& loaded) {
  nn::PackedTokens tokens;
  tokens.add({2, 5, 6, 7, 8, 9, 10, 3}, {}, 3);
  tokens.add({2, 5, 6, 15, 3}, {}, 3);
  return detach(loaded.model<nn::TextEncoder>()(tokens, nn::Pass::inference()));
}

TEST_CASE("a sentence-transformers folder gives its pooling, dense layers, length and prompts") {
  const Pretrained loaded = Pretrained::load(reference("sentence"));
  const Scratch out;
  loaded.save(out.folder);
  loaded.save(out.folder);
  for (const std::string& folder : {reference("sentence"), out.folder}) {
    const Pretrained model = Pretrained::load(folder);
    CHECK_CLOSE(prompted_embeddings(model), expected_of_encoder("sentence/outputs"), 1e-5);
    const nn::TextSettings text = model.info().text;
    CHECK(text.max_length == 12);
    CHECK(text.prompts.at(text.default_prompt) == "a b ");
    CHECK(!text.pool_prompt);
    CHECK(text.similarity == "dot");
  }
  // transformers would warn of a BertModel without its pooler.
  CHECK(load(out.folder + "/model.safetensors").contains("pooler.dense.weight"));
}

TEST_CASE("the older files' length and lower case count, and their flags join in a fixed order") {
  const SentenceCopy copy;
  write_file(copy.file("sentence_bert_config.json"),
             R"({"max_seq_length": 7, "do_lower_case": true})");
  write_file(copy.file("1_Pooling/config.json"),
             R"({"pooling_mode_mean_tokens": true, "pooling_mode_cls_token": true})");
  auto modules = nlohmann::json::parse(read_text(copy.file("modules.json")));
  modules.erase(modules.begin() + 2, modules.end());
  write_file(copy.file("modules.json"), modules.dump());
  // all-mpnet-base-v2 names a class whose head it lacks.
  copy.patch("config.json", R"({"architectures": ["BertForMaskedLM"]})");
  const nn::PretrainedInfo info = Pretrained::inspect(copy.folder);
  CHECK(info.text.max_length == 7);
  CHECK(info.text.lower_case);
  CHECK(info.context_length == 22);
  const Pretrained loaded = Pretrained::load(copy.folder);
  CHECK(loaded.model<nn::TextEncoder>().options().head_layers.pooling ==
        std::vector{nn::Pooling::first, nn::Pooling::mean});
}

TEST_CASE("texts are cut at the folder's length, whatever tokenizer.json cuts or pads to") {
  const SentenceCopy copy;
  write_file(copy.file("sentence_bert_config.json"), R"({"max_seq_length": 9})");
  copy.patch("config_sentence_transformers.json", R"({"default_prompt_name": null})");
  copy.patch("tokenizer.json", R"({
    "truncation": {"direction": "Right", "max_length": 5, "strategy": "LongestFirst", "stride": 0},
    "padding": {"strategy": {"Fixed": 5}, "direction": "Right", "pad_id": 0, "pad_type_id": 0,
                "pad_token": "[PAD]"}})");
  const nn::PackedTokens tokens =
      nn::TextModel(nn::Pretrained::load(copy.folder)).pack({"a b c d e f g h i j k", "k"});
  CHECK(tokens.ids() == std::vector<Dim>{2, 5, 6, 7, 8, 9, 10, 11, 3, 2, 15, 3});
}

TEST_CASE("a classifier that replaces an embedding model leaves none of its modules behind") {
  const SentenceCopy copy;
  const nn::Head head{nn::Task::classify, encoder_labels};
  const Pretrained loaded = Pretrained::load(copy.folder, {.head = head});
  CHECK(loaded.info().text.prompts.empty());
  loaded.save(copy.folder);
  CHECK(Pretrained::inspect(copy.folder).head == head);
  CHECK(!std::filesystem::exists(copy.file("2_Dense/model.safetensors")));
  CHECK(std::filesystem::exists(copy.file("tokenizer.json")));
}

TEST_CASE("an embedding model's adapter keeps its trained dense layers") {
  Pretrained loaded = Pretrained::load(reference("sentence"));
  const nn::Lora lora(loaded.model<nn::Module>());
  for (const NamedTensor& entry : lora.parameters())
    assign(entry.tensor, detach(entry.tensor) + 0.1);
  const Scratch out;
  loaded.save_adapter(lora, out.folder);
  loaded.save_adapter(lora, out.folder);
  CHECK_CLOSE(prompted_embeddings(Pretrained::load(out.folder)), prompted_embeddings(loaded), 1e-6);
  Pretrained base = Pretrained::load(reference("sentence"));
  {
    const nn::Lora attached = base.load_adapter(out.folder);
    CHECK_CLOSE(prompted_embeddings(base), prompted_embeddings(loaded), 1e-6);
  }
  CHECK_CLOSE(prompted_embeddings(base), expected_of_encoder("sentence/outputs"), 1e-5);
}

TEST_CASE("a module that reel lacks, or one outside the folder, is refused") {
  const auto refused = [](int index, const char* key, const char* value, const char* reason) {
    const SentenceCopy copy;
    auto modules = nlohmann::json::parse(read_text(copy.file("modules.json")));
    modules[index][key] = value;
    write_file(copy.file("modules.json"), modules.dump());
    CHECK_REFUSED(Pretrained::load(copy.folder), reason);
  };
  refused(2, "type", "sentence_transformers.models.LSTM", "and reel supports a Transformer");
  refused(2, "type", "sentence_transformers.models.Normalize", "in that order");
  refused(2, "path", "../2_Dense", "not the name of a subfolder");
  refused(1, "path", "absent", "the folder lacks absent/config.json");
  const SentenceCopy copy;
  copy.patch("2_Dense/config.json", R"({"out_features": 7})");
  CHECK_REFUSED(Pretrained::load(copy.folder), "misshapen");
}

}  // namespace
}  // namespace reel::test
