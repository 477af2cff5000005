// WordPiece, Unigram, and what an encoder's input needs: pairs, truncation, windows and offsets.
#include "io/json.hpp"
#include "io/scratch.hpp"
#include "text/requests.hpp"

namespace reel::test {
namespace {

using detail::Json;
using Ids = std::vector<Dim>;
using Words = std::vector<std::string>;

/// tests/reference/write_model_inputs.py wrote these.
std::vector<std::string> recorded_inputs() {
  return read_lines(REEL_SOURCE_DIR "/tests/reference/tokenizer_cases/model_inputs.jsonl");
}

std::string tokens_of(const Tokenizer& tokenizer, const Ids& ids) {
  std::string tokens;
  for (const Dim id : ids) tokens += (tokens.empty() ? "" : " ") + tokenizer.token(id);
  return tokens;
}

/// Its folder has only a vocab.txt.
struct WordList : Scratch {
  WordList() { put("vocab.txt", joined("\n")); }

  static std::string joined(const std::string& line_end) {
    std::string text;
    for (const char* token : {"[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "b", "c", "d",
                              "##a", "cafe", "café", "Cafe", "Café", "##s", "日", "本", "!"}) {
      text += token + line_end;
    }
    return text;
  }

  void put(const std::string& name, std::string_view text) const {
    std::ofstream(folder + "/" + name, std::ios::binary) << text;
  }

  Tokenizer loaded() const { return Tokenizer::load(folder); }

  std::string tokens(const TextInput& input, const TokenizeOptions& options = {}) const {
    const Tokenizer tokenizer = loaded();
    return tokens_of(tokenizer, tokenizer.tokenize(input, options).ids);
  }

  Words windows(const TextInput& input, const TokenizeOptions& options) const {
    const Tokenizer tokenizer = loaded();
    Words all;
    for (const EncodedText& window : tokenizer.windows(input, options)) {
      all.push_back(tokens_of(tokenizer, window.ids));
    }
    return all;
  }

