#include <filesystem>
#include <set>

#include "reel/reel.hpp"
#include "targets.hpp"

namespace reel::fuzz {
namespace {

namespace fs = std::filesystem;

const fs::path references = fs::path(REEL_SOURCE_DIR) / "tests/reference";

std::set<fs::path> sorted_contents(const fs::path& folder) {
  return {fs::directory_iterator(folder), {}};
}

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

/// Images and sound are as large as the config says, so those models are only built.
void run_other(const nn::Pretrained& pretrained) {
  const nn::ModelKind kind = pretrained.info().kind;
  const Tensor ids = zeros({1, 2}, {DType::i64});
  const nn::Pass pass = nn::Pass::inference();
  if (kind == nn::ModelKind::language_model) pretrained.model()(ids, pass);
  if (kind == nn::ModelKind::transformer) pretrained.model<nn::Transformer>()(ids, ids, pass);
  if (kind != nn::ModelKind::image_encoder) pretrained.generate_options();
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
  if (pretrained.info().kind != nn::ModelKind::text_encoder) return run_other(pretrained);
  run_encoder(pretrained.model<nn::TextEncoder>());
  if (lora) return;
  // This reads the folder's list of modules again, as one that is to be replaced.
  pretrained.check_save(folder);
  const nn::Head head{nn::Task::classify, {"no", "yes"}};
  run_encoder(nn::Pretrained::load(folder, {.head = head}).model<nn::TextEncoder>());
}

std::vector<Files> gguf_seeds(const std::string& scratch) {
  const Tokenizer tokenizer = Tokenizer::train({"a b ab"}, {.special_tokens = {"<s>"}});
  tokenizer.save(scratch);
  std::vector<Files> seeds;
  for (const DType dtype : {DType::q4_0, DType::q5_1}) {
    const bool is_gpt2 = dtype == DType::q5_1;
    nn::LanguageModelOptions options{.vocab = tokenizer.size(), .max_length = is_gpt2 ? 4 : 0};
    options.decoder = {.dim = 32, .depth = 1, .heads = 2, .ff_dim = 32};
    options.decoder.activation = is_gpt2 ? Activation::gelu_tanh : Activation::silu;
    if (!is_gpt2) {
      options.decoder.positions = nn::Positions::rotary;
      options.decoder.glu = true;
      options.decoder.norm = nn::Norm::rms;
      options.decoder.rotary_scaling = {.factor = 2, .original_length = 16};
    }
    nn::Pretrained::of(nn::LanguageModel(nn::Scope::root(), options), {.end_tokens = {0}})
        .save_gguf(scratch + "/x.gguf", {dtype, Tokenizer::load(scratch + "/tokenizer.json")});
    Files files = read_folder(scratch);
    std::erase_if(files, [](const auto& file) { return file.first != "x.gguf"; });
    seeds.push_back(files);
  }
  return seeds;
}

void read_gguf(const std::string& folder) {
  const std::string path = folder + "/x.gguf";
  load_metadata(path);
  for (const NamedTensor& entry : load(path)) cast(entry.tensor, DType::f32);
  const nn::Pretrained pretrained = nn::Pretrained::load(path);
  const NoGrad no_grad;
  pretrained.model()(zeros({1, 2}, {DType::i64}), nn::Pass::inference());
  const Tokenizer tokenizer = Tokenizer::load(path);
  tokenizer.decode(tokenizer.encode("a <s>ab é", {.match_special = true}));
}

}  // namespace

std::vector<Target> library_targets() {
  return {{"safetensors", safetensors_seeds, read_safetensors},
          {"checkpoints", checkpoint_seeds, read_checkpoints},
          {"model", model_seeds, read_model},
          {"gguf", gguf_seeds, read_gguf}};
}

}  // namespace reel::fuzz
