// What users stored with version 2.0, and the results that it gave.
#include <filesystem>

#include "expect.hpp"

namespace reel::compatibility::v2 {
namespace {

namespace fs = std::filesystem;

nn::StackOptions stack_with_variants() {
  return {
      .dim = 4,
      .depth = 1,
      .heads = 2,
      .positions = nn::Positions::dynamic,
      .ff_dim = 4,
      .glu = true,
      .norm = nn::Norm::scale,
      .attention = {.talking_heads = true,
                    .top_k = 2,
                    .learned_keys = 1,
                    .zero_key = true,
                    .cosine = nn::CosineOptions{.groups = 1, .learned_scale = true},
                    .shared_kv = false,
                    .tensor_product = true,
                    .head_scale = true,
                    .gate_values = true,
                    .gate_output = true,
                    .zero_init_output = false,
                    .unbiased_keys = false},
      .feed_forward = {.glu_multiplier = true, .hidden_norm = true},
      .position_variants = {.also_rotary = true,
                            .xpos_scale_base = 512,
                            .alibi_heads = 0,
                            .dynamic = {.dim = 2, .depth = 1, .log_distance = true, .norm = true}},
      .residual = {.scale = 1,
                   .learned_scale = true,
                   .gated = true,
                   .deepnorm = false,
                   .dual = false,
                   .dual_scale = 1,
                   .layer_scale = 0.5},
      .sublayers = {.par_ratio = 0,
                    .shift_tokens = 1,
                    .context_dropout = 0,
                    .each = {{.layer_dropout = 0, .shift_tokens = 0}, {}}},
      .experts = {.count = 2, .top_k = 2, .normalize = true, .balance_weight = 0.01}};
}

/// Between them, these have every name that version 2 gives to a parameter or a buffer.
struct NewModels {
  explicit NewModels(Dim seed) : root(nn::Scope::root({.seed = seed})) {}

  Tensor operator()(const nn::Pass& pass) const {
    const Tensor x = sin(reshape(cast(arange(0, 16), DType::f32), {1, 4, 4}));
    const Tensor ids = from_values<Dim>({1, 2}, {1, 2});
    nn::PackedTokens tokens;
    tokens.add({1, 2, 3}, {0, 0, 1});
    return concat({flatten(variants(x, pass)), flatten(row(x, pass)), flatten(text(tokens, pass)),
                   flatten(image(unsqueeze(x, 0), pass)), flatten(speech(x, ids, pass)),
                   flatten(pair(ids, ids, pass))},
                  0);
  }

