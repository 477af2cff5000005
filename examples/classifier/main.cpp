// Trains an Encoder to label texts of different lengths, and scores it on texts it has not seen.
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "common/checkpoints.hpp"
#include "common/loss_files.hpp"
#include "dataset.hpp"

namespace example {
namespace {

constexpr Dim batch = 32;

struct Flags {
  RunFlags run{.steps = 400};
  CheckpointFlags checkpoints{};
  std::string data{};
  Dim max_words = 128;
  std::string out = "runs/classifier";
};

/// head(the mean of the encoded words), from padded ids [batch, n] to logits [batch, labels].
struct Classifier : nn::Module {
  static constexpr Dim dim = 64;
  nn::Embedding words;
  nn::Encoder encoder;
  nn::Linear head;

  Classifier(const nn::Scope& scope, Dim vocab, Dim labels)
      : Module(scope),
        words(scope["words"], vocab, dim, {.padding_index = padding_id}),
        encoder(scope["encoder"], {.dim = dim,
                                   .depth = 2,
                                   .heads = 4,
                                   .positions = nn::Positions::rotary,
                                   .branch_dropout = 0.1}),
        head(scope["head"], dim, labels) {
    // A rare word gets few updates, and should not be left as loud noise.
    words.initialize("weight", nn::init::normal(0.1));
  }

  Tensor operator()(const Tensor& ids, const nn::Pass& pass) const {
    const Tensor real = ids != padding_id;
    const Tensor encoded = encoder(words(ids), pass, {.mask = real});
    const Tensor weights = unsqueeze(cast(real, encoded.dtype()), -1);
    return head(sum(encoded * weights, 1) / sum(weights, 1));
  }
};

std::string fingerprint_of(const Dataset& all) {
  std::vector<std::string> fields;
  for (const Split* part : {&all.training, &all.held_out}) {
    for (const LabelledText& row : part->examples)
      fields.insert(fields.end(), {row.label, row.text});
  }
  return fingerprint(fields);
}

History train(const Classifier& model, const Dataset& all, const Flags& flags) {
  const Split& data = all.training;
  const Dim steps = flags.run.steps;
  const Key seed(flags.run.seed);
  optim::AdamW optimizer(model.parameters(), {.learning_rate = 3e-3});
  const optim::DecayOptions schedule{.steps = steps, .warmup = steps / 10};

  reel::Metadata identity = run_identity(
      flags.run, {{"the texts", fingerprint(data.ids)}, {"the labels", fingerprint(data.labels)}});
  add_all_data(identity, flags.out, fingerprint_of(all));
  Checkpoints checkpoints(flags.checkpoints, {flags.out, identity, {model.state(), {&optimizer}}});
  Progress progress(steps, batch, "texts", checkpoints.history());
  for (Dim step = checkpoints.step(); step < steps; ++step) {
    const Key key = seed.fold(step);
    const Tensor rows = randint(key.fold("batch"), batch, 0, data.size());
    const Tensor logits = model(data.ids_at(rows), nn::Pass::training(key));
    const Tensor loss = cross_entropy(logits, index_select(data.labels, 0, rows));

    reel::Gradients gradients = backward(loss, model.parameters());
    clip_norm(gradients, 1.0);
    optimizer.step(gradients, cosine_schedule(step, schedule));
    progress.add(loss.item<double>());
    checkpoints.after_step(progress.history());
  }
  checkpoints.finish(progress.history());
  return progress.history();
}

Tensor predict(const Classifier& model, const Split& data) {
  const reel::NoGrad no_grad;
  std::vector<Tensor> parts;
  for (Dim start = 0; start < data.size(); start += batch) {
    const Tensor rows = reel::arange(start, std::min(start + batch, data.size()));
    parts.push_back(argmax(model(data.ids_at(rows), nn::Pass::inference())));
  }
  return concat(parts, 0);
}

double accuracy(const Tensor& predicted, const Split& data) {
  return mean(cast(predicted == data.labels, reel::DType::f64)).item<double>();
}

Tensor commonest_label(const Split& data, Dim labels) {
  std::vector<Dim> counts(static_cast<std::size_t>(labels));
  for (const Dim label : data.labels.to_vector<Dim>()) ++counts[label];
  return argmax(reel::from_values(counts));
}

void show_some(const Tensor& predicted, const Dataset& data) {
  const std::vector<Dim> guesses = slice(predicted, 0, 0, 5).to_vector<Dim>();
  for (std::size_t i = 0; i < guesses.size(); ++i) {
    const auto& [label, text, line] = data.held_out.examples[i];
    const std::string& guess = data.label_names[guesses[i]];
    fmt::print("  {}{}: {:.100}\n", guess, guess == label ? "" : ", but really " + label, text);
  }
}

void run(const Flags& flags) {
  const Key seed(flags.run.seed);
  const Dataset data = make_dataset(
      flags.data.empty() ? generate_sentences(seed.fold("task"), 5000) : read_labelled(flags.data),
      flags.max_words, seed.fold("split"));
  prepare_output(flags.out, {weights_file, loss_table_file, loss_curve_file});
  const Dim labels = std::ssize(data.label_names);
  fmt::print("Texts: {}, {} to train on and {} held out, with {} labels\n",
             flags.data.empty() ? "generated (who does it, cat or dog?)" : flags.data,
             data.training.size(), data.held_out.size(), labels);
  if (data.cut_texts > 0) {
    fmt::print("Cutting {} of the texts to {} words, which drops {} words\n", data.cut_texts,
               flags.max_words, data.dropped_words);
  }

  const Classifier model(nn::Scope::root({.seed = flags.run.seed}), std::ssize(data.words), labels);
  const History history = train(model, data, flags);
  reel::save(model.state(), flags.out + "/" + weights_file,
             {.metadata = {{"words", fmt::format("{}", fmt::join(data.words, "\n"))},
                           {"labels", fmt::format("{}", fmt::join(data.label_names, "\n"))}}});
  write_losses(flags.out, history.losses, {"guessing", std::log(static_cast<double>(labels))});

  const Tensor predicted = predict(model, data.held_out);
  const Tensor commonest = commonest_label(data.training, labels);
  const double score = accuracy(predicted, data.held_out);
  const double baseline = accuracy(commonest, data.held_out);
  show_some(predicted, data);
  fmt::print("Held-out accuracy: {:.1f}% (the commonest label alone gets {:.1f}%)\n", 100 * score,
             100 * baseline);
  if (flags.run.json) {
    print_json({{"accuracy", score},
                {"baseline_accuracy", baseline},
                {"parameters", model.parameters().numel()},
                {"train_seconds", history.seconds}});
  }
}

}  // namespace
}  // namespace example

int main(int argc, char** argv) {
  example::Flags flags;
  const std::vector<example::Flag> own{
      {"--data", &flags.data, "A file of label<TAB>text lines; by default, a generated task"},
      {"--max-words", &flags.max_words, "Longer texts are cut to this many words", 1},
      {"--out", &flags.out, "The folder for the model and its losses"}};
  return example::run_program(
      argc, argv,
      {"classifier", "Trains a Transformer encoder to label texts",
       with_run_flags(flags.run, with_checkpoint_flags(flags.checkpoints, own)),
       [&] { example::run(flags); }});
}
