#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "autograd/gradient_store.hpp"
#include "core/require.hpp"
#include "mpi/buckets.hpp"
#include "mpi/communicator.hpp"
#include "mpi/statistics.hpp"
#include "reel/autograd.hpp"
#include "reel/modes.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/views.hpp"
#include "reel/runtime.hpp"

namespace reel::mpi {

using namespace detail;

namespace {

/// This lists the parameters that are not frozen now, once each.
struct Trained {
  explicit Trained(const NamedTensors& state) {
    std::unordered_set<const TensorImpl*> seen;
    for (const NamedTensor& entry : state) {
      if (!entry.tensor.requires_grad() || !seen.insert(&impl(entry.tensor)).second) continue;
      tensors.push_back(entry.tensor);
      terms.push_back("the trained parameter " + term_for(entry));
    }
  }

  std::vector<Tensor> tensors;
  Terms terms{"a call of backward"};
};

/// Differentiates the sum of the tokens' losses, and returns that sum.
double differentiate_sum(const Tensor& loss, double tokens, const Trained& trained,
                         BackwardOptions options) {
  require(std::isfinite(tokens) && tokens >= 0,
          "the number of tokens must be finite and not negative, but is {}", tokens);
  // The mean of no tokens may well be NaN.
  if (tokens == 0) return 0;
  require(loss.numel() == 1, "the loss must be one number, not {}", loss.shape());
  require(loss.requires_grad(),
          "the loss is not on the tape: it was computed under NoGrad, or from constants and frozen "
          "parameters alone");
  options.seed = full_like(loss, tokens);
  options.allow_unused = true;
  reel::backward(loss, trained.tensors, options);
  return loss.item<double>() * tokens;
}

/// An Exchange sums one step's gradients over the ranks. Each rank starts every bucket, in the
/// plan's order, with zeros for the gradients that it lacks.
class Exchange {
 public:
  /// Uses up `earlier`, the gradients of the step's other micro-batches.
  Exchange(Communicator& communicator, const Trained& trained, Dim bucket_bytes, Gradients& earlier)
      : communicator_(communicator),
        trained_(trained),
        earlier_(earlier),
        buckets_(plan_buckets(trained.tensors, bucket_bytes)),
        sums_(trained.tensors.size()),
        tally_(trained.tensors.size()) {}

  BackwardOptions hooks() {
    return {.into = &latest_, .on_final = [this](const Tensor&, const Tensor&) {
              while (started_ < buckets_.size() && is_complete(buckets_[started_])) start_next();
              communicator_.transfers().progress();
            }};
  }

  /// Takes this rank's sum of losses and its tokens. It averages the running statistics in `state`
  /// too.
  Averaged finish(double loss, double tokens, const NamedTensors& state) {
    while (started_ < buckets_.size()) start_next();
    const std::vector<double> drift = drift_weights(state, tokens);
    tally_.insert(tally_.end(), drift.begin(), drift.end());
    tally_.insert(tally_.end(), {loss, tokens});
    const Tensor tally = start_sum(from_values(tally_));
    communicator_.finish();

    const std::vector<double> totals = tally.to_vector<double>();
    average_drifted(communicator_, state, drift, {totals.data() + sums_.size(), drift.size()});
    Averaged mean{.tokens = totals.back()};
    // The norm adds them up in this order, so it is the list's and not that of this rank's
    // backward.
    for (std::size_t place = 0; place < sums_.size(); ++place) {
      const Tensor& x = trained_.tensors[place];
      GradientStore::add(mean.gradients, x,
                         totals[place] > 0 ? to_device(sums_[place], x.device()) : Tensor());
    }
    if (mean.tokens > 0) {
      mean.gradients *= 1 / mean.tokens;
      mean.loss = totals[totals.size() - 2] / mean.tokens;
    }
    return mean;
  }

 private:
  /// Backward notes a parameter once its gradient is final, or it turns out to have been skipped.
  bool is_complete(const Bucket& bucket) const {
    return std::all_of(bucket.members.begin(), bucket.members.end(), [&](std::size_t place) {
      return GradientStore::knows(latest_, trained_.tensors[place]);
    });
  }

