// Against Hugging Face's results, as tests/reference/write_tokenizers.py recorded them.
#include <thread>

#include "io/json.hpp"
#include "io/scratch.hpp"

namespace reel::test {
namespace {

using detail::Json;
using Ids = std::vector<Dim>;

std::string file_of(const std::string& family) {
  return REEL_SOURCE_DIR "/tests/reference/tokenizer_cases/" + family + ".json";
}

Json document_of(const std::string& family) { return detail::read_json(file_of(family)); }

std::vector<Json> cases_of(const std::string& family) {
  std::vector<Json> cases;
  for (const std::string& line : read_lines(file_of(family) + "l")) {
    cases.push_back(Json::parse(line));
  }
  REQUIRE(cases.size() > 30);
  return cases;
}

void check_cases(const Tokenizer& tokenizer, const std::string& family) {
  for (const Json& expected : cases_of(family)) {
    const std::string text = expected["text"];
    const Ids ids = expected["ids"];
    CAPTURE(family, text);
    CHECK(tokenizer.encode(text, {.match_special = true}) == ids);
    CHECK(tokenizer.encode(text, {.add_special = false}) == expected["plain_ids"].get<Ids>());
    CHECK(tokenizer.decode(ids) == expected["decoded"].get<std::string>());
    CHECK(tokenizer.decode(ids, {.skip_special = true}) == expected["skipped"].get<std::string>());
  }
}

struct Folder : Scratch {
  void put(const std::string& name, const std::string& text) const {
    std::ofstream(folder + "/" + name, std::ios::binary) << text;
  }

  /// Writes the family's vocab.json and merges.txt.
  void put_parts(const std::string& family, const std::string& line_end = "\n") const {
    const Json model = document_of(family)["model"];
    std::string merges = "#version: 0.2" + line_end;
    for (const Json& merge : model["merges"]) {
      merges += merge.is_array() ? merge[0].get<std::string>() + " " + merge[1].get<std::string>()
                                 : merge.get<std::string>();
      merges += line_end;
    }
    put("vocab.json", model["vocab"].dump());
    put("merges.txt", merges);
  }

  /// Lists the family's added tokens in tokenizer_config.json.
  void put_config(const std::string& family, const std::string& tokenizer_class) const {
    Json config = {{"tokenizer_class", tokenizer_class}};
    const Json document = document_of(family);
    for (const Json& token : document["added_tokens"]) {
      config["added_tokens_decoder"][token["id"].dump()] = token;
    }
    put("tokenizer_config.json", config.dump());
  }

  /// The family's tokenizer, with the value at `pointer` changed.
  Tokenizer edited(const std::string& family, const std::string& pointer, const Json& value) const {
    Json document = document_of(family);
    document[Json::json_pointer(pointer)] = value;
    return Tokenizer::load(holding(document.dump()));
  }

