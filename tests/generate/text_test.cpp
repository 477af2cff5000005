#include <nlohmann/json.hpp>

#include "generate/models.hpp"
#include "io/scratch.hpp"

namespace reel::test {
namespace {

using Strings = std::vector<std::string>;

/// One token for each byte, and "<end>".
const Tokenizer& bytes() {
  static const Tokenizer tokenizer =
      Tokenizer::train({}, {.merges = 0, .special_tokens = {"<end>"}});
  return tokenizer;
}

/// A model that goes on with `script` after a prompt of one token, whichever that is.
nn::LanguageModel reciting(const Tokens& script) {
  const Dim length = std::ssize(script);
  const Dim vocab = bytes().size() + 1;
  nn::LanguageModel model(
      nn::Scope::root(),
      {.vocab = vocab,
       .max_length = length,
       .decoder = {.dim = vocab, .depth = 1, .heads = 1, .head_dim = 1, .ff_dim = 1},
       .tie = false});
  model.initialize("*", nn::init::constant(0));
  const NamedTensors parameters = model.parameters();
  assign(parameters.at("positions.weight"), one_hot(i64(script), vocab));
  assign(parameters.at("decoder.final_norm.weight"), 1);
  assign(parameters.at("head.weight"), eye(vocab));
  return model;
}

struct Streamed {
  nn::Continuation continuation;
  Strings pieces;
};

/// Recites all of `script`, unless something stops it. The callback accepts `most_pieces`.
Streamed recite(const Tokens& script, const Strings& stop_strings = {},
                std::size_t most_pieces = 100, const Tokenizer& tokenizer = bytes()) {
  Streamed result;
  const auto on_text = [&](Dim, std::string_view piece) {
    result.pieces.emplace_back(piece);
    return result.pieces.size() < most_pieces;
  };
  result.continuation =
      nn::generate(Key(0), reciting(script), tokenizer, {">"},
                   {.max_tokens = std::ssize(script), .sampling = {.temperature = 0}},
                   {.stop_strings = stop_strings, .on_text = on_text})[0];
  std::string joined;
  for (const std::string& piece : result.pieces) joined += piece;
  CHECK(joined == result.continuation.text);
  return result;
}

TEST_CASE("streamed text comes in whole characters, and a cut one becomes U+FFFD") {
  Tokens script = bytes().encode("é😀a😀");
  script.pop_back();
  const auto [continuation, pieces] = recite(script);
  CHECK(pieces == Strings{"é", "😀", "a", "\uFFFD"});
  CHECK(continuation.tokens == script);
  CHECK(continuation.ending == nn::Ending::max_tokens);
}

TEST_CASE("what may become a stop string is held back, and handed on if it does not") {
  const auto [continuation, pieces] = recite(bytes().encode("xabaab!abac-"), {"abac", "zz"});
  CHECK(pieces == Strings{"x", "aba", "ab!"});
  CHECK(continuation.tokens == bytes().encode("xabaab!abac"));
  CHECK(continuation.ending == nn::Ending::stop_string);
  CHECK(recite(bytes().encode("xab"), {"abc"}).pieces == Strings{"x", "ab"});
}

TEST_CASE("the text ends before the stop string that starts first, never within a character") {
  CHECK(recite(bytes().encode("xabcd"), {"bc", "abc"}).continuation.text == "x");
  CHECK(recite(bytes().encode("xabcd"), {"abcd", "b"}).continuation.text == "xa");
  CHECK(recite(bytes().encode("èxéy"), {"é"}).pieces == Strings{"è", "x"});
  CHECK(recite(bytes().encode("ab"), {">a"}).continuation.text == "ab");
}

TEST_CASE("a stop string may start and end inside tokens") {
  const Tokenizer words = Tokenizer::train({"ab", "cd"}, {.merges = 2});
  const Tokens script{words.id("ab"), words.id("cd"), words.id("ab")};
  const auto [continuation, pieces] = recite(script, {"bc"}, 100, words);
  CHECK(pieces == Strings{"a"});
  CHECK(continuation.tokens.size() == 2);
}

TEST_CASE("a text callback that returns false is not called again") {
  const auto [continuation, pieces] = recite(bytes().encode("xaayz"), {"ab"}, 2);
  CHECK(pieces == Strings{"x", "a"});
  CHECK(continuation.ending == nn::Ending::cancelled);
}

TEST_CASE("special tokens, and tokens that the tokenizer lacks, give no text") {
  const Tokens script{bytes().id("a"), bytes().id("<end>"), bytes().size(), bytes().id("b")};
  CHECK(recite(script).pieces == Strings{"a", "b"});
}

TEST_CASE("an id in a gap of the vocabulary gives no text") {
  const Scratch scratch;
  bytes().save(scratch.path);
  nlohmann::json file = nlohmann::json::parse(scratch.bytes());
  file["model"]["vocab"]["c"] = 300;
  const Tokenizer gapped = Tokenizer::load(scratch.holding(file.dump()));
  const Tokens script{bytes().id("a"), bytes().id("c"), bytes().id("b")};
  CHECK(recite(script, {}, 100, gapped).pieces == Strings{"a", "b"});
}

TEST_CASE("each text of a batch stops on its own, with what was held back") {
  const nn::LanguageModel model = reciting(bytes().encode("ab.cdE<end>", {.match_special = true}));
  Strings streamed(2);
  const auto on_text = [&](Dim prompt, std::string_view piece) {
    streamed[prompt] += piece;
    return true;
  };
  const auto got =
      nn::generate(Key(0), model, bytes(), {"1", "1234"},
                   {.sampling = {.temperature = 0}, .end_tokens = {bytes().id("<end>")}},
                   {.stop_strings = {".", "END"}, .on_text = on_text});
  CHECK(streamed == Strings{"ab", "cdE"});
  CHECK(got[0].ending == nn::Ending::stop_string);
  CHECK(got[1].ending == nn::Ending::end_token);
  CHECK(got[1].text == "cdE");
}

TEST_CASE("generating text refuses prompts and stop strings that are empty or not UTF-8") {
  const nn::LanguageModel model = reciting({1, 2});
  const auto with = [&](const Strings& prompts, const Strings& stops) {
    return nn::generate(Key(0), model, bytes(), prompts, {}, {.stop_strings = stops});
  };
  CHECK_REFUSED(with({"a", ""}, {}), "prompt 1 is empty");
  CHECK_REFUSED(with({"a", "\xE9"}, {}), "prompt 1: ");
  CHECK_REFUSED(with({"a"}, {"x", ""}), "stop string 1 is empty");
  CHECK_REFUSED(with({"a"}, {"\xA9"}), "stop string 0: ");
}

}  // namespace
}  // namespace reel::test