  /// The result is ready once the transfers are done.
  Tensor start_sum(const Tensor& x) {
    Tensor sum = allocate_like(x);
    communicator_.transfers().all_reduce(x, Combine::sum, sum);
    return sum;
  }

  void start_next() {
    const NoGrad no_grad;
    // The ranks meet no sooner, so that a graph which backward refuses leaves the ranks in step.
    if (started_ == 0) communicator_.meet(trained_.terms);
    const Bucket& bucket = buckets_[started_++];
    const auto for_each_part = [&](const Tensor& flat, const auto& use) {
      Dim start = 0;
      for (const std::size_t place : bucket.members) {
        const Tensor& x = trained_.tensors[place];
        use(place, untracked_reshape(untracked_slice(flat, 0, start, x.numel()), x.shape()));
        start += x.numel();
      }
    };
    const Tensor own = allocate({bucket.numel}, {.dtype = bucket.dtype});
    for_each_part(own, [&](std::size_t place, const Tensor& part) { pack(place, part); });
    for_each_part(start_sum(own),
                  [&](std::size_t place, const Tensor& part) { sums_[place] = part; });
  }

  void pack(std::size_t place, const Tensor& part) {
    const Tensor& x = trained_.tensors[place];
    GradientStore::add(earlier_, x, GradientStore::take(latest_, x));
    const Tensor gradient = GradientStore::take(earlier_, x);
    if (!gradient.defined()) return assign(part, 0);
    assign(part, to_device(gradient, cpu()));
    tally_[place] = 1;
  }

  Communicator& communicator_;
  const Trained& trained_;
  Gradients& earlier_;
  Gradients latest_;
  std::vector<Bucket> buckets_;
  std::size_t started_ = 0;
  /// Each parameter has its part of a bucket's sum, and 1 if this rank reached it.
  std::vector<Tensor> sums_;
  std::vector<double> tally_;
};

}  // namespace

DataParallel::DataParallel(const World& world, const NamedTensors& state,
                           const DataParallelOptions& options, Where where)
    : world_(world), state_(state), options_(options) {
  const Frame frame("DataParallel", where);
  require(options.bucket_bytes > 0, "bucket_bytes must be positive, not {}", options.bucket_bytes);
  // Other kernels would round an optimizer's step otherwise, and the copies would drift apart.
  const CpuInfo kernels = cpu_info();
  world.require_same({{"bucket_bytes", std::to_string(options.bucket_bytes)},
                      {"OPENBLAS_CORETYPE", kernels.blas_kernel},
                      {"REEL_GEMM", kernels.tile_kernel ? "" : "blas"},
                      {"REEL_VECTOR_TARGET", kernels.vector_target}});
  world.synchronize(state);
}

void DataParallel::accumulate(const Tensor& loss, double tokens, Where where) {
  const Frame frame("accumulate", where);
  // One that was moved from has no parameters, and would silently keep nothing.
  static_cast<void>(world_.communicator());
  sums_.loss += differentiate_sum(loss, tokens, Trained(state_), {.into = &sums_.gradients});
  sums_.tokens += tokens;
}

Averaged DataParallel::backward(const Tensor& loss, double tokens, Where where) {
  const Frame frame("backward", where);
  Communicator& communicator = world_.communicator();
  Trained trained(state_);
  trained.terms.push_back(fmt::format("a state of {} tensors", state_.size()));
  require(!trained.tensors.empty(), "none of the {} tensors is a parameter that is not frozen",
          state_.size());
  Exchange exchange(communicator, trained, options_.bucket_bytes, sums_.gradients);
  const double last = differentiate_sum(loss, tokens, trained, exchange.hooks());
  Averaged mean = exchange.finish(sums_.loss + last, sums_.tokens + tokens, state_);
  sums_ = {};
  return mean;
}

}  // namespace reel::mpi
