#include <filesystem>
#include <set>

#include "reel/reel.hpp"
#include "targets.hpp"

namespace reel::fuzz {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;

const fs::path references = fs::path(REEL_SOURCE_DIR) / "tests/reference";

std::set<fs::path> sorted_contents(const fs::path& folder) {
  return {fs::directory_iterator(folder), {}};
}

const std::string sample_text =
    "It's naïve: 12345 €,  \t\r\n\n日本語 e\u0301 🙂 <|endoftext|><s> [PAD] aaaa ";

std::vector<Files> safetensors_seeds(const std::string& scratch) {
  NamedTensors tensors{{"empty", zeros({0, 3})}};
  for (const DType dtype : {DType::f32, DType::f64, DType::bf16, DType::i64, DType::boolean}) {
    tensors.add({to_string(dtype), ones({2, 1}, {dtype})});
  }
  save(tensors, scratch + "/x.safetensors", {.metadata = {{"note", "é"}}});
  const std::string header = R"({"h":{"dtype":"F16","shape":[2],"data_offsets":[0,4]}})";
  const std::string foreign =
      static_cast<char>(header.size()) + std::string(7, '\0') + header + "half";
  return {read_folder(scratch), {{"x.safetensors", foreign}}};
}

void read_safetensors(const std::string& folder) {
  const std::string path = folder + "/x.safetensors";
  load_metadata(path);
  const TensorFile file(path, {.verify = false});
  for (const NamedTensor& entry : load(path, {.verify = false})) {
    insist(file.read(entry.name).shape() == entry.tensor.shape(), "both readers agree");
    if (entry.tensor.rank() > 0)
      file.read(entry.name, entry.tensor.size(0) / 2, entry.tensor.size(0));
  }
  load(path);
}

struct Run {
  explicit Run(const std::string& folder) : checkpoints(folder, {.identity = {{"seed", "1"}}}) {}
  void step() { adam.step(backward(sum(square(model.at("w"))), model)); }
  TrainingState state() { return {model, {&adam}}; }

  const NamedTensors model{{"w", variable(ones({2}))}};
  optim::Adam adam{model};
  CheckpointFolder checkpoints;
};

std::vector<Files> checkpoint_seeds(const std::string& scratch) {
  Run run(scratch);
  for (const Dim step : {1, 2}) {
    run.step();
    run.checkpoints.save(run.state(), {step, {{"epoch", "1"}}, {{"order", arange(0, 2)}}});
  }
  return {read_folder(scratch)};
}

void read_checkpoints(const std::string& folder) {
  Run run(folder);
  // A fresh checksum lets a changed file reach what lies behind that check.
  for (const std::string& path : run.checkpoints.files()) {
    try {
      save(load(path, {.verify = false}), path, {.metadata = load_metadata(path)});
    } catch (const Error&) {
      // It is left for restore to pass over.
    }
  }
  const Restored restored = run.checkpoints.restore(run.state());
  run.step();
  run.checkpoints.save(run.state(), restored.position.value_or(RunPosition()));
}

std::vector<Files> tokenizer_seeds(const std::string& scratch) {
  const Tokenizer trained =
      Tokenizer::train({sample_text}, {.merges = 8, .special_tokens = {"<s>"}});
  trained.save(scratch);
  std::vector<Files> seeds{read_folder(scratch)};
  for (const auto& [name, json] : read_folder(references / "tokenizer_cases", ".json")) {
    seeds.push_back({{"tokenizer.json", json}});
  }
  const std::vector<std::string> drawn = read_lines(references / "tokenizer_cases/pipelines.jsonl");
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

/// An input has no subfolders, so this stands for the slash in a name.
constexpr std::string_view subfolder_mark = "--";

void move_into_subfolders(const fs::path& folder) {
  for (const fs::path& path : sorted_contents(folder)) {
    const std::string name = path.filename();
    const std::size_t mark = name.find(subfolder_mark);
    if (mark == std::string::npos) continue;
    const fs::path subfolder = folder / name.substr(0, mark);
    std::error_code in_the_way;
    fs::create_directory(subfolder, in_the_way);
    fs::rename(path, subfolder / name.substr(mark + subfolder_mark.size()), in_the_way);
  }
}

/// The settings of sentence-transformers' modules, and the weights of its dense layers.
Files files_of_subfolders(const fs::path& folder) {
  Files files;
  for (const fs::path& path : sorted_contents(folder)) {
    if (!fs::is_directory(path)) continue;
    for (const auto& [name, bytes] : read_folder(path)) {
      files[path.filename().string().append(subfolder_mark).append(name)] = bytes;
    }
  }
  return files;
}

/// An input holds a model's JSON files, and names the reference model whose weights go with them.
std::vector<Files> model_seeds(const std::string& /*scratch*/) {
  std::vector<Files> seeds;
  for (const fs::path& model : sorted_contents(references / "pretrained")) {
    if (!fs::exists(model / "config.json")) continue;
    Files files = read_folder(model, ".json");
    files.erase("tokenizer.json");
    files.merge(files_of_subfolders(model));
    files[model.filename()] = "";
    const std::string adapter = model.string() + "_adapter";
    if (fs::exists(adapter)) files.merge(read_folder(adapter));
    seeds.push_back(files);
    for (const fs::path& kind : sorted_contents(references / "pretrained/adapters")) {
      Files adapted = read_folder(kind);
      const std::string base = '"' + model.filename().string() + '"';
      if (adapted.at("adapter_config.json").find(base) == std::string::npos) continue;
      adapted.insert(files.begin(), files.end());
      seeds.push_back(adapted);
    }
  }
  return seeds;
}

void run_encoder(const nn::TextEncoder& model) {
  nn::PackedTokens tokens;
  tokens.add({0});
  tokens.add({0, 0}, {}, 1);
  insist(model(tokens, nn::Pass::inference()).size(1) == model.output_dim(),
         "the output has the width that the model states");
}

void read_model(const std::string& folder) {
  for (const fs::path& name : sorted_contents(folder)) {
    const fs::path weights = references / "pretrained" / name.filename();
    if (fs::is_directory(weights)) write_folder(folder, read_folder(weights, ".safetensors"));
  }
  move_into_subfolders(folder);
  nn::Pretrained pretrained = nn::Pretrained::load(folder);
  std::optional<nn::Lora> lora;
  if (fs::exists(folder + "/adapter_config.json")) lora.emplace(pretrained.load_adapter(folder));
  const NoGrad no_grad;
  if (!pretrained.info().encoder) {
    pretrained.model()(zeros({1, 2}, {DType::i64}), nn::Pass::inference());
    pretrained.generate_options();
    return;
  }
  run_encoder(pretrained.model<nn::TextEncoder>());
  if (lora) return;
  // This reads the folder's list of modules again, as one that is to be replaced.
  pretrained.check_save(folder);
  const nn::Head head{nn::Task::classify, {"no", "yes"}};
  run_encoder(nn::Pretrained::load(folder, {.head = head}).model<nn::TextEncoder>());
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

std::vector<Target> library_targets() {
  return {{"safetensors", safetensors_seeds, read_safetensors},
          {"checkpoints", checkpoint_seeds, read_checkpoints},
          {"tokenizer", tokenizer_seeds, read_tokenizer},
          {"model", model_seeds, read_model},
          {"text", text_seeds, read_text_file}};
}

}  // namespace reel::fuzz
