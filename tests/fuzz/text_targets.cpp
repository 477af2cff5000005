#include <nlohmann/json.hpp>

#include "reel/reel.hpp"
#include "targets.hpp"

namespace reel::fuzz {
namespace {

using namespace std::string_literals;

const std::string tokenizer_cases = REEL_SOURCE_DIR "/tests/reference/tokenizer_cases";

const std::string sample_text =
    "It's naïve: 12345 €,  \t\r\n\n日本語 e\u0301 🙂 <|endoftext|><s> [PAD] aaaa ";

std::vector<Files> tokenizer_seeds(const std::string& scratch) {
  const Tokenizer trained =
      Tokenizer::train({sample_text}, {.merges = 8, .special_tokens = {"<s>"}});
  trained.save(scratch);
  std::vector<Files> seeds{read_folder(scratch)};
  for (const auto& [name, json] : read_folder(tokenizer_cases, ".json")) {
    seeds.push_back({{"tokenizer.json", json}});
  }
  const std::vector<std::string> drawn = read_lines(tokenizer_cases + "/pipelines.jsonl");
  for (std::size_t line = 1; line <= 40; ++line) {
    const std::size_t start = drawn[line].find('{', 1);
    const std::string stages = drawn[line].substr(start, drawn[line].find(R"(},"model":)") - start);
    seeds.push_back(
        {{"tokenizer.json",
          stages + R"(,"model":{"vocab":{"a":40,"e":41,"t":42," ":43,"▁":44},"merges":[]}})"},
         {"tokenizer_config.json",
          R"({"tokenizer_class":"LlamaTokenizer","add_prefix_space":true,"legacy":false,)"
          R"("add_eos_token":true,"eos_token":"<e>","extra_special_tokens":["<x>"]})"}});
  }
  // The pieces "a" and "aa", of the type BPE.
  seeds.push_back({{"tokenizer.model",
                    "\n\x03\n\x01"
                    "a\n\x04\n\x02"
                    "aa\x12\x02\x18\x02"},
                   {"config.json", R"({"model_type":"llama"})"}});
  std::string vocabulary = R"({"<s>":0,"ab":257)";
  for (Dim id = 1; id <= 256; ++id) {
    const std::string token = trained.token(id);
    vocabulary +=
        (token == "\"" || token == "\\" ? ",\"\\" : ",\"") + token + "\":" + std::to_string(id);
  }
  seeds.push_back(
      {{"vocab.json", vocabulary + "}"},
       {"merges.txt", "#version: 0.2\na b\n"},
       {"added_tokens.json", R"({"[PAD]":258})"},
       {"special_tokens_map.json", R"({"bos_token":"<s>","pad_token":{"content":"[PAD]"}})"},
       {"tokenizer_config.json",
        R"({"add_prefix_space":false,"added_tokens_decoder":{"0":{"content":"<s>","special":true}}})"}});
  for (Files& files : seeds) files["text"] = sample_text;
  return seeds;
}

void read_tokenizer(const std::string& folder) {
  const Tokenizer tokenizer = Tokenizer::load(folder);
  const std::string text = read_folder(folder, "/text")["text"];
  for (const bool special : {false, true}) {
    const std::vector<Dim> ids = tokenizer.encode(text, {.match_special = special});
    for (const Dim id : ids) insist(id >= 0 && id < tokenizer.size(), "each id is in range");
    tokenizer.decode(ids, {.skip_special = special});
  }
}

/// WordPiece and Unigram in each kind of file, with the stages of real encoders.
std::vector<Files> encoder_tokenizer_seeds(const std::string& /*scratch*/) {
  using Json = nlohmann::json;
  const Json word_piece = Json::parse(R"({"unk_token": "?", "max_input_chars_per_word": 9,
    "continuing_subword_prefix": "##", "vocab": {"?": 0, "a": 40, "##a": 41, "naive": 1}})");
  Json unigram = Json::parse(R"({"type": "Unigram", "unk_id": 0, "byte_fallback": true,
    "vocab": [["?", 0], ["▁a", -1.5], ["aa", -2], ["a", -3], ["<0x3A>", -9]]})");
  while (unigram["vocab"].size() < 42) {
    unigram["vocab"].push_back({std::to_string(unigram["vocab"].size()), -4});
  }
  std::vector<Files> seeds;
  const std::vector<std::string> drawn = read_lines(tokenizer_cases + "/model_inputs.jsonl");
  for (std::size_t line = 1; line <= 24; ++line) {
    Json document = Json::parse(drawn[line])["stages"];
    document["model"] = line <= 4 || line > 16 ? word_piece : unigram;
    seeds.push_back({{"tokenizer.json", document.dump()}});
  }
  for (const std::string type : {"bert", "mpnet"}) {
    seeds.push_back({{"vocab.txt", "[PAD]\n[UNK]\n[CLS]\n[SEP]\n<s>\n</s>\na\n##a\nnaive\n"},
                     {"config.json", R"({"model_type":")" + type + "\"}"},
                     {"tokenizer_config.json",
                      R"({"do_lower_case":true,"model_max_length":9,"truncation_side":"left"})"}});
  }
  // The pieces <unk>, <s>, </s> and "a".
  const std::string pieces =
      "\n\x09\n\x05<unk>\x18\x02\n\x07\n\x03<s>\x18\x03\n\x08\n\x04</s>\x18\x03\n\x03\n\x01"
      "a";
  for (const std::string type : {"xlm-roberta", "t5"}) {
    seeds.push_back({{"spiece.model", pieces},
                     {"config.json", R"({"model_type":")" + type + "\"}"},
                     {"tokenizer_config.json", R"({"extra_ids":2})"}});
  }
  for (Files& files : seeds) files["text"] = sample_text;
  return seeds;
}

