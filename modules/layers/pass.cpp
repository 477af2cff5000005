#include "reel/nn/pass.hpp"

#include <optional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "layers/checks.hpp"
#include "reel/autograd.hpp"
#include "reel/ops/arithmetic.hpp"

namespace reel::nn {

using namespace detail;

struct Pass::Draws {
  Key key;
  std::unordered_map<std::string, Dim> counts{};
  std::vector<Tensor> loss_terms{};
};

Pass Pass::training(Key key) { return Pass(std::make_shared<Draws>(Draws{key})); }

Pass Pass::inference() { return Pass(nullptr); }

Key Pass::draw(const Scope& scope, Where where) const {
  const Frame frame("Pass::draw", where);
  require(is_training(), "an inference pass has no key; check is_training() first");
  return draws_->key.fold(scope.path()).fold(draws_->counts[scope.path()]++);
}

void Pass::add_loss(const Tensor& term, Where where) const {
  const Frame frame("Pass::add_loss", where);
  require(is_floating(term.dtype()) && term.rank() == 0,
          "the term must be a floating scalar, not {} {}", term.dtype(), term.shape());
  if (is_training()) draws_->loss_terms.push_back(term);
}

Tensor Pass::total_loss(const Tensor& loss, Where where) const {
  const Frame frame("Pass::total_loss", where);
  require(loss.numel() == 1, "the loss must be one number, not {}", loss.shape());
  if (!is_training()) return loss;
  Tensor total = loss;
  for (const Tensor& term : draws_->loss_terms) total = total + term;
  draws_->loss_terms.clear();
  return total;
}

Pass Pass::fork() const {
  return is_training() ? Pass(std::make_shared<Draws>(Draws{draws_->key, draws_->counts})) : *this;
}

Tensor checkpoint(std::function<Tensor(const Pass&)> block, const Pass& pass, Where where) {
  if (!block) return reel::checkpoint(nullptr, where);  // which refuses it
  // The first run counts its draws in the caller's pass. Later ones start from where it started.
  auto run = [block = std::move(block), first = std::optional(pass),
              start = pass.fork()]() mutable {
    return block(first ? *std::exchange(first, std::nullopt) : start.fork());
  };
  return reel::checkpoint(std::move(run), where);
}

}  // namespace reel::nn
