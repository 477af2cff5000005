#include <mpi.h>

#include <algorithm>
#include <cmath>

#include "mpi/ranks.hpp"
#include "support/opaque_backend.hpp"

namespace {
reel::Dim all_reduces_started = 0;
}

// MPI's profiling interface lets a program stand in for any of its functions.
int MPI_Iallreduce(const void* sendbuf, void* recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
                   MPI_Comm comm, MPI_Request* request) {
  ++all_reduces_started;
  return PMPI_Iallreduce(sendbuf, recvbuf, count, datatype, op, comm, request);
}

namespace reel::test {
namespace {

constexpr Dim vocab = 11;
constexpr Dim length = 6;
const Dim ignored = CrossEntropyOptions().ignore_index;

nn::LanguageModel make_model(const nn::RootOptions& root, double dropout = 0) {
  return {
      nn::Scope::root(root),
      {.vocab = vocab,
       .max_length = length,
       .decoder = {
           .dim = 8, .depth = 2, .heads = 2, .branch_dropout = dropout, .layer_dropout = dropout}}};
}

/// [rows, 2, length]: ids, and their targets, of which from 0 to `length` in a row are real.
Tensor make_batch(Dim step, Dim rows) {
  const Key key = Key(7).fold(step);
  const Tensor ids = randint(key.fold("ids"), {rows, length}, 0, vocab);
  const Tensor real = arange(0, length) < randint(key.fold("real"), {rows, 1}, 0, length + 1);
  return stack({ids, where(real, flip(ids, 1), ignored)}, 1);
}

double tokens_in(const Tensor& batch) {
  return sum(cast(select(batch, 1, 1) != ignored, DType::i64)).item<double>();
}

Tensor loss_of(const nn::LanguageModel& model, const Tensor& batch, Key key = Key(0)) {
  return cross_entropy(model(select(batch, 1, 0), nn::Pass::training(key)), select(batch, 1, 1));
}

void update(optim::Optimizer& optimizer, Gradients gradients) {
  clip_norm(gradients, 0.5);
  optimizer.step(gradients);
}

bool same_on_all(const mpi::World& world, const NamedTensors& tensors) {
  std::vector<Tensor> parts;
  for (const NamedTensor& entry : tensors)
    parts.push_back(cast(reshape(entry.tensor, {-1}), DType::f64));
  return test::same_on_all(world, concat(parts, 0));
}

TEST_CASE("the ranks follow one process for 20 steps, with the same bits on each") {
  const mpi::World world;
  const DType dtype = GENERATE(DType::f64, DType::f32);
  const bool accumulates = GENERATE(false, true);
  const double tolerance = dtype == DType::f64 ? 1e-9 : 1e-4;
  const nn::LanguageModel alone = make_model({.dtype = dtype});
  const nn::LanguageModel model = make_model({.seed = world.rank(), .dtype = dtype});
  optim::AdamW optimizer_alone(alone.parameters(), {.learning_rate = 0.01});
  optim::AdamW optimizer(model.parameters(), {.learning_rate = 0.01});
  mpi::DataParallel parallel(world, model.state(), {.bucket_bytes = 1000});

  for (Dim step = 0; step < 20; ++step) {
    // No number of ranks divides 7, and 1 leaves all but rank 0 with an empty share.
    const Tensor batch = make_batch(step, step % 5 == 4 ? 1 : 7);
    const Tensor want = loss_of(alone, batch);
    if (tokens_in(batch) > 0) update(optimizer_alone, backward(want, alone.parameters()));

    Tensor own = world.share(batch);
    for (; accumulates && own.size(0) > 1; own = slice(own, 0, 1, own.size(0))) {
      const Tensor row = slice(own, 0, 0, 1);
      parallel.accumulate(loss_of(model, row), tokens_in(row));
    }
    const mpi::Averaged mean = parallel.backward(loss_of(model, own), tokens_in(own));
    update(optimizer, mean.gradients);
    CAPTURE(dtype, accumulates, step);
    CHECK(mean.tokens == tokens_in(batch));
    CHECK(std::abs(mean.loss - want.item<double>()) <= tolerance);
  }
  CHECK(same_on_all(world, model.state()));
  CHECK(same_on_all(world, optimizer.state()));
}

TEST_CASE("under layer dropout, a gradient is the mean of those that the ranks have") {
  const mpi::World world;
  const nn::LanguageModel model = make_model({.dtype = DType::f64}, 0.7);
  mpi::DataParallel parallel(world, model.state(), {.bucket_bytes = 600});
  Dim missing = 0;
  for (Dim step = 0; step < 6; ++step) {
    const Tensor batch = make_batch(step * world.size() + world.rank(), 4);
    const auto loss = [&] { return loss_of(model, batch, world.own(Key(step))); };
    const Gradients own = backward(loss() * tokens_in(batch), model.parameters());
    const mpi::Averaged mean = parallel.backward(loss(), tokens_in(batch));
    for (const NamedTensor& entry : model.parameters()) {
      const Tensor& x = entry.tensor;
      CAPTURE(step, entry.name);
      const bool reached = world.any(own.contains(x));
      const Tensor total = world.all_reduce(own.contains(x) ? own[x] : zeros_like(x));
      REQUIRE(mean.gradients.contains(x) == reached);
      if (reached) CHECK_CLOSE(mean.gradients[x], total / mean.tokens, 1e-13);
      missing += reached ? 0 : 1;
    }
  }
  CHECK(missing > 0);
}

/// Three parameters, of two dtypes, that each fill a bucket.
struct Three {
  mpi::World world;
  Tensor a = variable(ones({2}));
  Tensor b = variable(ones({3}, in_f64));
  Tensor c = variable(ones({4}));
  NamedTensors all{{"a", a}, {"b", b}, {"c", c}, {"a again", a}};
  mpi::DataParallel parallel{world, all, {.bucket_bytes = 1}};

