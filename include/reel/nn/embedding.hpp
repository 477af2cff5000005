#pragma once

#include <optional>

#include "reel/nn/module.hpp"

namespace reel::nn {

struct EmbeddingOptions {
  /// A row that starts at 0 and gets no gradient.
  std::optional<Dim> padding_index{};
  /// The weight starts from these values [count, dim], instead of N(0, 1).
  Tensor table{};
};

/// A row of `weight` [count, dim] for each id: from i64 [...] to [..., dim].
class Embedding final : public Module {
 public:
  Embedding(const Scope& scope, Dim count, Dim dim, const EmbeddingOptions& options = {},
            Where where = {});

  Tensor operator()(const Tensor& ids, Where where = {}) const;

  const Tensor& weight() const& { return weight_; }
  Tensor weight() const&& { return weight(); }

 private:
  Tensor weight_;
  std::optional<Dim> padding_index_;
};

}  // namespace reel::nn
