#include "reel/nn/embedding.hpp"

#include "layers/checks.hpp"
#include "reel/autograd.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/indexing.hpp"
#include "reel/ops/views.hpp"

namespace reel::nn {

using namespace detail;

Embedding::Embedding(const Scope& scope, Dim count, Dim dim, const EmbeddingOptions& options,
                     Where where)
    : Module(scope, "Embedding"), padding_index_(options.padding_index) {
  const Frame frame = enter(where);
  require_positive({{"count", count}, {"dim", dim}});
  const Dim padding = padding_index_.value_or(0);
  require(padding >= 0 && padding < count, "padding_index {} is not among the {} rows", padding,
          count);
  const Initializer start = options.table.defined() ? init::values(options.table) : init::normal(1);
  weight_ = scope.parameter("weight", {count, dim}, start);
  if (padding_index_ && !scope.is_fetched("weight")) assign(select(detach(weight_), 0, padding), 0);
}

Tensor Embedding::operator()(const Tensor& ids, Where where) const {
  const Frame frame = enter(where);
  return reel::embedding(ids, weight_, {.padding_index = padding_index_});
}

}  // namespace reel::nn
