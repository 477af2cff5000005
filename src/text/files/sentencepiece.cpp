// SentencePiece's model files, converted as transformers does for Llama, Gemma, XLM-R and T5.
#include <algorithm>
#include <bit>
#include <cmath>
#include <tuple>

#include "core/require.hpp"
#include "io/files.hpp"
#include "text/files/documents.hpp"

namespace reel::detail {
namespace {

constexpr Dim largest_sentencepiece_bytes = 16'000'000;
constexpr std::size_t longest_sentencepiece = 512;

/// A field of a protocol buffer's message. Its value is in `number` or in `bytes`, by its type.
struct ProtoField {
  std::uint64_t tag = 0;
  std::uint64_t number = 0;
  std::string_view bytes{};
};

/// Reads the fields of one message, in order.
class ProtoReader {
 public:
  ProtoReader(std::string_view message, const std::string& path) : rest_(message), path_(path) {}

  bool is_done() const { return rest_.empty(); }

  ProtoField next() {
    const std::uint64_t key = take_varint();
    const std::uint64_t wire_type = key & 7;
    ProtoField field{.tag = key >> 3};
    if (wire_type == 0) {
      field.number = take_varint();
    } else if (wire_type == 2) {
      field.bytes = take(take_varint());
    } else {
      expect(wire_type == 1 || wire_type == 5);
      const std::string_view fixed = take(wire_type == 1 ? 8 : 4);
      for (auto byte = fixed.rbegin(); byte != fixed.rend(); ++byte) {
        field.number = field.number << 8 | static_cast<unsigned char>(*byte);
      }
    }
    return field;
  }

  void expect(bool condition) const {
    require(condition,
            "'{}' is not a whole SentencePiece model; if it is in tiktoken's format or a Git LFS "
            "pointer, get the model's tokenizer.json",
            path_);
  }

 private:
  std::string_view take(std::uint64_t size) {
    expect(size <= rest_.size());
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  std::uint64_t take_varint() {
    std::uint64_t value = 0;
    for (int shift = 0;; shift += 7) {
      expect(shift < 64);
      const auto byte = static_cast<unsigned char>(take(1)[0]);
      value |= std::uint64_t{byte & 0x7FU} << shift;
      if (byte < 0x80) return value;
    }
  }

  std::string_view rest_;
  const std::string& path_;
};

SentencePiece read_piece(std::string_view message, const std::string& path) {
  SentencePiece piece;
  ProtoReader reader(message, path);
  while (!reader.is_done()) {
    const ProtoField field = reader.next();
    if (field.tag == 1) piece.text = field.bytes;
    if (field.tag == 2)
      piece.score = std::bit_cast<float>(static_cast<std::uint32_t>(field.number));
    if (field.tag == 3) piece.type = field.number;
  }
  reader.expect(!piece.text.empty() && !find_invalid_utf8(piece.text) && !std::isnan(piece.score));
  require(piece.text.size() <= longest_sentencepiece, "'{}' has a piece over the limit of {} bytes",
          path, longest_sentencepiece);
  return piece;
}

struct SentencePieceModel {
  enum Type : std::uint64_t { unigram = 1, bpe = 2 };

