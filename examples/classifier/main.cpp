// Trains an Encoder to label texts of different lengths, and scores it on texts it has not seen.
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "common/run_flags.hpp"
#include "dataset.hpp"

namespace example {
namespace {

constexpr Dim batch = 32;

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

void describe(const Dataset& data, const std::string& name, Dim max_words) {
  fmt::print("Texts: {}, {} to train on and {} held out, with {} labels\n",
             name.empty() ? "generated (who does it, cat or dog?)" : name, data.training.size(),
             data.held_out.size(), data.label_names.size());
  if (data.cut_texts == 0) return;
  fmt::print("Cutting {} of the texts to {} words, which drops {} words\n", data.cut_texts,
             max_words, data.dropped_words);
}

void report(const Classifier& model, const Dataset& data, train::Run& run, bool as_json) {
  const Dim labels = std::ssize(data.label_names);
  run.set_level({"guessing", std::log(static_cast<double>(labels))});
  const Tensor predicted = predict(model, data.held_out);
  const Tensor commonest = commonest_label(data.training, labels);
  const double score = accuracy(predicted, data.held_out);
  const double baseline = accuracy(commonest, data.held_out);
  show_some(predicted, data);
  fmt::print("Held-out accuracy: {:.1f}% (the commonest label alone gets {:.1f}%)\n", 100 * score,
             100 * baseline);
  if (as_json) {
    print_json({{"accuracy", score},
                {"baseline_accuracy", baseline},
                {"parameters", model.parameters().numel()},
                {"train_seconds", run.seconds()}});
  }
}

std::string fingerprint_of(const Dataset& all) {
  std::vector<std::string> fields;
  for (const Split* part : {&all.training, &all.held_out}) {
    for (const LabelledText& row : part->examples)
      fields.insert(fields.end(), {row.label, row.text});
  }
  return train::fingerprint(fields);
}

void fit(const RunFlags& flags, const std::string& file, Dim max_words) {
  const Key seed(flags.seed);
  const Dataset data =
      make_dataset(file.empty() ? generate_sentences(seed.fold("task"), 5000) : read_labelled(file),
                   max_words, seed.fold("split"));
  const Split& training = data.training;
  const Classifier model(nn::Scope::root({.seed = flags.seed}), std::ssize(data.words),
                         std::ssize(data.label_names));
  optim::AdamW optimizer(model.parameters(), {.learning_rate = 3e-3, .state = flags.adam_state});
  const optim::DecayOptions schedule{.steps = flags.steps, .warmup = flags.steps / 10};

  const train::RunOptions options{
      .identity = run_identity(flags, {{"the texts", train::fingerprint(training.ids)},
                                       {"the labels", train::fingerprint(training.labels)},
                                       {all_data_key, fingerprint_of(data)}}),
      .outputs = {weights_file},
      .progress = {.per_step = batch, .unit = "texts"}};
  train::Run run(flags.out, {model.state(), {&optimizer}}, with_flags(flags, options));
  describe(data, file, max_words);
  while (run.next()) {
    const Key key = seed.fold(run.step());
    const Tensor rows = randint(key.fold("batch"), batch, 0, training.size());
    const Tensor logits = model(training.ids_at(rows), nn::Pass::training(key));
    const Tensor loss = cross_entropy(logits, index_select(training.labels, 0, rows));

    reel::Gradients gradients = backward(loss, model.parameters());
    clip_norm(gradients, 1.0);
    optimizer.step(gradients, cosine_schedule(run.step(), schedule));
    run.log("loss", loss.item<double>());
  }
  reel::save(model.state(), run.path(weights_file),
             {.metadata = {{"words", fmt::format("{}", fmt::join(data.words, "\n"))},
                           {"labels", fmt::format("{}", fmt::join(data.label_names, "\n"))}}});
  report(model, data, run, flags.json);
}

}  // namespace
}  // namespace example

int main(int argc, char** argv) {
  CLI::App app("Trains a Transformer encoder to label texts", "classifier");
  std::string data;
  reel::Dim max_words = 128;
  app.add_option(
         "--data", data,
         "Lines of label<TAB>text, or a table with those columns; by default, a generated task")
      ->check(program::not_empty());
  app.add_option("--max-words", max_words, "Longer texts are cut to this many words")
      ->transform(program::whole_number(1))
      ->capture_default_str();
  example::RunFlags flags{.out = "runs/classifier", .steps = 400};
  add_run_flags(app, flags);
  add_adam_state_flag(app, flags);
  program::set_action(app, [&] { example::fit(flags, data, max_words); });
  return program::run(app, argc, argv);
}
