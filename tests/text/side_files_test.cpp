// What a folder's other files add to its tokenizer. The expected ids are those of transformers.
#include <bit>

#include "io/json.hpp"
#include "io/scratch.hpp"
#include "text/files/version1.hpp"

namespace reel::test {
namespace {

using detail::Json;
using Ids = std::vector<Dim>;

/// Its tokenizer.json has <s>, </s> and then the bytes, and the next free id is 258.
struct SideFiles : Scratch {
  SideFiles() { Tokenizer::train({}, {.special_tokens = {"<s>", "</s>"}}).save(folder); }

  void put(const std::string& name, std::string_view text) const {
    std::ofstream(folder + "/" + name, std::ios::binary) << text;
  }

  void use_family(const std::string& family) const {
    put("tokenizer.json",
        read_text(REEL_SOURCE_DIR "/tests/reference/tokenizer_cases/" + family + ".json"));
  }

  /// The tokenizer goes through `save`, so each test also shows that the one file keeps it all.
  Tokenizer loaded() const {
    const Tokenizer tokenizer = Tokenizer::load(folder);
    tokenizer.save(path);
    const Tokenizer saved = Tokenizer::load(path);
    CHECK(saved.encode("a <s>") == tokenizer.encode("a <s>"));
    return saved;
  }

  Tokenizer with_config(std::string_view config) const {
    put("tokenizer_config.json", config);
    return loaded();
  }

  Ids ids_with(std::string_view config, std::string_view text) const {
    return with_config(config).encode(text, {.match_special = true});
  }

  static constexpr Dim a = 2 + 'a';
  static constexpr Dim space = 2 + ' ';
};

TEST_CASE_METHOD(SideFiles, "a tokenizer's config may hold Python's Infinity and NaN") {
  const Tokenizer tokenizer = with_config(
      R"({"model_max_length": Infinity, "others": [NaN, -Infinity], "pad_token": "\"NaN"})");
  CHECK(tokenizer.padding_token() == tokenizer.id("\"NaN"));
  CHECK_REFUSED(with_config(R"({"add_prefix_space": NaN})"), "add_prefix_space");
}

TEST_CASE_METHOD(SideFiles, "each way of naming a special token gives it one id") {
  for (const char* config :
       {R"({"eos_token": "<t>"})", R"({"mask_token": {"__type": "AddedToken", "content": "<t>"}})",
        R"({"image_token": "<t>"})", R"({"additional_special_tokens": ["<t>"]})",
        R"({"extra_special_tokens": ["<t>"]})", R"({"extra_special_tokens": {"tool": "<t>"}})"}) {
    CAPTURE(config);
    CHECK(ids_with(config, "a<t>") == Ids{a, 258});
    CHECK(loaded().encode("<t>").size() == 3);
  }
}

TEST_CASE_METHOD(SideFiles, "new tokens get ids as listed, then by role, then as extras") {
  const char* config = R"({"additional_special_tokens": ["<x>"], "pad_token": "<p>",
    "eos_token": "<e>", "added_tokens_decoder": {"1000": {"content": "<m>"}, "999": {"content": "<l>"}}})";
  CHECK(ids_with(config, "<l><m><e><p><x>") == Ids{258, 259, 260, 261, 262});
  CHECK(loaded().start_token() == std::nullopt);
  CHECK(loaded().end_token() == 260);
  CHECK(loaded().padding_token() == 261);
}

TEST_CASE_METHOD(SideFiles, "the two older files count unless the config lists its tokens") {
  put("added_tokens.json", R"({"<u>": 259, "<v>": 258})");
  put("special_tokens_map.json", R"({"eos_token": {"content": "<u>"}})");
  const Tokenizer older = with_config(R"({"eos_token": "</s>"})");
  CHECK(older.encode("<v><u>", {.match_special = true}) == Ids{258, 259});
  CHECK(older.decode({258, 259}, {.skip_special = true}) == "<v>");
  CHECK(older.end_token() == 259);
  const Tokenizer newer = with_config(R"({"eos_token": "</s>", "added_tokens_decoder": {}})");
  CHECK(newer.size() == 258);
  CHECK(newer.end_token() == 1);
}

TEST_CASE_METHOD(SideFiles, "the flags of added_tokens_decoder replace those of tokenizer.json") {
  const char* config = R"({"added_tokens_decoder": {
    "1": {"content": "</s>", "special": true, "lstrip": true, "rstrip": true}}})";
  CHECK(ids_with(config, "a </s> a <s>") == Ids{a, 1, a, space, 0});
}

