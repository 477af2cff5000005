// What users stored with version 1.0, and the results that it gave.
#include "expect.hpp"

namespace reel::compatibility {
namespace {

constexpr const char* sentence = "the reel turns, naïvely<s> 🎞";

/// Between them, these have every name that a module gives to a parameter.
struct Models {
  explicit Models(Dim seed) : root(nn::Scope::root({.seed = seed})) {}

  Tensor operator()(const nn::Pass& pass) const {
    const Tensor ids = from_values<Dim>({1, 4, 2, 0, 3, 3}, {2, 3});
    const Tensor logits = language(ids, pass) + translation(ids, ids, pass);
    return concat({flatten(logits), flatten(row(logits, pass))}, 0);
  }

  nn::Scope root;
  nn::LanguageModel language{root["language"],
                             {.vocab = 5,
                              .max_length = 3,
                              .decoder = {.dim = 4,
                                          .depth = 1,
                                          .heads = 2,
                                          .attention_bias = true,
                                          .qk_norm = true,
                                          .positions = nn::Positions::relative,
                                          .ff_dim = 4,
                                          .glu = true,
                                          .norm_position = nn::NormPosition::sandwich,
                                          .branch_dropout = 0.2},
                              .tie = false}};
  nn::Transformer translation{
      root["translation"],
      {.vocab = 5, .max_length = 3, .stack = {.dim = 4, .depth = 1, .heads = 2, .ff_dim = 4}}};
  nn::Sequential row{root["row"],
                     {3, 5},
                     {nn::conv(2, {2}), nn::conv_transpose(2, {2}), nn::rms_norm(), nn::dense(2)}};
};

struct Run {
  explicit Run(Dim seed) : models(seed) {}

  void train(Dim step) {
    const Tensor loss = mean(square(models(nn::Pass::training(Key(7).fold(step)))));
    const Gradients gradients = backward(loss, all);
    for (optim::Optimizer* optimizer : state().optimizers) optimizer->step(gradients);
  }

  TrainingState state() {
    return {models.root.state(), {&sgd, &adam, &adam_w, &rms, &adagrad, &muon}};
  }

  Models models;
  NamedTensors all = models.root.parameters();
  optim::SGD sgd{all.matching("language.*"), {.learning_rate = 0.01, .momentum = 0.9}};
  optim::Adam adam{all.matching("translation.tokens.*"), {.learning_rate = 0.01}};
  optim::AdamW adam_w{all.matching("row.0.*"), {.learning_rate = 0.01}};
  optim::RMSprop rms{all.matching("row.1.*"), {.momentum = 0.9}};
  optim::Adagrad adagrad{all.matching("row.2.*")};
  optim::Muon muon{all.matching("row.3.weight"), {.learning_rate = 0.01}};
};

const CheckpointFolderOptions same_run{.identity = {{"seed", "1"}}};

NamedTensors one_of_each_dtype() {
  const Tensor values = from_values<double>({-1.5, 0, 3}, {3, 1});
  NamedTensors tensors{{"scalar", ones({})}, {"empty", zeros({0, 2})}};
  for (const DType dtype : {DType::f32, DType::f64, DType::bf16, DType::i64, DType::boolean}) {
    tensors.add({to_string(dtype), cast(values, dtype)});
  }
  return tensors;
}

NamedTensors results_of(const std::string& files) {
  const nn::Pass pass = nn::Pass::inference();
  const Models models(2);
  assign(models.root.state(), load(files + "/weights.safetensors"));

  Run run(2);
  const RunPosition position =
      CheckpointFolder(files + "/checkpoints", same_run).restore(run.state()).position.value();
  expect(position.step == 2 && position.values == Metadata{{"best", "0.5"}});
  expect(position.tensors.at("order"), {0, 1, 2});
  run.train(position.step);

  const Tokenizer tokenizer = Tokenizer::load(files + "/tokenizer.json");
  const std::vector<Dim> ids = tokenizer.encode(sentence, {.match_special = true});
  expect(tokenizer.decode(ids) == sentence);

  nn::Pretrained tuned = nn::Pretrained::load(files + "/pretrained");
  const nn::Lora lora = tuned.load_adapter(files + "/adapter");
  return {{"weights", models(pass)},
          {"resumed", run.models(pass)},
          {"tokens", from_values(ids)},
          {"tuned", tuned.model()(from_values<Dim>({1, 2, 3}, {1, 3}), pass)},
          {"fresh", Models(3)(nn::Pass::training(Key(4).fold("five")))}};
}

}  // namespace

void open_stored_files(const std::string& files) {
  const NamedTensors results = results_of(files);
  const NamedTensors wanted = load(files + "/results.safetensors");
  expect(wanted.size() == results.size());
  for (const NamedTensor& want : wanted) {
    if (is_near(results.at(want.name), want.tensor)) continue;
    std::cerr << "the result '" << want.name << "' has changed\n";
    ++failures;
  }
  const NamedTensors stored = load(files + "/dtypes.safetensors");
  for (const NamedTensor& want : one_of_each_dtype()) {
    const Tensor got = stored.at(want.name);
    expect(got.dtype() == want.tensor.dtype() && is_near(got, want.tensor, 0));
  }
  expect(load_metadata(files + "/dtypes.safetensors") == Metadata{{"note", "é"}});
}

// `files` starts with a Hugging Face model in "pretrained", which is exported over itself.
void write_stored_files(const std::string& files) {
  save(one_of_each_dtype(), files + "/dtypes.safetensors", {.metadata = {{"note", "é"}}});
  Run run(1);
  run.train(0);
  run.train(1);
  save(run.models.root.state(), files + "/weights.safetensors");
  CheckpointFolder(files + "/checkpoints", same_run)
      .save(run.state(), {2, {{"best", "0.5"}}, {{"order", arange(0, 3)}}});
  Tokenizer::train({sentence, sentence}, {.merges = 12, .special_tokens = {"<s>"}})
      .save(files + "/tokenizer.json");

  nn::Pretrained tuned = nn::Pretrained::load(files + "/pretrained");
  tuned.save(files + "/pretrained");
  const nn::Lora lora(tuned.model(), {.rank = 1, .targets = {"decoder.*"}});
  for (const nn::LoraLayer& layer : lora.layers()) assign(layer.b, 0.01);
  tuned.save_adapter(lora, files + "/adapter");
  save(results_of(files), files + "/results.safetensors");
}

}  // namespace reel::compatibility