  nn::Scope root;
  nn::StackOptions plain{.dim = 4, .depth = 1, .heads = 2, .ff_dim = 4};
  nn::Head head{nn::Task::classify, {"a", "b"}};
  nn::Decoder variants{root["variants"], stack_with_variants()};
  nn::Sequential row{
      root["row"],
      {4, 4},
      {nn::batch_norm(), nn::group_norm(2), nn::gru(2, {.bidirectional = true}), nn::lstm(2)}};
  nn::TextEncoder text{root["text"],
                       {.vocab = 5,
                        .max_length = 3,
                        .encoder = plain,
                        .head = head,
                        .head_layers = {.dense = {{}}, .norm = true},
                        .token_types = 2,
                        .decoder = {.depth = 1}}};
  nn::ImageEncoder image{
      root["image"],
      {.image_size = 4, .patch_size = 2, .encoder = plain, .head = head, .channels = 1}};
  nn::SpeechTransformer speech{
      root["speech"],
      {.vocab = 5, .max_length = 2, .mels = 4, .frames = 4, .stack = plain, .tie = false}};
  nn::Transformer pair{
      root["pair"],
      {.vocab = 5, .max_length = 2, .stack = plain, .tokens = {.norm = true, .tie = false}}};
};

/// A run of one's own, with AdamW's two small states, an average, a variable and a best score.
Tensor train_own_run(const std::string& folder, Dim stop_at) {
  const Tensor start = reshape(cast(remainder(arange(0, 4096), 7), DType::f32), {64, 64});
  const NamedTensors weights{{"a", variable(clone(start))}, {"b", variable(clone(start))}};
  optim::AdamW of_a(weights.matching("a"),
                    {.learning_rate = 0.1, .state = optim::AdamState::bits16});
  optim::AdamW of_b(weights.matching("b"),
                    {.learning_rate = 0.1, .state = optim::AdamState::bits8});
  const NamedTensors small{{"corner", slice(flatten(detach(weights.at("a"))), 0, 0, 7)}};
  train::ExponentialAverage average(small, 0.5);
  NamedTensors state = weights;
  state.add_all(average.state());
  Dim taken = 0;
  double total = 0;
  train::Run run(folder, {state, {&of_a, &of_b}},
                 {.steps = 4,
                  .identity = {{"data", train::fingerprint(start)}},
                  .variables = {{"total", &total}},
                  .checkpoint_every = 2,
                  .keep = 1,
                  .best = {.metric = "score"}});
  for (; run.next() && run.step() < stop_at; ++taken) {
    const Tensor loss = mean(square(weights.at("a") - 2) + square(weights.at("b") - 4));
    const Gradients gradients = backward(loss, weights);
    of_a.step(gradients);
    of_b.step(gradients);
    average.update();
    total += loss.item<double>();
    run.log("loss", loss.item<double>());
    run.keep_best(loss.item<double>(), small);
  }
  const auto logged = static_cast<double>(run.metrics().series("loss").size());
  return concat({cast(average.weights().at("corner"), DType::f64),
                 from_values<double>({total, logged, static_cast<double>(taken)})},
                0);
}

struct Tuning {
  const char* name;
  const char* base;
  train::FinetuneOptions options;
  bool is_lora = true;
};

/// Each kind of fine-tuning.
std::vector<Tuning> tunings(const std::string& files) {
  const std::string data = files + "/data/";
  std::vector<Tuning> all{
      {"chat", "bases/llama", {.data = data + "chats.jsonl", .batches_per_step = 2}},
      {"gguf", "exports/llama.gguf", {.data = data + "pairs.csv", .context = 16}},
      {"pairs", "bases/t5", {.data = data + "pairs.csv", .validation = data + "pairs.csv"}},
      {"classify",
       "bases/bert",
       {.task = nn::Task::classify,
        .data = data + "labels.csv",
        .columns = {.text = "text"},
        .problem = nn::Problem::single_label,
        .hold_out = 0.25}},
      {"tag", "bases/bert", {.task = nn::Task::tag, .data = data + "tags.conll"}},
      {"embed", "bases/bert", {.task = nn::Task::embed, .data = data + "labels.csv"}},
      {"mask", "bases/bert", {.task = nn::Task::mask, .data = data + "labels.csv"}},
      {"images", "bases/vit", {.data = data + "images", .media = made_up_media()}},
      {"speech", "bases/whisper", {.data = data + "speech.csv", .media = made_up_media()}},
      {"whole_text", "bases/llama", {.data = data + "lines.txt", .context = 4}, false},
      {"whole_classify",
       "bases/bert",
       {.task = nn::Task::classify, .data = data + "labels.csv"},
       false}};
  for (Tuning& tuning : all) {
    train::FinetuneOptions& o = tuning.options;
    o.model.seed = 1;
    if (tuning.is_lora) o.lora = nn::LoraOptions{.rank = 1, .targets = {"*.value"}};
    o.epochs = 0;
    o.steps = 4;
    o.batch = 3;
    o.learning_rate = 0.01;
    o.precision = Precision::full;
    o.checkpoint_every = 2;
    o.stop_on_signals = false;
    o.progress = o.warnings = nullptr;
  }
  return all;
}

Tensor resumed_loss(const std::string& files, Tuning tuning) {
  const std::string out = std::string("resumed_") + tuning.name;
  fs::copy(files + "/runs/" + tuning.name, out, fs::copy_options::recursive);
  tuning.options.resume = false;
  expect_error([&] { train::finetune(files + "/" + tuning.base, out, tuning.options); });
  tuning.options.resume = true;
  const train::FinetuneResult result =
      train::finetune(files + "/" + tuning.base, out, tuning.options);
  expect(result.steps == 4 && result.parameters > 0 && result.seconds >= 0);
  expect(result.validation.empty() ==
         (tuning.options.validation.empty() && tuning.options.hold_out == 0));
  return from_values<double>({result.last_loss});
}

NamedTensors one_of_each_new_dtype() {
  const Tensor values = cast(remainder(arange(0, 256) * 5, 13), DType::f32);
  NamedTensors tensors;
  for (const DType dtype : {DType::f16, DType::f8_e4m3, DType::f8_e5m2, DType::i8, DType::i16,
                            DType::i32, DType::u8, DType::u16, DType::u32, DType::u64}) {
    tensors.add({to_string(dtype), cast(slice(values, 0, 0, 4), dtype)});
  }
  for (const DType dtype : {DType::q8_0, DType::q4_0, DType::q4_1, DType::q5_0, DType::q5_1,
                            DType::q4_k, DType::q5_k, DType::q6_k}) {
    tensors.add({to_string(dtype), cast(reshape(values, {1, 256}), dtype)});
  }
  return tensors;
}

NamedTensors results_of(const std::string& files) {
  const ExactProducts exact;
  const nn::Pass pass = nn::Pass::inference();
  const NewModels models(2);
  assign(models.root.state(), load(files + "/weights.safetensors"));
  fs::copy(files + "/runs/own", "own_run", fs::copy_options::recursive);
  NamedTensors results{{"weights", models(pass)},
                       {"fresh", NewModels(3)(nn::Pass::training(Key(4)))},
                       {"own run", train_own_run("own_run", 4)},
                       {"order", from_values(train::Batches(Key(1), 50, 9).at(7))},
                       {"held out", from_values(train::hold_out(Key(1), 50, 0.1).validation)},
                       {"tokens", cast(map_tokens(files + "/tokens.bin", DType::u32), DType::i64)}};
  for (const NamedTensor& entry : load(files + "/dtypes.safetensors", {.widen_f16 = false})) {
    expect(to_string(entry.tensor.dtype()) == entry.name);
    results.add({entry.name, cast(entry.tensor, DType::f32)});
  }
  for (const char* name : {"bases/llama", "exports/llama.gguf", "exports/llama_q4_0"}) {
    const auto stored = nn::Pretrained::load(files + "/" + name);
    const Tokenizer tokenizer = stored.load_tokenizer();
    const auto ids = nn::chat_template_of(stored.info(), tokenizer).encode({{"user", "é<end>"}});
    results.add(
        {name, slice(select(stored.model()(from_values(ids, {1, -1}), pass), 1, -1), 1, 0, 16)});
  }
  for (const char* name : {"exports/word_piece", "exports/unigram"}) {
    const EncodedText pair = Tokenizer::load(files + "/" + name).tokenize({"The cats", "a  dög"});
    results.add({name, stack({from_values(pair.ids), from_values(pair.types)}, 0)});
  }
  const nn::TextModel judge(
      nn::Pretrained::load(files + "/bases/bert", {.adapter = files + "/exports/classify"}));
  const nn::TextModel embedder(nn::Pretrained::load(files + "/exports/embed"));
  expect(judge.head().labels == std::vector<std::string>{"bad", "good"});
  results.add({"classes", from_values(nn::classify(judge, {"the cat"})[0].scores)});
  results.add({"embeddings", nn::embed(embedder, {"the cat"})});
  for (const Tuning& tuning : tunings(files)) {
    results.add({std::string("resumed ") + tuning.name, resumed_loss(files, tuning)});
  }
  return results;
}

void write_llama(const std::string& files) {
  nn::LanguageModel model(nn::Scope::root({.seed = 1}),
                          {.vocab = 257,
                           .decoder = {.dim = 32,
                                       .depth = 1,
                                       .heads = 2,
                                       .positions = nn::Positions::rotary,
                                       .ff_dim = 32,
                                       .activation = Activation::silu,
                                       .glu = true,
                                       .ff_bias = false,
                                       .norm = nn::Norm::rms}});
  model.initialize("*.value.weight", nn::init::normal(0.5));
  const std::string base = files + "/bases/llama";
  nn::Pretrained::of(model, {.context_length = 64, .end_tokens = {256}})
      .save(base,
            {DType::bf16, Tokenizer::train({"x"}, {.merges = 0, .special_tokens = {"<end>"}})});
  write_file(base + "/chat_template.jinja",
             "{% for m in messages %}{{ m.role[0] }}:{{ m.content }}<end>{% endfor %}{% if "
             "add_generation_prompt %}a:{% endif %}");
  fs::create_directories(files + "/exports");
  nn::Pretrained::load(base).save_gguf(files + "/exports/llama.gguf", {DType::q4_0});
  nn::Pretrained::load(base).save(files + "/exports/llama_q4_0", {DType::q4_0});
}

void write_tokenizers(const std::string& files) {
  Tokenizer::load(files + "/bases/bert").save_pretrained(files + "/exports/word_piece");
  write_file("unigram.json", R"({"normalizer": {"type": "Lowercase"},
    "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always"},
    "model": {"type": "Unigram", "unk_id": 0, "vocab": [["<unk>", 0], ["▁", -2], ["▁the", -1],
      ["▁c", -1], ["at", -1], ["▁cat", -3], ["s", -2], ["a", -2], ["d", -2], ["g", -2]]}})");
  Tokenizer::load("unigram.json").save_pretrained(files + "/exports/unigram");
}