TEST_CASE_METHOD(SideFiles, "a class gives its default roles, if the vocabulary has them") {
  put("config.json", R"({"model_type": "llama"})");
  CHECK(loaded().start_token() == 0);
  CHECK(loaded().end_token() == 1);
  CHECK(loaded().size() == 258);
  CHECK(with_config(R"({"bos_token": null})").start_token() == std::nullopt);
  CHECK(with_config(R"({"tokenizer_class": "GPT2Tokenizer"})").end_token() == std::nullopt);
}

TEST_CASE_METHOD(SideFiles,
                 "add_bos_token and add_eos_token count for the classes that read them") {
  Json config = {{"tokenizer_class", "LlamaTokenizerFast"}, {"add_bos_token", true}};
  CHECK(ids_with(config.dump(), "a") == Ids{0, a});
  // Now both files ask for the token.
  loaded().save(folder);
  CHECK(ids_with(config.dump(), "a") == Ids{0, a});
  CHECK(ids_with(R"({"tokenizer_class": "LlamaTokenizer", "add_eos_token": true})", "a") ==
        Ids{0, a, 1});
  config["add_bos_token"] = false;
  CHECK(ids_with(config.dump(), "a") == Ids{a});
  config["tokenizer_class"] = "PreTrainedTokenizerFast";
  CHECK(ids_with(config.dump(), "a") == Ids{0, a});
}

TEST_CASE_METHOD(SideFiles, "add_prefix_space reaches a byte-level pre-tokenizer") {
  CHECK(ids_with(R"({"add_prefix_space": true})", "a") == Ids{space, a});
  loaded().save(folder);
  CHECK(ids_with("{}", "a") == Ids{space, a});
  CHECK(ids_with(R"({"tokenizer_class": "GPT2Tokenizer"})", "a") == Ids{a});
}

TEST_CASE_METHOD(SideFiles, "add_prefix_space and legacy decide where Llama's tokenizer prepends") {
  const auto marks = [&](Json config) {
    config["tokenizer_class"] = "LlamaTokenizer";
    const Tokenizer tokenizer = with_config(config.dump());
    std::string tokens;
    for (const Dim id : tokenizer.encode("a<s>a", {.match_special = true, .add_special = false})) {
      tokens += tokenizer.token(id);
    }
    return tokens;
  };
  for (const char* family : {"llama2", "mistral"}) {
    use_family(family);
    CHECK(marks({{"add_prefix_space", false}}) == "a<s>a");
    CHECK(loaded().decode(loaded().encode(" a", {.add_special = false})) == " a");
    CHECK(marks({{"add_prefix_space", true}, {"legacy", false}}) == "▁a<s>a");
    CHECK(marks({{"add_prefix_space", true}, {"legacy", true}}) == "▁a<s>▁a");
  }
  CHECK(marks({{"add_prefix_space", nullptr}, {"legacy", true}}) == "▁a<s>a");
}

TEST_CASE_METHOD(SideFiles, "split_special_tokens keeps special tokens out of every text") {
  CHECK(ids_with(R"({"split_special_tokens": true})", "<s>").size() == 3);
}

TEST_CASE_METHOD(SideFiles, "a side file that is wrong, or a dangling link, is refused by name") {
  CHECK_REFUSED(with_config(R"({"eos_token": 1})"), "eos_token = 1, which is not a token");
  CHECK_REFUSED(with_config(R"({"add_eos_token": "yes"})"), "add_eos_token = \"yes\"");
  CHECK_REFUSED(with_config(R"({"fast_tokenizer_files": ["t.json"]})"), "fast_tokenizer_files");
  put("tokenizer_config.json", "{}");
  for (const char* name : {"added_tokens.json", "special_tokens_map.json", "config.json"}) {
    std::filesystem::create_symlink("gone", folder + "/" + name);
    CHECK_REFUSED(loaded(), name);
    std::filesystem::remove(folder + "/" + name);
  }
  put("config.json", "// Another program's own.");
  CHECK(loaded().size() == 258);
}

