#include "reel/nn/sequential.hpp"

#include "layers/checks.hpp"
#include "layers/table.hpp"
#include "reel/modes.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"

namespace reel::nn {

using namespace detail;

namespace {

/// Returns an error at the same place, with `note` after the reason.
Error with_note(const Error& error, const std::string& note) {
  const std::string reason = fmt::format("{} ({})", error.reason(), note);
  const std::string_view place(error.what(), error.reason());
  return place.empty() ? Error(reason) : Error(place.substr(0, place.rfind(": ")), reason);
}

}  // namespace

Sequential::Sequential(const Scope& scope, const Shape& input, const std::vector<Layer>& layers,
                       Where where)
    : Module(scope, "Sequential") {
  const Frame frame = enter(where);
  require(!layers.empty(), "there must be at least one layer");
  require(input.numel() > 0, "the input {} must not be empty", input);

  // A batch of one sample goes through each layer as it is made, and so finds the next one's shape.
  Tensor probe = zeros(join({1}, input), scope.options());
  for (const Layer& layer : layers) {
    const Dim index = std::ssize(steps_);
    const Shape shape = probe.shape().from(1);
    // Only layers without parameters, such as flatten, can have passed the ids on.
    if (layer.takes_ids && parameters().empty()) probe = cast(probe, DType::i64);
    try {
      require(layer.build != nullptr, "the layer has no build function");
      Layer::Call call = layer.build(scope[index], shape);
      require(call != nullptr, "the layer's build function made nothing to call");
      const NoGrad no_grad;
      probe = call(probe, Pass::inference());
      require(probe.rank() > 0 && probe.size(0) == 1, "the output {} has lost the batch axis",
              probe.shape());
      steps_.push_back({layer.name, layer.activation, shape, probe.shape().from(1), call});
    } catch (const Error& error) {
      throw with_note(error, fmt::format("layer {}, {}, is given samples of shape {}", index,
                                         layer.name, to_string(shape)));
    }
  }
}

Tensor Sequential::operator()(const Tensor& x, const Pass& pass, Where where) const {
  const Frame frame = enter(where);
  require(!steps_.empty(), "the module has been moved from");
  const Shape& sample = steps_.front().input;
  require(x.rank() == sample.size() + 1, "input {} must be a batch of samples like {}", x.shape(),
          sample);
  Tensor y = x;
  for (const Step& step : steps_) y = step.call(y, pass);
  return y;
}

const Shape& Sequential::output_shape() const& {
  require(!steps_.empty(), "the module has been moved from");
  return steps_.back().output;
}

std::string Sequential::summary() const {
  std::vector<Row> rows{{"Layer", "Input", "Output", "Parameters", "Activation"}};
  Dim index = 0;
  for (const Step& step : steps_) {
    rows.push_back({fmt::format("{} {}", index, step.name), to_string(step.input),
                    to_string(step.output), with_commas(scope()[index].parameters().numel()),
                    step.activation == Activation::linear ? "" : to_string(step.activation)});
    ++index;
  }
  rows.push_back({"Total", "", "", with_commas(parameters().numel())});
  return format_table(rows, 3);
}

}  // namespace reel::nn
