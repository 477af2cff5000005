#pragma once

#include <vector>

#include "reel/nn/module.hpp"

namespace reel::nn {

struct RecurrentOptions {
  Dim layers = 1;
  bool bias = true;
  /// On the output of each layer but the last.
  double dropout = 0;
  bool bidirectional = false;
};

/// Each is [layers * directions, batch, hidden_dim]. Only an LSTM has a cell.
struct RecurrentState {
  Tensor hidden{};
  Tensor cell{};
};

/// Both are optional.
struct RecurrentInputs {
  /// The default is zeros.
  RecurrentState state{};
  /// bool [batch, n]. At padding the state stands still and the output is 0, so each row gets what
  /// it would get alone.
  Tensor mask{};
};

struct RecurrentOutputs {
  /// The last layer's hidden vectors, as [batch, n, directions * hidden_dim].
  Tensor output{};
  RecurrentState state{};
};

/// What GRU and LSTM share. The parameters have PyTorch's names and order of gates: `weight_ih_l0`,
/// `weight_hh_l0`, `bias_ih_l0`, `bias_hh_l0`, and so on, with `_reverse` for the second direction.
/// All start uniform within 1 / sqrt(hidden_dim).
class Recurrent : public Module {
 public:
  /// x is [batch, n, in], with n at least 1.
  RecurrentOutputs operator()(const Tensor& x, const Pass& pass, const RecurrentInputs& inputs = {},
                              Where where = {}) const;

 protected:
  Recurrent(Recurrent&&) = default;
  Recurrent& operator=(Recurrent&&) = default;
  ~Recurrent() = default;

 private:
  friend class GRU;
  friend class LSTM;

  /// One direction of one layer.
  struct Cell {
    Tensor input_weight, hidden_weight, input_bias, hidden_bias;
  };

  Recurrent(const Scope& scope, Dim in, Dim hidden_dim, const RecurrentOptions& options,
            bool is_lstm, Where where);

  void check(const Tensor& x, const RecurrentInputs& inputs) const;
  /// Runs a cell over x [n * batch, in], and leaves its last state [batch, hidden_dim] in `state`.
  /// The result is [n * batch, hidden_dim]. `real` is bool [n, batch, 1], or undefined.
  Tensor scan(const Cell& cell, const Tensor& x, Dim length, const Tensor& real, bool is_reversed,
              RecurrentState& state) const;

  Dim hidden_dim_;
  RecurrentOptions options_;
  bool is_lstm_;
  std::vector<Cell> cells_;
};

/// The gated recurrent unit. With the gates r and z, and n = tanh(W x + b + r * (U h + c)), the
/// next h is (1 - z) * n + z * h.
class GRU final : public Recurrent {
 public:
  GRU(const Scope& scope, Dim in, Dim hidden_dim, const RecurrentOptions& options = {},
      Where where = {})
      : Recurrent(scope, in, hidden_dim, options, false, where) {}
};

/// Long short-term memory. With the gates i, f, g and o, the next c is f * c + i * g, and the next
/// h is o * tanh(c).
class LSTM final : public Recurrent {
 public:
  LSTM(const Scope& scope, Dim in, Dim hidden_dim, const RecurrentOptions& options = {},
       Where where = {})
      : Recurrent(scope, in, hidden_dim, options, true, where) {}
};

}  // namespace reel::nn
