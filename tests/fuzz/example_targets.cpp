#include <zlib.h>

#include "autoencoder/images.hpp"
#include "classifier/dataset.hpp"
#include "language_model/char_model.hpp"
#include "targets.hpp"
#include "translate/translator.hpp"

namespace reel::fuzz {
namespace {

using namespace std::string_literals;

std::vector<Files> tsv_seeds(const std::string& /*scratch*/) {
  std::string plain;
  std::string numbered;
  std::string exported = "\xEF\xBB\xBF\"Label\"\t\"Text\"\r\n";
  for (int i = 0; i < 5; ++i) {
    plain += "good\tA fine film!\nbad\tça ne\u00A0va pas\n";
    numbered += "1\tgood\tfine\n2\tbad\tdull\n";
    exported += "\"a\"\t\"say \"\"x\"\"\"\r\n\t\r\n b \t y\r\n";
  }
  return {{{"x.tsv", plain}}, {{"x.tsv", exported}}, {{"x.tsv", "id\tlabel\ttext\n" + numbered}}};
}

void read_tsv(const std::string& folder) {
  example::make_dataset(example::read_labelled(folder + "/x.tsv"), 8, Key(0));
}

std::vector<Files> image_seeds(const std::string& scratch) {
  const std::string idx = "\0\0\x08\x03\0\0\0\x01\0\0\0\x1C\0\0\0\x1C"s + std::string(784, 'x');
  write_folder(scratch, {{"train-images-idx3-ubyte", idx}});
  gzFile zipped = gzopen((scratch + "/t10k-images-idx3-ubyte.gz").c_str(), "wb");
  gzwrite(zipped, idx.data(), static_cast<unsigned>(idx.size()));
  gzclose(zipped);
  return {read_folder(scratch)};
}

void read_images(const std::string& folder) { example::read_images(folder); }

/// With its checksum under another name, a changed file reaches what lies behind that check.
Files without_checksum(Files files) {
  std::string& weights = files[example::weights_file];
  weights[weights.find("reel.crc32")] = 'R';
  return files;
}

std::vector<Files> char_model_seeds(const std::string& scratch) {
  std::vector<Files> seeds;
  for (const bool rotary : {false, true}) {
    const example::Settings settings{
        .dim = 2, .depth = 1, .heads = 1, .context = 2, .rotary = rotary};
    save_model(example::CharModel(settings, example::Vocabulary("aé\n")), scratch);
    seeds.push_back(without_checksum(read_folder(scratch)));
  }
  return seeds;
}

void read_char_model(const std::string& folder) { example::load_model(folder); }

std::vector<Files> translator_seeds(const std::string& scratch) {
  const example::Recipe recipe{
      .max_length = 4, .depth = 1, .dim = 2, .ff_dim = 2, .heads = 1, .learned_positions = true};
  save_translator(example::Translator(recipe, example::train_tokenizer({"a b"}, 1)), scratch);
  return {without_checksum(read_folder(scratch))};
}

void read_translator(const std::string& folder) { example::load_translator(folder); }

}  // namespace

std::vector<Target> example_targets() {
  return {{"tsv", tsv_seeds, read_tsv},
          {"images", image_seeds, read_images},
          {"char_model", char_model_seeds, read_char_model},
          {"translator", translator_seeds, read_translator}};
}

}  // namespace reel::fuzz
