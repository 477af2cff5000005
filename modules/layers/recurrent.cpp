#include "reel/nn/recurrent.hpp"

#include <string>

#include "layers/checks.hpp"
#include "layers/fan_in.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/joining.hpp"
#include "reel/ops/logic.hpp"
#include "reel/ops/math.hpp"
#include "reel/ops/products.hpp"
#include "reel/ops/random.hpp"
#include "reel/ops/views.hpp"

namespace reel::nn {

using namespace detail;

namespace {

std::vector<Tensor> equal_parts(const Tensor& x, Dim axis, Dim count) {
  return split(x, axis, std::vector<Dim>(static_cast<std::size_t>(count), x.size(axis) / count));
}

/// The first two are the products of the input and of h, each [batch, 3 * hidden_dim].
RecurrentState gru_step(const Tensor& from_input, const Tensor& from_hidden, const Tensor& h) {
  const std::vector<Tensor> in = equal_parts(from_input, 1, 3);
  const std::vector<Tensor> own = equal_parts(from_hidden, 1, 3);
  const Tensor reset = sigmoid(in[0] + own[0]);
  const Tensor update = sigmoid(in[1] + own[1]);
  return {lerp(tanh(in[2] + reset * own[2]), h, update)};
}

RecurrentState lstm_step(const Tensor& products, const Tensor& c) {
  const std::vector<Tensor> gates = equal_parts(products, 1, 4);
  const Tensor cell = sigmoid(gates[1]) * c + sigmoid(gates[0]) * tanh(gates[2]);
  return {sigmoid(gates[3]) * tanh(cell), cell};
}

}  // namespace

Recurrent::Recurrent(const Scope& scope, Dim in, Dim hidden_dim, const RecurrentOptions& options,
                     bool is_lstm, Where where)
    : Module(scope, is_lstm ? "LSTM" : "GRU"),
      hidden_dim_(hidden_dim),
      options_(options),
      is_lstm_(is_lstm) {
  const Frame frame = enter(where);
  require_positive({{"in", in}, {"hidden_dim", hidden_dim}, {"layers", options.layers}});
  require_probability("dropout", options.dropout);
  const Dim gates = product(is_lstm ? 4 : 3, hidden_dim);
  const Dim directions = options.bidirectional ? 2 : 1;
  for (Dim layer = 0; layer < options.layers; ++layer) {
    for (Dim direction = 0; direction < directions; ++direction) {
      const auto make = [&](const char* name, const Shape& shape) {
        return scope.parameter(
            fmt::format("{}_l{}{}", name, layer, direction > 0 ? "_reverse" : ""), shape,
            fan_in_uniform(hidden_dim));
      };
      cells_.push_back({make("weight_ih", {gates, layer == 0 ? in : directions * hidden_dim}),
                        make("weight_hh", {gates, hidden_dim}),
                        options.bias ? make("bias_ih", {gates}) : Tensor(),
                        options.bias ? make("bias_hh", {gates}) : Tensor()});
    }
  }
}

void Recurrent::check(const Tensor& x, const RecurrentInputs& inputs) const {
  require(!cells_.empty(), "the module has been moved from");
  const Dim in = cells_.front().input_weight.size(1);
  require(x.rank() == 3 && x.size(1) > 0 && x.size(2) == in,
          "input {} must be [batch, length, {}], with a length of at least 1", x.shape(), in);
  const Shape state{std::ssize(cells_), x.size(0), hidden_dim_};
  require(is_lstm_ || !inputs.state.cell.defined(), "a GRU has no cell state");
  check_optional("the hidden state", inputs.state.hidden, x.dtype(), {state});
  check_optional("the cell state", inputs.state.cell, x.dtype(), {state});
  check_optional("the mask", inputs.mask, DType::boolean, {x.shape().first(2)});
}

Tensor Recurrent::scan(const Cell& cell, const Tensor& x, Dim length, const Tensor& real,
                       bool is_reversed, RecurrentState& state) const {
  // The input's part of every step is one large product. An LSTM's two biases both go into it.
  const Tensor bias = is_lstm_ && options_.bias
                          ? cast(cell.input_bias, x.dtype()) + cast(cell.hidden_bias, x.dtype())
                          : cell.input_bias;
  const std::vector<Tensor> from_input = equal_parts(linear(x, cell.input_weight, bias), 0, length);
  std::vector<Tensor> outputs(from_input.size());
  for (Dim turn = 0; turn < length; ++turn) {
    const Dim time = is_reversed ? length - 1 - turn : turn;
    const Tensor& h = state.hidden;
    RecurrentState next =
        is_lstm_ ? lstm_step(add_linear(from_input[time], h, cell.hidden_weight), state.cell)
                 : gru_step(from_input[time], linear(h, cell.hidden_weight, cell.hidden_bias), h);
    outputs[time] = next.hidden;
    if (real.defined()) {
      const Tensor moves = select(real, 0, time);
      outputs[time] = where(moves, next.hidden, 0);
      next.hidden = where(moves, next.hidden, h);
      if (is_lstm_) next.cell = where(moves, next.cell, state.cell);
    }
    state = std::move(next);
  }
  return concat(outputs, 0);
}

RecurrentOutputs Recurrent::operator()(const Tensor& x, const Pass& pass,
                                       const RecurrentInputs& inputs, Where where) const {
  const Frame frame = enter(where);
  check(x, inputs);
  const Dim batch = x.size(0);
  const Dim length = x.size(1);
  const Dim directions = options_.bidirectional ? 2 : 1;
  const Tensor real = inputs.mask.defined() ? unsqueeze(transpose(inputs.mask), -1) : Tensor();
  // Time comes first from here on, so that each step's rows lie together. Padding may hold
  // anything.
  Tensor y = transpose(x, 0, 1);
  y = reel::flatten(real.defined() ? reel::where(real, y, 0) : y, 0, 1);

  std::vector<Tensor> last_hidden;
  std::vector<Tensor> last_cell;
  for (Dim layer = 0; layer < options_.layers; ++layer) {
    if (layer > 0 && options_.dropout > 0 && pass.is_training()) {
      y = reel::dropout(pass.draw(scope()), y, options_.dropout);
    }
    std::vector<Tensor> sides;
    for (Dim direction = 0; direction < directions; ++direction) {
      const Dim index = layer * directions + direction;
      const auto first = [&](const Tensor& given) {
        return given.defined() ? select(given, 0, index) : zeros({batch, hidden_dim_}, x.options());
      };
      RecurrentState state{first(inputs.state.hidden),
                           is_lstm_ ? first(inputs.state.cell) : Tensor()};
      sides.push_back(scan(cells_[index], y, length, real, direction > 0, state));
      last_hidden.push_back(state.hidden);
      last_cell.push_back(state.cell);
    }
    y = directions > 1 ? concat(sides, 1) : sides.front();
  }
  return {transpose(reel::reshape(y, {length, batch, y.size(1)}), 0, 1),
          {stack(last_hidden, 0), is_lstm_ ? stack(last_cell, 0) : Tensor()}};
}

}  // namespace reel::nn
