#include <memory>
#include <sstream>

#include "expect.hpp"

namespace reel::compatibility {
namespace {

class OwnRule final : public optim::Optimizer {
 public:
  explicit OwnRule(const NamedTensors& parameters) { add_group(parameters, {"last"}); }

 private:
  void apply(const Update& update) const override {
    expect(update.group == 0 && update.step == 1);
    const Tensor& unscaled = update.unscaled_gradient;
    expect(is_near(update.scale.defined() ? update.scale * unscaled : unscaled,
                   update.full_gradient()));
    assign(update.buffers[0], update.full_gradient(1));
    assign(update.parameter, update.parameter - update.rate_factor * update.buffers[0]);
  }
  void apply_all(const std::vector<Update>& updates) const override {
    for (const Update& update : updates) apply(update);
  }
  bool cannot_fail(const Tensor& /*parameter*/) const override { return false; }
};

/// A step at half the rate, from a weight of 1 with a gradient of 2, alone and as a group.
template <class Optimizer, class Options>
void expect_step(const Options& options, double want, Where where = {}) {
  for (const bool grouped : {false, true}) {
    const NamedTensors parameters{{"w", variable(ones({1, 1}))}};
    const std::vector<optim::Group<Options>> groups{{.parameters = parameters, .options = options}};
    Optimizer made = grouped ? Optimizer(groups) : Optimizer(parameters, options);
    const std::unique_ptr<optim::Optimizer> optimizer =
        std::make_unique<Optimizer>(std::move(made));
    optimizer->step(backward(sum(square(parameters.at("w"))), parameters), 0.5);
    expect(parameters.at("w"), {want}, where);
    expect(optimizer->state().at("w.step"), {1}, where);
  }
}

}  // namespace

void use_optimizers() {
  using namespace optim;
  expect_step<SGD>(
      SGDOptions{.learning_rate = 0.2, .momentum = 0.5, .nesterov = true, .weight_decay = 1}, 0.55);
  expect_step<Adam>(
      AdamOptions{.learning_rate = 0.2, .beta1 = 0.5, .beta2 = 0.5, .eps = 1, .weight_decay = 1},
      0.925);
  expect_step<AdamW>(
      AdamWOptions{.learning_rate = 0.2, .beta1 = 0.5, .beta2 = 0.5, .eps = 2, .weight_decay = 1},
      0.85);
  expect_step<RMSprop>(
      RMSpropOptions{
          .learning_rate = 0.2, .alpha = 0.75, .eps = 0.5, .momentum = 0.5, .weight_decay = 1},
      0.85);
  expect_step<Adagrad>(AdagradOptions{.learning_rate = 0.2, .eps = 1, .weight_decay = 1}, 0.925);
  expect_step<Muon>(MuonOptions{.learning_rate = 0.2,
                                .momentum = 0.5,
                                .nesterov = false,
                                .weight_decay = 1,
                                .scaling = MuonScaling::match_adamw,
                                .iterations = 1,
                                .coefficients = {1, 1, 1},
                                .eps = 1e-7},
                    0.84);
  expect(MuonOptions().scaling == MuonScaling::original);

  const NamedTensors parameters{{"w", variable(ones({1}))}};
  OwnRule(parameters).step(backward(sum(parameters.at("w")), parameters));
  expect(parameters.at("w"), {-1});
  const DecayOptions decay{.steps = 6, .warmup = 2, .floor = 0.5};
  expect(from_values<double>({cosine_schedule(0, decay), cosine_schedule(4, decay),
                              linear_schedule(5, decay), inverse_sqrt_schedule(7, 2)}),
         {0.5, 0.75, 0.625, 0.5});
}

void use_files() {
  const Tensor x = variable(from_values<float>({1, 2, 3}));
  const Metadata notes{{"a", "b"}};
  save({{"x", x}}, "x.safetensors", SaveOptions{.metadata = notes});
  const LoadOptions options{.device = cpu(), .verify = true};
  expect(load("x.safetensors", options).at("x"), {1, 2, 3});
  const TensorFile file("x.safetensors", options);
  expect(load_metadata("x.safetensors") == notes && file.shapes().at("x") == Shape{3});
  expect(concat({file.read("x"), file.read("x", 1, 2)}, 0), {1, 2, 3, 2});

  write_file("text.txt", "a\r\nb");
  std::istringstream first("c");
  std::istringstream second("d\ne\n");
  expect(read_text("text.txt") == "a\nb" && read_lines("text.txt").size() == 2);
  expect(read_text(first, "first") == "c" && read_lines(second, "second").size() == 2);

  optim::SGD sgd({{"x", x}});
  const TrainingState state{.model = {{"x", x}}, .optimizers = {&sgd}};
  CheckpointFolder folder("run", CheckpointFolderOptions{.identity = notes, .keep = 1});
  folder.save(state, RunPosition{.step = 4, .values = notes, .tensors = {{"y", ones({1})}}});
  const Restored restored = folder.restore(state);
  expect(restored.damaged.empty() && restored.position.value().step == 4 &&
         folder.files().size() == 1);
}

}  // namespace reel::compatibility