  Tokenizer of_model(const std::string& model, const Json& normalizer = nullptr) const {
    return Tokenizer::load(
        holding(Json{{"model", Json::parse(model)}, {"normalizer", normalizer}}.dump()));
  }
};

TEST_CASE_METHOD(Scratch, "ids, types, words and offsets are those that tokenizers recorded") {
  const std::vector<std::string> lines = recorded_inputs();
  REQUIRE(lines.size() > 60);
  const Json models = Json::parse(lines[0]);
  for (std::size_t line = 1; line < lines.size(); ++line) {
    const Json drawn = Json::parse(lines[line]);
    Json document = drawn["stages"];
    document["model"] = models[drawn["model"].get<std::string>()];
    const Tokenizer tokenizer = Tokenizer::load(holding(document.dump()));
    for (const Json& request : drawn["cases"]) {
      const std::string texts = request["texts"].dump();
      CAPTURE(line, texts);
      CHECK(answer(tokenizer, request) == request["answer"].get<std::string>());
    }
  }
}

TEST_CASE_METHOD(WordList, "a folder with only vocab.txt is BERT's uncased tokenizer") {
  CHECK(tokens("Cafés 日本! x") == "[CLS] cafe ##s 日 本 ! [UNK] [SEP]");
  const Tokenizer tokenizer = loaded();
  CHECK(tokenizer.decode(tokenizer.encode("cafes a!"), {.skip_special = true}) == "cafes a!");
  CHECK(tokenizer.padding_token() == 0);
  CHECK(tokenizer.unknown_token() == 1);
  CHECK(tokenizer.class_token() == 2);
  CHECK(tokenizer.separator_token() == 3);
  CHECK(tokenizer.mask_token() == 4);
  CHECK(tokens("[MASK]", {.match_special = true}) == "[CLS] [MASK] [SEP]");
  CHECK(tokens("[MASK]") == "[CLS] [UNK] [UNK] [UNK] [SEP]");
}

TEST_CASE_METHOD(WordList, "vocab.txt may be saved as editors save it, but needs its tokens") {
  for (const std::string& text :
       {"\uFEFF" + joined("\r\n"), joined(" \n"), joined("\t\n") + "\n"}) {
    put("vocab.txt", text);
    CHECK(loaded().encode("a cafés !") == Ids{2, 5, 10, 14, 17, 3});
  }
  put("vocab.txt", "a\nb\n");
  CHECK_REFUSED(loaded(), "vocab.txt' has no line with the unk_token '[UNK]'");
  put("vocab.txt", "[UNK]\nb\n");
  CHECK_REFUSED(loaded(), "has no cls_token");
  put("vocab.txt", joined("\n") + std::string(1025, 'a'));
  CHECK_REFUSED(loaded(), "over the limit of 1024 bytes");
  CHECK_REFUSED(Tokenizer::load(folder + "/vocab.txt"), "load its folder");
}

TEST_CASE_METHOD(WordList, "accents follow strip_accents, or else the case") {
  for (const auto& [config, expected] :
       {std::pair(R"({"do_lower_case": true, "strip_accents": null})", "cafe"),
        {R"({"do_lower_case": false, "strip_accents": null})", "Café"},
        {R"({"do_lower_case": true, "strip_accents": false})", "café"},
        {R"({"do_lower_case": false, "strip_accents": true})", "Cafe"}}) {
    put("tokenizer_config.json", config);
    CHECK(tokens("Café", {.add_special = false}) == expected);
  }
}

TEST_CASE_METHOD(WordList, "a word of over 100 characters, or with an unknown part, is one [UNK]") {
  CHECK(loaded().encode(std::string(100, 'a')).size() == 102);
  CHECK(tokens(std::string(101, 'a')) == "[CLS] [UNK] [SEP]");
  CHECK(tokens("aaax a") == "[CLS] [UNK] a [SEP]");
}

TEST_CASE_METHOD(WordList, "offsets count bytes of the text as it was given") {
  const EncodedText pair = loaded().tokenize({" Cafés", Words{"", "a日"}}, {.origins = true});
  CHECK(pair.types == Ids{0, 0, 0, 0, 1, 1, 1});
  CHECK(pair.origins == std::vector<TokenOrigin>{
                            {}, {0, 0, 1, 6}, {0, 0, 6, 7}, {}, {1, 1, 0, 1}, {1, 1, 1, 4}, {}});
  CHECK_REFUSED(tokens({"a", "b\xFF"}), "offset 1 of the second text");
  CHECK_REFUSED(tokens(Words{"a", "\xFF"}), "offset 0 of word 1");
}

TEST_CASE_METHOD(WordList, "truncation cuts the chosen text at the chosen end") {
  const TextInput pair("a b c d", "d c");
  CHECK(tokens(pair, {.max_length = 6}) == "[CLS] a b [SEP] d [SEP]");
  CHECK(loaded().tokenize(pair, {.max_length = 6}).truncated == 3);
  CHECK(tokens(pair, {.max_length = 6, .truncation = Truncation::only_first}) ==
        "[CLS] a [SEP] d c [SEP]");
  CHECK_REFUSED(tokens(pair, {.max_length = 6, .truncation = Truncation::only_second}),
                "leaves no room for the second text");
  CHECK_REFUSED(tokens(pair, {.max_length = 2}), "the tokenizer adds 3 tokens");
  put("tokenizer_config.json", R"({"truncation_side": "left"})");
  CHECK(tokens("a b c", {.max_length = 3}) == "[CLS] c [SEP]");
  CHECK(tokens("a b c", {.max_length = 3, .truncation_side = TextSide::right}) == "[CLS] a [SEP]");
}

TEST_CASE_METHOD(WordList, "windows overlap by the stride, and each has the other text whole") {
  CHECK(windows({"!", "a b c d"},
                {.max_length = 7, .truncation = Truncation::only_second, .stride = 1}) ==
        Words{"[CLS] ! [SEP] a b c [SEP]", "[CLS] ! [SEP] c d [SEP]"});
  CHECK(windows("", {.max_length = 4, .stride = 9}) == Words{"[CLS] [SEP]"});
  CHECK_REFUSED(windows("a b c", {.max_length = 4, .stride = 2}), "the stride must be less");
  CHECK_REFUSED(windows("a", {.max_length = 4, .stride = -1}), "must not be negative");
  CHECK_REFUSED(windows("a", {}), "need a max_length");
  CHECK_REFUSED(windows({"a", "b"}, {.max_length = 9}), "only_first or only_second");
}

TEST_CASE_METHOD(WordList, "texts are padded on either side, with their types and a mask") {
  const Tokenizer tokenizer = loaded();
  const std::vector<EncodedText> texts{tokenizer.tokenize(""), tokenizer.tokenize({"", "a"})};
  const PaddedTexts right = pad_texts(tokenizer, texts);
  CHECK(right.ids.to_vector<Dim>() == Ids{2, 3, 0, 0, 2, 3, 5, 3});
  CHECK(right.types.to_vector<Dim>() == Ids{0, 0, 0, 0, 0, 0, 1, 1});
  CHECK(right.mask.to_vector<Dim>() == Ids{1, 1, 0, 0, 1, 1, 1, 1});
  put("tokenizer_config.json", R"({"padding_side": "left"})");
  CHECK(pad_texts(loaded(), {texts[0]}, {.multiple = 3}).ids.to_vector<Dim>() == Ids{0, 2, 3});
  CHECK_REFUSED(pad_texts(tokenizer, texts, {.length = 3}), "text 1 has 4 tokens");
  CHECK_REFUSED(pad_texts(Tokenizer::train({}), texts), "no pad_token");
}

TEST_CASE_METHOD(WordList, "the lengths in a tokenizer's files cut and pad nothing by themselves") {
  loaded().save(folder);
  Json document = detail::read_json(folder + "/tokenizer.json");
  document["truncation"] = {{"max_length", 3}, {"direction", "Right"}};
  document["padding"] = {{"strategy", {{"Fixed", 8}}}, {"pad_token", "[PAD]"}};
  put("tokenizer.json", document.dump());
  put("tokenizer_config.json", R"({"model_max_length": 4})");
  CHECK(tokens("a b c") == "[CLS] a b c [SEP]");
  CHECK(loaded().max_length() == 4);
  put("tokenizer_config.json", R"({"model_max_length": 1e30})");
  CHECK(loaded().max_length() == std::nullopt);
}

TEST_CASE_METHOD(WordList, "save_pretrained keeps the stages, the roles and the lengths") {
  put("tokenizer_config.json",
      R"({"do_lower_case": false, "model_max_length": 7, "padding_side": "left"})");
  const Tokenizer tokenizer = loaded();
  tokenizer.save_pretrained(folder + "/new/copy");
  const Tokenizer copy = Tokenizer::load(folder + "/new/copy");
  const TokenizeOptions options{.origins = true, .match_special = true};
  CHECK(copy.tokenize({"Café", "[MASK]"}, options) ==
        tokenizer.tokenize({"Café", "[MASK]"}, options));
  CHECK(copy.mask_token() == 4);
  CHECK(copy.max_length() == 7);
  CHECK(copy.padding_side() == TextSide::left);
}

TEST_CASE_METHOD(WordList, "save_pretrained makes no added token of a plain unknown token") {
  put("tokenizer.json",
      R"({"model": {"type": "Unigram", "unk_id": 0, "vocab": [["a", -3], ["aa", -1]]}})");
  Tokenizer::load(folder + "/tokenizer.json").save_pretrained(folder + "/copy");
  const Tokenizer copy = Tokenizer::load(folder + "/copy");
  CHECK(copy.encode("aa", {.match_special = true}) == std::vector<Dim>{1});
  CHECK(copy.unknown_token() == 0);
}

TEST_CASE_METHOD(WordList, "Unigram takes the best sum of scores, and joins unknown characters") {
  const std::string vocab =
      R"("vocab": [["?", 0], ["a", -1], ["b", -1], ["ab", -3], ["ba", -1.5], ["<0x78>", -5]]})";
  const Tokenizer plain = of_model(R"({"unk_id": 0, )" + vocab);
  CHECK(tokens_of(plain, plain.encode("abxyba")) == "a b ? ba");
  const Tokenizer bytes = of_model(R"({"unk_id": 0, "byte_fallback": true, )" + vocab);
  CHECK(tokens_of(bytes, bytes.encode("xxaxy")) == "<0x78> <0x78> a ?");
  CHECK_REFUSED(of_model(R"({"unk_id": null, )" + vocab).encode("x"), "has no unk_id");
  CHECK_REFUSED(of_model(R"({"unk_id": 6, )" + vocab), "unk_id = 6, which no token has");
  CHECK_REFUSED(of_model("{" + vocab), "a model with no type");
  CHECK_REFUSED(of_model(R"({"unk_id": 0, "vocab": [["a"]]})"), "vocab[0] is not a token and its");
  CHECK_REFUSED(of_model(R"({"unk_id": 0, "vocab": []})"),
                "not a list of tokens with their scores");
}

TEST_CASE_METHOD(WordList, "Precompiled treats decomposed text as tokenizers does") {
  // The table composes each of the first three texts, and turns a wide A into A.
  const Json table = Json::parse(recorded_inputs().at(5))["stages"]["normalizer"];
  const Tokenizer tokenizer = of_model(R"({"unk_id": 0, "vocab": [["?", 0], ["é", 0], ["가", 0],
    ["\u1100\u1161", 0], ["が", 0], ["か\u3099", 0], ["A", 0], ["\u0301", 0]]})",
                                       table);
  const auto normal = [&](const char* text) {
    return tokens_of(tokenizer, tokenizer.encode(text));
  };
  CHECK(normal("e\u0301") == "é");
  // SentencePiece would compose these two, and keep the accent of the last.
  CHECK(normal("\u1100\u1161") == "\u1100\u1161");
  CHECK(normal("か\u3099") == "か\u3099");
  CHECK(normal("Ａ\u0301") == "A");
  // After a dropped first character, the offsets of tokenizers are one character short.
  CHECK(tokenizer.tokenize("\x01é", {.origins = true}).origins.at(0) == TokenOrigin{0, 0, 1, 3});
}

TEST_CASE_METHOD(WordList, "huge words and runs of marks get offsets in each model", "[long]") {
  const Json table = Json::parse(recorded_inputs().at(5))["stages"]["normalizer"];
  const Tokenizer unigram = of_model(R"({"unk_id": 0, "vocab": [["?", 0], ["aa", -1]]})", table);
  for (const std::string unit : {"a", "\uFF9E", "Ａ"}) {
    std::string text;
    for (int i = 0; i < 200'000; ++i) text += unit;
    for (const Tokenizer& tokenizer : {unigram, loaded()}) {
      const EncodedText encoded = tokenizer.tokenize(text, {.origins = true, .add_special = false});
      CHECK(encoded.origins.back().end == std::ssize(text));
    }
  }
}

}  // namespace
}  // namespace reel::test