void write_runs(const std::string& files) {
  const ExactProducts exact;
  train_own_run(files + "/runs/own", 2);
  for (const Tuning& tuning : tunings(files)) {
    train::finetune(files + "/" + tuning.base, tuning.name, tuning.options);
    const fs::path kept = fs::path(files) / "runs" / tuning.name / "checkpoints";
    fs::create_directories(kept);
    fs::copy(fs::path(tuning.name) / "checkpoints/step-000000002.safetensors", kept);
  }
  nn::Pretrained::load("embed").save(files + "/exports/embed");
  // The adapter names its base by a path, which is made relative here.
  fs::create_directories(files + "/exports/classify");
  fs::copy("classify/adapter_model.safetensors", files + "/exports/classify");
  std::string config = read_text_within("classify/adapter_config.json", 10000);
  config.replace(config.find(files), files.size(), "../..");
  write_file(files + "/exports/classify/adapter_config.json", config);
}

}  // namespace

train::MediaOptions made_up_media() {
  const auto values_of = [](const std::string& path, const Shape& shape) {
    const Tensor whole = remainder(arange(0, shape.numel()) * Dim{read_text(path).at(0)}, 11);
    return reshape(cast(whole, DType::f32) / 8, shape);
  };
  const auto open = [=](const std::string& path) {
    const auto read = [left = Dim{20}](Dim wanted) mutable {
      const Dim count = std::min(left, wanted);
      left -= count;
      return zeros({count});
    };
    return SoundSource{.rate = 20, .window = 20, .read = read, .features = [=](const Tensor&) {
                         return values_of(path, {6, 20});
                       }};
  };
  return {.read_image =
              [=](const std::string& path) {
                return values_of(path, {3, 8, 8});
              },
          .open_sound = open,
          .language = "en",
          .translate = {}};
}

void open_stored_files(const std::string& files) {
  const NamedTensors results = results_of(files);
  const NamedTensors wanted = load(files + "/results.safetensors");
  expect(wanted.size() == results.size());
  for (const NamedTensor& want : wanted) {
    if (is_near(results.at(want.name), want.tensor, 5e-4)) continue;
    std::cerr << "the result '" << want.name << "' has changed\n";
    ++failures;
  }
}

// `files` starts with "data", and with the tiny BERT, T5, ViT and Whisper in "bases".
void write_stored_files(const std::string& files) {
  save(one_of_each_new_dtype(), files + "/dtypes.safetensors");
  const NewModels models(1);
  models(nn::Pass::training(Key(1)));
  save(models.root.state(), files + "/weights.safetensors");
  train::TokenWriter tokens(files + "/tokens.bin", DType::u32);
  tokens.add({1, 70000});
  tokens.finish();
  write_llama(files);
  write_runs(files);
  write_tokenizers(files);
  save(results_of(files), files + "/results.safetensors");
}

}  // namespace reel::compatibility::v2
