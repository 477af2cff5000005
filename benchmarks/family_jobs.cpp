// The twin of family_peers.py, which describes the workloads.
#include <iostream>
#include <map>

#include "harness.hpp"
#include "reel/reel.hpp"

using namespace reel;

namespace {

/// Does the work once, and returns the number that the twin must match.
using Job = std::function<double()>;

/// Values that the twin can make too.
Tensor waves(const Shape& shape) {
  return reshape(cast(sin(cast(arange(0, shape.numel()), DType::f64)), DType::f32), shape);
}

Tensor spread_ids(Dim rows, Dim length) {
  std::vector<Dim> ids(rows * length);
  for (Dim i = 0; i < std::ssize(ids); ++i) ids[i] = 2 + i * 7919 % 30000;
  return from_values(ids, {rows, length});
}

Job translation(const nn::Pretrained& t5, const std::string& lines) {
  const Tokenizer tokenizer = Tokenizer::load(t5.info().folder);
  Sequences sources;
  for (const std::string& line : read_lines(lines)) {
    sources.push_back(tokenizer.encode("translate English to German: " + line));
  }
  return [&t5, sources] {
    const nn::BeamOptions options{.start_token = t5.start_token(),
                                  .end_tokens = t5.end_tokens(),
                                  .min_tokens = 20,
                                  .max_tokens = {20}};
    double total = 0;
    for (const nn::Hypotheses& found : beam_search(t5.model<nn::Transformer>(), sources, options)) {
      total += found.at(0).log_probability / 20;
    }
    return total / static_cast<double>(sources.size());
  };
}

Job transcription(const nn::Pretrained& whisper, const std::string& /*lines*/) {
  return [&whisper, features = waves({1, 80, 3000})] {
    const NoGrad no_grad;
    const auto& model = whisper.model<nn::SpeechTransformer>();
    nn::Request request{.prompt = {50258, 50259, 50359, 50363},
                        .options = {.max_tokens = 64,
                                    .sampling = {.temperature = 0},
                                    .processors = {nn::processors::banned({{50257}})}},
                        .context = squeeze(model.encode(features, nn::Pass::inference()), 0)};
    nn::Engine engine(model);
    engine.add(std::move(request));
    double tokens = 0;
    while (!engine.is_idle()) {
      for (const nn::Event& event : engine.step())
        tokens += static_cast<double>(event.tokens.size());
    }
    return tokens;
  };
}

Job classification(const nn::Pretrained& vit, const std::string& /*lines*/) {
  return [&vit, images = waves({8, 3, 224, 224})] {
    const NoGrad no_grad;
    const Tensor logits = vit.model<nn::ImageEncoder>()(images, nn::Pass::inference());
    return cross_entropy(logits, arange(0, 8)).item<double>();
  };
}

/// Returns the first step's loss, whose weights are still the twin's.
Job training(const nn::Pretrained& model, const std::function<Tensor(const nn::Pass&)>& loss_of) {
  const NamedTensors parameters = model.model<nn::Module>().parameters();
  const auto optimizer =
      std::make_shared<optim::AdamW>(parameters, optim::AdamWOptions{.learning_rate = 2e-5});
  const double first = loss_of(nn::Pass::inference()).item<double>();
  return [=, step = 0]() mutable {
    Gradients gradients = backward(loss_of(nn::Pass::training(Key(step++))), parameters);
    clip_norm(gradients, 1.0);
    optimizer->step(gradients);
    return first;
  };
}

Job t5_step(const nn::Pretrained& t5, const std::string& /*lines*/) {
  return training(t5,
                  [&t5, source = spread_ids(16, 64), ids = spread_ids(16, 33)](const auto& pass) {
                    return t5.model<nn::Transformer>().loss(source, slice(ids, 1, 0, 32),
                                                            slice(ids, 1, 1, 33), pass);
                  });
}

Job vit_step(const nn::Pretrained& vit, const std::string& /*lines*/) {
  return training(vit, [&vit, images = waves({8, 3, 224, 224})](const auto& pass) {
    return cross_entropy(vit.model<nn::ImageEncoder>()(images, pass), arange(0, 8));
  });
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string usage = "family_jobs MODEL LINES WORKLOAD [FLAGS] times T5, Whisper and ViT";
  if (argc < 3) throw Error("usage: " + usage);
  const std::map<std::string, Job (*)(const nn::Pretrained&, const std::string&)> jobs{
      {"t5", translation},
      {"whisper", transcription},
      {"vit", classification},
      {"t5_step", t5_step},
      {"vit_step", vit_step}};
  // The flags' parser takes LINES for the program's name.
  const bench::Flags flags = bench::parse_flags(argc - 2, argv + 2, usage,
                                                {"t5", "whisper", "vit", "t5_step", "vit_step"});
  const auto model = nn::Pretrained::load(
      argv[1], {.dtype = flags.precision == "int8" ? DType::q8_0 : DType::f32});
  const MixedPrecision precision(flags.precision == "bf16" ? Precision::bf16 : Precision::full);
  bench::Result result{flags.workload, model.info().parameters};
  if (flags.precision != "bf16" || cpu_info().bf16_products) result.precision = flags.precision;
  const Job job = jobs.at(flags.workload)(model, argv[2]);
  while (std::ssize(result.seconds) < flags.steps_or(3)) {
    result.seconds.push_back(bench::seconds_of([&] { result.loss = job(); }));
  }
  bench::profile(flags, job);
  bench::print(result);
} catch (const Error& error) {
  std::cerr << error.reason() << '\n';
  return 1;
}