  Tokenizer splitting_by(const std::string& pattern) const {
    return edited("qwen", "/pre_tokenizer/pretokenizers/0/pattern/Regex", pattern);
  }
};

TEST_CASE_METHOD(Folder, "each family gives Hugging Face's ids and text, also once saved") {
  for (const char* family :
       {"gpt2", "smollm2", "llama3", "qwen", "llama2", "mistral", "metaspace", "prefix_space"}) {
    const Tokenizer tokenizer = Tokenizer::load(file_of(family));
    check_cases(tokenizer, family);
    tokenizer.save(folder);
    CHECK((detail::read_json(folder + "/tokenizer.json") == document_of(family)));
    check_cases(Tokenizer::load(folder), family);
  }
}

TEST_CASE("huge words and runs of white space or marks survive each way of splitting", "[long]") {
  for (const char* family : {"gpt2", "llama3", "qwen", "llama2", "mistral"}) {
    const Tokenizer tokenizer = Tokenizer::load(file_of(family));
    for (const std::string unit : {"e", "\n", " ", "\u0323"}) {
      std::string text = "x";
      for (int i = 0; i < 200'000; ++i) text += unit;
      CAPTURE(family, unit);
      CHECK((tokenizer.decode(tokenizer.encode(text), {.skip_special = true}) == text));
    }
  }
}

TEST_CASE("threads share tokenizers without mixing their words") {
  const std::vector<Tokenizer> tokenizers{Tokenizer::load(file_of("gpt2")),
                                          Tokenizer::load(file_of("qwen"))};
  const std::vector<std::vector<Json>> cases{cases_of("gpt2"), cases_of("qwen")};
  std::vector<int> wrong(4);
  std::vector<std::thread> threads;
  threads.reserve(wrong.size());
  for (int& count : wrong) {
    threads.emplace_back([&, count = &count] {
      for (std::size_t turn = 0; turn < 20; ++turn) {
        for (const Json& expected : cases[turn % 2]) {
          *count += tokenizers[turn % 2].encode(expected["text"].get<std::string>()) !=
                    expected["plain_ids"].get<Ids>();
        }
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  CHECK(wrong == std::vector<int>(4));
}

TEST_CASE("a stream of fallback bytes gives whole characters, and drops only the first space") {
  const Tokenizer tokenizer = Tokenizer::load(file_of("llama2"));
  TextStream stream(tokenizer, {.skip_special = true});
  std::vector<std::string> pieces;
  for (const char* token : {"<s>", "▁the", "▁the", "<0xC3>", "<0xA9>", "<0xF0>", "<0x9F>"}) {
    pieces.push_back(stream.push(tokenizer.id(token)));
  }
  CHECK(pieces == std::vector<std::string>{"", "the", " the", "", "é", "", ""});
  CHECK(stream.finish() == "\uFFFD\uFFFD");
  CHECK(stream.push(tokenizer.id("▁the")) == "the");
}

TEST_CASE_METHOD(Folder, "vocab.json and merges.txt give the same tokenizer as tokenizer.json") {
  put_parts("gpt2", "\r\n\r\n");
  put_config("gpt2", "GPT2Tokenizer");
  check_cases(Tokenizer::load(folder), "gpt2");
  put_parts("qwen");
  put_config("qwen", "Qwen2TokenizerFast");
  Tokenizer::load(folder).save(path);
  check_cases(Tokenizer::load(path), "qwen");
}

TEST_CASE_METHOD(Folder, "the older files beside vocab.json name its added and special tokens") {
  put("vocab.json", R"({"a": 0, "<|endoftext|>": 1})");
  put("merges.txt", "#version: 0.2\n");
  put("added_tokens.json", R"({"<z>": 2, "<pad>": 3})");
  put("special_tokens_map.json", R"({"pad_token": {"content": "<pad>"}})");
  const Tokenizer tokenizer = Tokenizer::load(folder);
  CHECK(tokenizer.encode("a<|endoftext|><z><pad>", {.match_special = true}) == Ids{0, 1, 2, 3});
  CHECK(tokenizer.decode({0, 1, 2, 3}, {.skip_special = true}) == "a<z>");
}

TEST_CASE_METHOD(Folder, "a token that only tokenizer_config.json lists is added, and saved") {
  const Tokenizer plain = Tokenizer::load(file_of("qwen"));
  plain.save(folder);
  const Json list = {{std::to_string(plain.size()), {{"content", "<think>"}}}};
  put("tokenizer_config.json", Json{{"added_tokens_decoder", list}}.dump());
  Tokenizer::load(folder).save(path);
  CHECK(Tokenizer::load(path).encode("<think>") == Ids{plain.size()});
}

TEST_CASE_METHOD(Folder, "a folder that holds no tokenizer that reel can follow says why") {
  CHECK_REFUSED(Tokenizer::load(path), "No such file");
  CHECK_REFUSED(Tokenizer::load(folder), "has no tokenizer.json, no vocab.json with merges");
  put("tekken.json", "");
  CHECK_REFUSED(Tokenizer::load(folder), "tekken.json' is in a format that reel does not read");
  put("tokenizer.model", "IQ== 0\nIg== 1\n");
  CHECK_REFUSED(Tokenizer::load(folder), "not a whole SentencePiece model");
  put_parts("gpt2");
  CHECK_REFUSED(Tokenizer::load(folder + "/vocab.json"), "load its folder");
  put("config.json", R"({"model_type": "whisper"})");
  CHECK_REFUSED(Tokenizer::load(folder), "model_type = \"whisper\", which reel does not support");
  put_config("gpt2", "CLIPTokenizer");
  CHECK_REFUSED(Tokenizer::load(folder), "\"CLIPTokenizer\", which reel does not support");
  put_config("gpt2", "GPT2Tokenizer");
  put("merges.txt", "t h\nt h e\n");
  CHECK_REFUSED(Tokenizer::load(folder), "merges.txt', line 2: a merge is two tokens");
  put_parts("gpt2", "\r");
  CHECK_REFUSED(Tokenizer::load(folder), "merges.txt', line 1: lines must end with LF or CRLF");
}

TEST_CASE_METHOD(Folder, "a setting that reel cannot follow is refused by name") {
  CHECK_REFUSED(
      edited("gpt2", "/model/type", "WordLevel"),
      "Tokenizer::load: '" + path + "' has model.type = \"WordLevel\", which reel does not");
  CHECK_REFUSED(edited("gpt2", "/model/dropout", 0.1), "model.dropout = 0.1");
  CHECK_REFUSED(edited("qwen", "/normalizer/type", "NFX"), "normalizer.type = \"NFX\"");
  CHECK_REFUSED(edited("gpt2", "/pre_tokenizer/type", "Words"), "it supports BertPreTokenizer, ");
  CHECK_REFUSED(edited("qwen", "/pre_tokenizer/pretokenizers/0/behavior", "Kept"),
                "pre_tokenizer.pretokenizers[0].behavior = \"Kept\"");
  CHECK_REFUSED(edited("gpt2", "/post_processor/type", "Pairs"), "post_processor.type = \"Pairs\"");
  CHECK_REFUSED(edited("gpt2", "/decoder/type", "Words"), "decoder.type = \"Words\"");
  CHECK_REFUSED(edited("llama3", "/post_processor/processors/2/type", "BertProcessing"),
                "only ByteLevel after a template");
}

TEST_CASE_METHOD(Folder, "a pattern is refused if it could split otherwise than in Hugging Face") {
  for (const char* pattern : {"(?i)a", "(?i:ss)", "[[:alpha:]]", R"((a)\1)", R"(\C)", R"(\xE9)"}) {
    CHECK_REFUSED(splitting_by(pattern), "not supported");
  }
  CHECK_REFUSED(splitting_by(std::string(18, '(') + "a" + std::string(18, ')')), "not supported");
  CHECK_REFUSED(splitting_by("(a"), "Regex = \"(a\", and the pattern is wrong");
  CHECK_REFUSED(splitting_by(R"(\p{Elvish})"), "the pattern is wrong");
  CHECK_REFUSED(splitting_by("(?:a|aa)+[bc]").encode(std::string(100, 'a')), "gave up");
}

TEST_CASE_METHOD(Folder, "a long run of a nested class is matched whole") {
  const std::string text(50'000, 'e');
  CHECK(splitting_by("[a-z&&[^x]]+").encode(text) == splitting_by("[a-z]+").encode(text));
}

TEST_CASE_METHOD(Folder, "steps that multiply a text's length are stopped") {
  const Json step = {
      {"type", "Replace"}, {"pattern", {{"String", "e"}}}, {"content", std::string(200, 'e')}};
  const Json steps(16, step);
  const Json sequence = {{"type", "Sequence"}, {"normalizers", steps}, {"decoders", steps}};
  CHECK_REFUSED(edited("gpt2", "/normalizer", sequence).encode("e"), "limit of 64 times");
  const Tokenizer decoding = edited("gpt2", "/decoder", sequence);
  CHECK_REFUSED(decoding.decode(decoding.encode("e")), "limit of 64 times");
}

TEST_CASE_METHOD(Folder,
                 "of a repeated key or merge the last counts, and tables lie only in model") {
  const std::string tables = R"("vocab": {"a": 0, "b": 1, "ab": 2, "ba": 3},
    "merges": ["a b", ["b", "a"], "#version: 0.2", "a b"])";
  for (const std::string& start : std::vector<std::string>{
           R"({"model": {)", R"({"model": {"vocab": {"z": 9}, "merges": ["z z"], )",
           R"({"other": {)" + tables + R"(}, "model": {"inner": {"vocab": {"z": 9}}, )"}) {
    const Tokenizer tokenizer = Tokenizer::load(holding(start + tables + "}}"));
    CHECK(tokenizer.size() == 4);
    CHECK(tokenizer.encode("aba") == Ids{0, 3});
  }
}

TEST_CASE_METHOD(Folder, "a damaged tokenizer is refused with the place of the fault") {
  CHECK_REFUSED(Tokenizer::load(holding("[]")), "is not a JSON object");
  CHECK_REFUSED(Tokenizer::load(holding("{}")), "has no model");
  for (const Json& id : {Json(-1), Json(1.5), Json("1"), Json(1LL << 40), Json(~0ULL)}) {
    CHECK_REFUSED(edited("gpt2", "/model/vocab/a", id), "model.vocab.a = " + id.dump());
  }
  CHECK_REFUSED(edited("gpt2", "/model/vocab/zz", 0), "another token's id");
  CHECK_REFUSED(edited("gpt2", "/model/merges/3", "abc"), "model.merges[3] is not two tokens");
  CHECK_REFUSED(edited("qwen", "/model/merges/3", {"a"}), "model.merges[3] is not two tokens");
  CHECK_REFUSED(edited("gpt2", "/model/merges/3", "z z"), "the merge of 'z' and 'z' needs a token");
  CHECK_REFUSED(edited("metaspace", "/model/unk_token", "<?>").encode("ก"), "unk_token '<?>'");
  CHECK_REFUSED(edited("llama2", "/post_processor/special_tokens/<s>/ids/0", 9999), "the id 9999");
  CHECK_REFUSED(edited("gpt2", "/added_tokens/0/content", std::string(1025, 'x')), "1024 bytes");
  CHECK_REFUSED(edited("gpt2", "/normalizer",
                       {{"type", "Precompiled"}, {"precompiled_charsmap", "CAAAAA=="}}),
                "not SentencePiece's table");
}

TEST_CASE_METHOD(Folder, "random pipelines give Hugging Face's ids and text") {
  // tests/reference/write_pipelines.py drew these.
  const std::vector<std::string> lines =
      read_lines(REEL_SOURCE_DIR "/tests/reference/tokenizer_cases/pipelines.jsonl");
  REQUIRE(lines.size() > 100);
  const Json models = Json::parse(lines[0]);
  for (std::size_t line = 1; line < lines.size(); ++line) {
    const Json drawn = Json::parse(lines[line]);
    Json document = drawn["stages"];
    document["model"] = models[drawn["model"].get<std::string>()];
    const Tokenizer tokenizer = Tokenizer::load(holding(document.dump()));
    for (const Json& expected : drawn["cases"]) {
      const std::string text = expected["text"];
      const Ids ids = expected["ids"];
      CAPTURE(line, text);
      CHECK(tokenizer.encode(text, {.match_special = expected["match_special"]}) == ids);
      if (expected.contains("decoded")) {
        CHECK(tokenizer.decode(ids) == expected["decoded"].get<std::string>());
      }
    }
  }
}

}  // namespace
}  // namespace reel::test