void read_encoder_tokenizer(const std::string& folder) {
  read_tokenizer(folder);
  const Tokenizer tokenizer = Tokenizer::load(folder);
  const std::string text = read_folder(folder, "/text")["text"];
  const EncodedText whole = tokenizer.tokenize(text, {.origins = true, .match_special = true});
  insist(whole.ids == tokenizer.encode(text, {.match_special = true}), "offsets change no id");
  for (const TokenOrigin& origin : whole.origins) {
    insist(0 <= origin.begin && origin.begin <= origin.end && origin.end <= std::ssize(text),
           "offsets lie within the text");
  }
  tokenizer.save_pretrained(folder + "/saved");
  insist(
      Tokenizer::load(folder + "/saved").tokenize(text, {.origins = true, .match_special = true}) ==
          whole,
      "a saved tokenizer gives the same tokens");
  const std::vector<std::string> words{"a", ""};
  const TokenizeOptions options{
      .max_length = 24, .truncation = Truncation::only_second, .stride = 1, .origins = true};
  for (const EncodedText& window : tokenizer.windows({words, text}, options)) {
    insist(window.ids.size() <= 24 && window.origins.size() == window.ids.size(),
           "a window has at most max_length tokens, each with an origin");
  }
}

std::vector<Files> text_seeds(const std::string& /*scratch*/) {
  std::vector<Files> seeds;
  for (const std::string& text :
       {sample_text, "\xEF\xBB\xBFone\r\ntwo"s, "\xFF\xFEh\0\r\0\n\0\x3D\xD8\x42\xDE"s,
        "\xFE\xFF\0h\0\n"s, "\xFF\xFE\0\0h\0\0\0"s, "\0\0\xFE\xFF\0\0\0h"s}) {
    seeds.push_back({{"text", text}});
  }
  return seeds;
}

void read_text_file(const std::string& folder) {
  const std::string text = read_text(folder + "/text");
  const std::vector<std::string> lines = read_lines(folder + "/text");
  std::string joined;
  for (const std::string& line : lines) joined += line + '\n';
  insist(joined == text || joined == text + '\n', "the lines make up the text");
  static const Tokenizer tokenizer = Tokenizer::train({sample_text}, {.merges = 20});
  insist(tokenizer.decode(tokenizer.encode(text)) == text, "text comes back from its tokens");
  if (!lines.empty()) corpus_bleu(lines, {lines.rbegin(), lines.rend()});
}

}  // namespace

std::vector<Target> text_targets() {
  return {{"tokenizer", tokenizer_seeds, read_tokenizer},
          {"encoder_tokenizer", encoder_tokenizer_seeds, read_encoder_tokenizer},
          {"text", text_seeds, read_text_file}};
}

}  // namespace reel::fuzz