TEST_CASE_METHOD(SideFiles, "a model's folder in the hub's cache opens, and is not saved over") {
  const std::string cached = folder + "/models--a--b";
  const std::string snapshot = cached + "/snapshots/" + std::string(40, 'c');
  std::filesystem::create_directories(snapshot);
  CHECK_FALSE(Tokenizer::exists(cached));
  std::filesystem::create_directory(cached + "/blobs");
  std::filesystem::rename(folder + "/tokenizer.json", cached + "/blobs/e");
  std::filesystem::create_symlink("../../blobs/e", snapshot + "/tokenizer.json");
  CHECK_REFUSED(Tokenizer::train({}).save(snapshot), "leads into the hub's cache");
  CHECK(Tokenizer::exists(cached));
  CHECK(Tokenizer::load(cached).size() == 258);
}

TEST_CASE_METHOD(SideFiles, "the rules of release 1 take only the listed tokens that are new") {
  put("tokenizer_config.json", R"({"add_prefix_space": true, "add_eos_token": true,
    "eos_token": "<e>", "added_tokens_decoder": {"258": {"content": "<t>"},
    "1": {"content": "</s>", "special": true, "lstrip": true}}})");
  const Tokenizer released = detail::load_tokenizer_v1(folder);
  CHECK(released.encode("a </s><t>", {.match_special = true}) == Ids{a, space, 1, 258});
  CHECK(released.size() == 259);
}

/// A field of a protocol buffer that holds under 128 bytes.
std::string proto_field(int tag, const std::string& bytes) {
  return std::string{static_cast<char>(tag << 3 | 2), static_cast<char>(bytes.size())} + bytes;
}

std::string proto_piece(const std::string& text, float score, char type) {
  const auto bytes = std::bit_cast<std::array<char, 4>>(score);
  return proto_field(1,
                     proto_field(1, text) + '\x15' + std::string(bytes.data(), 4) + '\x18' + type);
}

TEST_CASE_METHOD(SideFiles, "a SentencePiece model merges by score") {
  std::filesystem::remove(folder + "/tokenizer.json");
  std::string pieces = proto_piece("<unk>", 0, 2) + proto_piece("<s>", 0, 3);
  for (const char* letter : {"▁", "a", "b", "c"}) pieces += proto_piece(letter, -9, 1);
  pieces += proto_piece("ab", -2, 1) + proto_piece("bc", -1, 1) + proto_piece("▁a", -3, 1);
  put("tokenizer.model", pieces + proto_field(2, "\x18\x02"));
  CHECK_REFUSED(loaded(), "needs a tokenizer_config.json that names its tokenizer_class");
  CHECK(ids_with(R"({"tokenizer_class": "LlamaTokenizer"})", "abc ab?") == Ids{1, 8, 7, 2, 6, 0});
  CHECK(loaded().decode({1, 8, 7, 2, 6}, {.skip_special = true}) == "abc ab");
  CHECK(ids_with(R"({"tokenizer_class": "GemmaTokenizer"})", "abc") == Ids{3, 7});
  put("tokenizer.model", pieces + proto_field(2, "\x18\x01"));
  CHECK_REFUSED(loaded(), "has a model_type that reel does not support");
  put("tokenizer.model", pieces.substr(0, pieces.size() - 1));
  CHECK_REFUSED(loaded(), "not a whole SentencePiece model");
}

TEST_CASE_METHOD(SideFiles, "a SentencePiece unigram model gets the ids of XLM-R or of T5") {
  std::filesystem::remove(folder + "/tokenizer.json");
  std::string pieces = proto_piece("<unk>", 0, 2) + proto_piece("<s>", 0, 3);
  pieces += proto_piece("</s>", 0, 3) + proto_piece("▁a", -1, 1) + proto_piece("b", -1, 1);
  put("spiece.model", pieces);
  CHECK(ids_with(R"({"tokenizer_class": "XLMRobertaTokenizer"})", "ab? <mask>") ==
        Ids{0, 4, 5, 3, 6, 2});
  CHECK(loaded().padding_token() == 1);
  CHECK(loaded().tokenize({"a", "ab"}).ids == Ids{0, 4, 2, 2, 4, 5, 2});
  CHECK(ids_with(R"({"tokenizer_class": "T5Tokenizer", "extra_ids": 2})", "ab?<extra_id_0>") ==
        Ids{3, 4, 0, 6, 2});
  CHECK_REFUSED(with_config(R"({"tokenizer_class": "BertTokenizer"})"), "XLM-RoBERTa's and T5's");
  put("spiece.model", pieces + proto_field(2, "\x18\x02"));
  CHECK_REFUSED(with_config(R"({"tokenizer_class": "T5Tokenizer"})"), "it supports UNIGRAM");
}

}  // namespace
}  // namespace reel::test
