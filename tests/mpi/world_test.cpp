#include <fmt/format.h>

#include <cmath>
#include <thread>

#include "mpi/ranks.hpp"
#include "support/opaque_backend.hpp"

namespace reel::test {
namespace {

using mpi::Combine;

/// More i64 elements than go in one message.
constexpr Dim long_count = (Dim{2} << 20) + 3;

TEST_CASE("shares cover the rows once and in order, and differ by at most one") {
  const mpi::World world;
  for (const Dim rows : {0, 1, 7, 12}) {
    const Tensor own = world.share(arange(0, rows));
    CHECK(same_bits(world.all_gather(own), arange(0, rows)));
    CHECK(own.size(0) >= rows / world.size());
    CHECK(own.size(0) <= (rows + world.size() - 1) / world.size());
  }
  CHECK_REFUSED(world.share(zeros({})), "a scalar has no rows");
}

TEST_CASE("each rank has a key of its own, and rank 0 that of one process") {
  const mpi::World world;
  const Tensor bits = world.all_gather(i64({static_cast<Dim>(world.own(Key(5)).bits())}));
  CHECK(sum(cast(bits == unsqueeze(bits, 1), DType::i64)).item<Dim>() == world.size());
  CHECK(bits.to_vector<Dim>()[0] == 5);
}

TEST_CASE("broadcast gives a copy of the root's tensor, whatever its dtype and strides") {
  const mpi::World world;
  const Tensor values = transpose(f32({0, 1, 2, 3, 0, 5}, {2, 3}));
  for (const DType dtype : {DType::f32, DType::f64, DType::i64, DType::boolean, DType::bf16}) {
    for (const Tensor& x : {cast(values, dtype), zeros({0, 2}, {dtype}), ones({}, {dtype})}) {
      const Tensor got = world.broadcast(is_last(world) ? x : Tensor(), world.size() - 1);
      CHECK(got.dtype() == dtype);
      CHECK(same_bits(cast(got, DType::f32), cast(x, DType::f32)));
      CHECK_FALSE(got.is(x));
    }
  }
  CHECK_REFUSED(world.broadcast(values, world.size()), "the root must be a rank from 0 to");
}

TEST_CASE("all_reduce gives the sum, the least and the greatest") {
  const mpi::World world;
  const Dim n = world.size();
  for (const DType dtype : {DType::f32, DType::f64, DType::i64}) {
    const auto pair = [&](Dim a, Dim b) { return cast(i64({a, b}), dtype); };
    const Tensor x = flip(pair(-world.rank(), world.rank() + 1), 0);
    CHECK(same_bits(world.all_reduce(x), pair(n * (n + 1) / 2, -n * (n - 1) / 2)));
    CHECK(same_bits(world.all_reduce(x, Combine::min), pair(1, 1 - n)));
    CHECK(same_bits(world.all_reduce(x, Combine::max), pair(n, 0)));
  }
  const Tensor flags = arange(0, n) == world.rank();
  CHECK(all(world.all_reduce(flags, Combine::max)).item<bool>());
  CHECK(any(world.all_reduce(flags, Combine::min)).item<bool>() == (n == 1));
  CHECK(world.any(is_last(world)));
  CHECK_FALSE(world.any(false));
  CHECK_REFUSED(world.all_reduce(flags), "bool has no sum");
  CHECK_REFUSED(world.all_reduce(zeros({1}, {DType::bf16})), "bf16 is for storage");
}

TEST_CASE("a NaN on any one rank survives min and max") {
  const mpi::World world;
  const Tensor x = where(arange(0, world.size()) == world.rank(), NAN, ones({world.size()}));
  for (const Combine combine : {Combine::min, Combine::max}) {
    CHECK(all(is_nan(world.all_reduce(x, combine))).item<bool>());
  }
}

TEST_CASE("a long tensor goes in pieces, and arrives whole") {
  const mpi::World world;
  const Tensor x = arange(0, long_count);
  CHECK(all(world.broadcast(x + world.rank()) == x).item<bool>());
  CHECK(all(world.all_reduce(x) == x * world.size()).item<bool>());
  CHECK(all(world.all_gather(world.share(x)) == x).item<bool>());
}

TEST_CASE("a collective leaves its result on its input's device") {
  const mpi::World world;
  detail::OpaqueBackend backend;
  const Device device = backend.device();
  const Tensor x = full({}, world.rank(), {.device = device});
  for (const Tensor& y :
       {world.broadcast(x), world.all_reduce(x, Combine::min), select(world.all_gather(x), 0, 0)}) {
    CHECK(y.device() == device);
    CHECK(y.item<float>() == 0);
  }
}

TEST_CASE("a collective refuses to cut the tape") {
  const mpi::World world;
  const Tensor x = variable(ones({2}));
  CHECK_REFUSED(world.all_reduce(x), "detach it");
  CHECK_REFUSED(world.all_gather(x), "detach it");
  CHECK_REFUSED(world.broadcast(x, world.rank()), "detach it");
}

TEST_CASE("another thread may call a world") {
  const mpi::World world;
  bool answer = false;
  std::thread([&] { answer = world.any(is_last(world)); }).join();
  CHECK(answer);
}

TEST_CASE("ranks that disagree all learn how, and can go on") {
  const mpi::World world;
  if (world.size() == 1) return;
  const bool odd = is_last(world);
  const auto difference = [&](const char* first, const char* last) {
    return fmt::format("rank 0 has {} where rank {} has {}", first, world.size() - 1, last);
  };
  CHECK_REFUSED(odd ? world.barrier() : void(world.any(true)),
                difference("a call of any", "a call of barrier"));
  CHECK_REFUSED(
      world.all_reduce(zeros({odd ? 3 : 2})),
      difference("an all_reduce to the sum of f32[2]", "an all_reduce to the sum of f32[3]"));
  CHECK_REFUSED(world.all_gather(zeros({4, odd ? 3 : 2})), "rows f32[1, 3]");
  CHECK_REFUSED(world.require_same({{"--name", "é"}, {"--seed", odd ? "2" : "1"}}),
                difference("--seed '1'", "--seed '2'"));

  const Tensor kept = full({2}, world.rank());
  const auto with = [&](const NamedTensor& other) {
    const NamedTensor usual{"w", zeros({2, 3})};
    world.synchronize({{"kept", kept}, odd ? other : usual});
  };
  CHECK_REFUSED(with({"w", zeros({3, 2})}), difference("'w' as f32[2, 3]", "'w' as f32[3, 2]"));
  CHECK_REFUSED(with({"w", zeros({2, 3}, in_f64)}), "'w' as f64[2, 3]");
  CHECK_REFUSED(with({"v", zeros({2, 3})}), "'v' as f32[2, 3]");
  CHECK_REFUSED(world.synchronize(odd ? NamedTensors() : NamedTensors{{"kept", kept}}),
                difference("'kept' as f32[2]", "nothing"));
  CHECK(same_bits(kept, full({2}, world.rank())));
  with({"w", zeros({2, 3})});
  CHECK(same_bits(kept, zeros({2})));
}

TEST_CASE("once a rank has left, every call of the others throws") {
  const mpi::World world;
  if (is_last(world)) return;
  const std::string news = fmt::format("rank {} has failed or finished", world.size() - 1);
  CHECK_REFUSED(world.barrier(), news);
  CHECK_REFUSED(world.all_reduce(zeros({1})), news);
}

TEST_CASE("a World or a DataParallel that was moved from throws") {
  mpi::World world;
  const Tensor x = variable(ones({2}));
  mpi::DataParallel parallel(world, {{"x", x}});
  const mpi::World other_world = std::move(world);
  const mpi::DataParallel other_parallel = std::move(parallel);
  // NOLINTBEGIN(bugprone-use-after-move)
  CHECK_REFUSED(world.rank(), "moved from");
  CHECK_REFUSED(world.all_reduce(ones({2})), "moved from");
  CHECK_REFUSED(mpi::DataParallel(world, {{"x", x}}), "moved from");
  CHECK_REFUSED(parallel.accumulate(sum(x), 1), "moved from");
  CHECK_REFUSED(parallel.backward(sum(x), 1), "moved from");
  // NOLINTEND(bugprone-use-after-move)
  other_world.barrier();
}

}  // namespace
}  // namespace reel::test