  static Tensor term(const Tensor& x, double factor) { return cast(sum(x * factor), DType::f32); }
};

TEST_CASE_METHOD(Three, "gradients may become final in a different order on each rank") {
  std::vector<std::pair<Tensor, double>> terms{{a, 1}, {b, 2}, {c, 3}};
  std::rotate(terms.begin(), terms.begin() + world.rank() % 3, terms.end());
  Tensor loss = zeros({});
  for (const auto& [x, factor] : terms) loss = loss + term(x, factor);
  const mpi::Averaged mean = parallel.backward(loss, 1);
  for (const auto& [x, factor] : terms) CHECK_CLOSE(mean.gradients[x], full_like(x, factor), 1e-6);
  CHECK(test::same_on_all(world, norm(mean.gradients)));
}

TEST_CASE_METHOD(Three, "a parameter that no rank reached, or that is frozen, gets no gradient") {
  freeze(c);
  const Tensor loss = term(a, 2) + term(c, 1);
  const mpi::Averaged mean = parallel.backward(is_last(world) ? loss : Tensor(), is_last(world));
  CHECK(mean.gradients.size() == 1);
  CHECK(same_bits(mean.gradients[a], f32({2, 2})));
  unfreeze(c);
  CHECK(parallel.backward(term(c, 1), 1).gradients.contains(c));
}

TEST_CASE_METHOD(Three, "a step with no tokens moves nothing, even if its loss is NaN") {
  optim::AdamW optimizer(all);
  const mpi::Averaged mean = parallel.backward(term(a, NAN), 0);
  update(optimizer, mean.gradients);
  CHECK(mean.loss == 0);
  CHECK(same_bits(a, ones({2})));
}

TEST_CASE_METHOD(Three, "a gradient that is not finite on one rank is refused on all") {
  optim::AdamW optimizer(all);
  const Tensor loss = term(a, 1) + term(c, is_last(world) ? infinity : 1);
  CHECK_REFUSED(update(optimizer, parallel.backward(loss, 1).gradients),
                "the gradient of 'c' is not finite");
  CHECK(same_bits(a, ones({2})));
  CHECK_CLOSE(parallel.backward(term(c, 1), 1).gradients[c], ones({4}), 1e-6);
}

TEST_CASE_METHOD(Three, "accumulating does not communicate, so ranks may do it unequally often") {
  all_reduces_started = 0;
  for (Dim i = 0; i < world.rank(); ++i) parallel.accumulate(term(b, 4), 1);
  CHECK(all_reduces_started == 0);
  const mpi::Averaged mean = parallel.backward(term(a, 1), 1);
  const auto n = static_cast<double>(world.size());
  CHECK(mean.tokens == n * (n + 1) / 2);
  if (n > 1) CHECK_CLOSE(mean.gradients[b], full_like(b, 4 * (n - 1) / (n + 1)), 1e-15);
}

TEST_CASE_METHOD(Three, "the last layers' buckets start before backward reaches the first") {
  all_reduces_started = 0;
  // Backward runs the block again when it gets there.
  Dim started_by_then = 0;
  const Tensor first = checkpoint([&] {
    started_by_then = all_reduces_started;
    return a * a * a;
  });
  const Tensor second = term(first, 1) * term(b, 1);
  const mpi::Averaged mean = parallel.backward(mark_skipped(second, {{"c", c}}), 1);
  CHECK(started_by_then == 2);
  CHECK(all_reduces_started == 4);
  CHECK(mean.gradients.size() == 2);
}

TEST_CASE_METHOD(Three, "bad arguments are refused, and leave the step as it was") {
  parallel.accumulate(term(a, 3), 1);
  CHECK_REFUSED(parallel.backward(term(a, 1), -1), "finite and not negative, but is -1");
  CHECK_REFUSED(parallel.accumulate(term(a, 1), NAN), "finite and not negative");
  CHECK_REFUSED(parallel.backward(a * 2, 1), "the loss must be one number, not [2]");
  CHECK_REFUSED(parallel.backward(ones({}), 1), "the loss is not on the tape");
  CHECK_REFUSED(mpi::DataParallel(world, all, {.bucket_bytes = 0}), "must be positive");
  CHECK_REFUSED(mpi::DataParallel(world, {}).backward({}, 0), "none of the 0 tensors");
  if (world.size() > 1) {
    if (is_last(world)) freeze(b);
    CHECK_REFUSED(parallel.backward(term(c, 1), 1), "rank 0 has the trained parameter 'b'");
    unfreeze(b);
    CHECK_REFUSED(mpi::DataParallel(world, all, {.bucket_bytes = 1 + world.rank()}),
                  "bucket_bytes '1' where rank 1 has bucket_bytes '2'");
  }
  CHECK_CLOSE(parallel.backward({}, 0).gradients[a], f32({3, 3}), 1e-6);
}

TEST_CASE("parameters and buffers on another device start as rank 0's, and train there") {
  const mpi::World world;
  detail::OpaqueBackend backend;
  const Device device = backend.device();
  const Tensor x = variable(full({2}, world.rank() + 3, {.device = device}));
  const Tensor buffer = full({}, world.rank(), {DType::i64, device});
  mpi::DataParallel parallel(world, {{"x", x}, {"buffer", buffer}});
  CHECK(buffer.item<Dim>() == 0);
  const Tensor gradient = parallel.backward(sum(x * x), 2).gradients[x];
  CHECK(gradient.device() == device);
  CHECK_CLOSE(to_device(gradient, cpu()), f32({6, 6}), 1e-6);
}

TEST_CASE("running statistics stay equal on all ranks, and a buffer of one's own stays its own") {
  const mpi::World world;
  const nn::Scope root = nn::Scope::root({.dtype = DType::f64});
  const nn::BatchNorm norm(root["norm"], 3);
  const Tensor own = root.buffer("own", zeros({}));
  const nn::BatchNorm alone(nn::Scope::root({.dtype = DType::f64}), 3);
  mpi::DataParallel parallel(world, root.state());
  assign(own, world.rank());
  for (Dim step = 0; step < 3; ++step) {
    // The shares are uneven, and in the last step all but one are empty.
    const Tensor batch = normal(Key(step), {step < 2 ? 2 * world.size() + 1 : 1, 3, 4}, in_f64);
    const Tensor x = world.share(batch);
    const Tensor loss = mean(exp(norm(x, nn::Pass::training(Key(0)))));
    static_cast<void>(parallel.backward(loss, static_cast<double>(x.size(0))));
    alone(batch, nn::Pass::training(Key(0)));
    CHECK(same_on_all(world, norm.state()));
    CHECK_CLOSE(norm.running().mean, alone.running().mean, 1e-14);
    CHECK(norm.running().batches.item<Dim>() == step + 1);
  }
  CHECK(own.item<double>() == static_cast<double>(world.rank()));
}

}  // namespace
}  // namespace reel::test