  /// In the order of their ids.
  std::vector<SentencePiece> pieces;
  /// The table of the Precompiled normalizer.
  std::string character_map;
};

/// Throws unless the model is of the type `expected`.
SentencePieceModel read_sentencepiece(const std::string& path, SentencePieceModel::Type expected) {
  const InputFile file(path);
  require(file.size() <= largest_sentencepiece_bytes, "'{}' is over the limit of {} bytes", path,
          largest_sentencepiece_bytes);
  const std::string bytes = file.read(0, file.size());
  std::uint64_t type = SentencePieceModel::unigram;
  SentencePieceModel model;
  ProtoReader reader(bytes, path);
  while (!reader.is_done()) {
    const ProtoField field = reader.next();
    if (field.tag == 1) model.pieces.push_back(read_piece(field.bytes, path));
    const bool is_trainer = field.tag == 2;
    const bool is_normalizer = field.tag == 3;
    if (!is_trainer && !is_normalizer) continue;
    for (ProtoReader spec(field.bytes, path); !spec.is_done();) {
      const ProtoField setting = spec.next();
      if (is_trainer && setting.tag == 3) type = setting.number;
      if (is_normalizer && setting.tag == 2) model.character_map = setting.bytes;
    }
  }
  reader.expect(!model.pieces.empty());
  require(type == expected,
          "'{}' has a model_type that reel does not support; it supports {} for this class", path,
          expected == SentencePieceModel::bpe ? "BPE" : "UNIGRAM");
  return model;
}

/// XLM-R keeps fairseq's ids: its four tokens stand for SentencePiece's three, and <mask> is last.
void use_fairseq_ids(std::vector<SentencePiece>& pieces) {
  pieces.erase(pieces.begin(), pieces.begin() + std::min<std::size_t>(3, pieces.size()));
  pieces.insert(pieces.begin(), {{"<s>", 0, SentencePiece::control},
                                 {"<pad>", 0, SentencePiece::control},
                                 {"</s>", 0, SentencePiece::control},
                                 {"<unk>", 0, SentencePiece::unknown}});
  pieces.push_back({"<mask>", 0, SentencePiece::control});
}

/// T5's sentinel tokens count down from the last id.
void add_sentinels(const Settings& config, std::vector<SentencePiece>& pieces) {
  const Dim count = config.size("extra_ids", 100, 0);
  config.expect(count <= 10'000, "extra_ids", "which is over the limit of 10000");
  for (Dim i = count - 1; i >= 0; --i) {
    pieces.push_back({fmt::format("<extra_id_{}>", i), 0, SentencePiece::control});
  }
}

/// Every way to make a piece of two others. The best score goes first, then the longest parts.
Json merges_of(const std::vector<SentencePiece>& pieces) {
  std::unordered_set<std::string_view> known;
  for (const SentencePiece& piece : pieces) known.insert(piece.text);
  struct Merge {
    /// The score, and the characters in each part.
    std::tuple<float, std::size_t, std::size_t> priority;
    std::string_view left;
    std::string_view right;
  };
  std::vector<Merge> merges;
  for (const SentencePiece& piece : pieces) {
    const std::string_view text = piece.text;
    for (std::size_t cut = 1; cut < text.size(); ++cut) {
      const std::string_view left = text.substr(0, cut);
      const std::string_view right = text.substr(cut);
      if (!known.contains(left) || !known.contains(right)) continue;
      merges.push_back({{piece.score, character_count(left), character_count(right)}, left, right});
    }
  }
  std::stable_sort(merges.begin(), merges.end(),
                   [](const Merge& a, const Merge& b) { return a.priority > b.priority; });
  Json list = Json::array();
  for (const Merge& merge : merges) list.push_back(Json::array({merge.left, merge.right}));
  return list;
}

}  // namespace

Json added_tokens_of(const std::vector<SentencePiece>& pieces) {
  Json tokens = Json::array();
  for (const SentencePiece& piece : pieces) {
    if (piece.type != SentencePiece::control && piece.type != SentencePiece::user_defined) continue;
    const bool marks_turn = piece.text == "<start_of_turn>" || piece.text == "<end_of_turn>";
    Json token = added_token(piece.text, piece.type == SentencePiece::control || marks_turn);
    token["normalized"] = false;
    tokens.push_back(std::move(token));
  }
  return tokens;
}

Json sentencepiece_document(const std::vector<SentencePiece>& pieces) {
  Json document = Json::parse(R"({"version": "1.0", "added_tokens": [],
    "model": {"type": "BPE", "byte_fallback": true, "fuse_unk": true}})");
  Json& model = document["model"];
  for (std::size_t id = 0; id < pieces.size(); ++id) {
    const SentencePiece& piece = pieces[id];
    model["vocab"][piece.text] = id;
    if (piece.type == SentencePiece::unknown) model["unk_token"] = piece.text;
  }
  document["added_tokens"] = added_tokens_of(pieces);
  model["merges"] = merges_of(pieces);
  return document;
}

Json convert_sentencepiece(const TokenizerFolder& folder) {
  const std::vector<SentencePiece> pieces =
      read_sentencepiece(folder.file("tokenizer.model"), SentencePieceModel::bpe).pieces;
  if (folder.kind.recipe.vocabulary != VocabularyFile::sentencepiece_bpe) {
    folder.refuse_class("tokenizer.model", "Llama's and Gemma's tokenizers");
  }
  Json document = sentencepiece_document(pieces);
  const bool follows_config = folder.kind.recipe.sets_piece_prefix;
  const bool is_legacy = !follows_config || folder.config.flag("legacy", true);
  const bool prepends = follows_config && folder.config.flag("add_prefix_space", true);
  set_sentencepiece_stages(document, prepends ? PrependScheme::first : PrependScheme::never,
                           is_legacy);
  return document;
}

Json convert_unigram(const TokenizerFolder& folder, const char* name) {
  const bool has_sentinels = folder.kind.recipe.has_sentinels;
  if (folder.kind.recipe.vocabulary != VocabularyFile::unigram) {
    folder.refuse_class(name, "XLM-RoBERTa's and T5's tokenizers");
  }
  SentencePieceModel source = read_sentencepiece(folder.file(name), SentencePieceModel::unigram);
  has_sentinels ? add_sentinels(folder.config, source.pieces) : use_fairseq_ids(source.pieces);

  Json document = Json::parse(R"({"version": "1.0",
    "decoder": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": true},
    "pre_tokenizer": {"type": "Sequence", "pretokenizers": [{"type": "WhitespaceSplit"}]},
    "model": {"type": "Unigram", "byte_fallback": false}})");
  if (!has_sentinels && !folder.config.flag("add_prefix_space", true)) {
    document["decoder"]["prepend_scheme"] = "never";
  }
  document["pre_tokenizer"]["pretokenizers"].push_back(document["decoder"]);
  if (!source.character_map.empty()) {
    document["normalizer"] = {{"type", "Precompiled"},
                              {"precompiled_charsmap", to_base64(source.character_map)}};
  }
  Json& model = document["model"];
  for (const SentencePiece& piece : source.pieces) {
    require(std::isfinite(piece.score), "'{}' has a piece whose score is infinite",
            folder.file(name));
    if (piece.type == SentencePiece::unknown) model["unk_id"] = model["vocab"].size();
    model["vocab"].push_back(Json::array({piece.text, piece.score}));
  }
  document["added_tokens"] = added_tokens_of(source.pieces);
  return document;
}

}  // namespace reel::detail
