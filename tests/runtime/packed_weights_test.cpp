#include <thread>

#include "io/scratch.hpp"
#include "reel/extend.hpp"
#include "support/checks.hpp"
#include "support/settings.hpp"

namespace reel::test {
namespace {

// Neither size is a whole number of panels, and the depth has two blocks.
const Shape packable_shape{90, 403};

Tensor packable_weight(DType dtype = DType::f32) {
  return cast(normal(Key(1), packable_shape), dtype);
}
Tensor rows_for_packable(Dim rows = 20) { return normal(Key(2), {rows, packable_shape[1]}); }

bool is_packed(const Tensor& weight) {
  return count_path(Path::packed_weight, [&] { linear(rows_for_packable(), weight); }) == 1;
}

/// Uses the weight as often as its first packing takes.
bool packs_with_use(const Tensor& weight) {
  for (int use = 0; use < 8; ++use) linear(rows_for_packable(), weight);
  return is_packed(weight);
}

TEST_CASE("a weight that only products read is packed, is kept once, and gives the same bits") {
  if (!cpu_info().tile_kernel) return;
  const DType dtype = GENERATE(DType::f32, DType::bf16);
  const UseSettings settings({.threads = GENERATE(1, 3)});
  const Tensor weight = packable_weight(dtype);
  const Tensor bias = cast(normal(Key(3), {90}), dtype);
  const auto results = [&](Dim rows) {
    const Tensor x = variable(rows_for_packable(rows));
    const Tensor y = linear(x, weight, bias);
    return concat({y, backward(sum(square(y)), {x})[x]}, 1);
  };
  const Tensor few = results(17);
  const Tensor many = results(101);
  CHECK_FALSE(is_packed(weight));

  const Dim live = memory_stats().live_bytes;
  REQUIRE(packs_with_use(weight));
  CHECK(memory_stats().live_bytes - live < weight.numel() * size_of(dtype) / 2);
  CHECK(count_path(Path::packed_weight, [&] {
          CHECK(same_bits(results(17), few));
          CHECK(same_bits(results(101), many));
        }) == 4);
  CHECK(same_bits(weight, packable_weight(dtype)));
  CHECK(memory_stats().live_bytes == live);
}

TEST_CASE("threads that share the panels of a packed weight get the same bits") {
  if (!cpu_info().tile_kernel) return;
  const bool is_mixed = GENERATE(false, true);
  const UseSettings settings({.threads = 2, .emulates_bf16 = is_mixed});
  const MixedPrecision mixed(is_mixed ? Precision::bf16 : Precision::full);
  const Tensor weight = normal(Key(1), {70, 512});
  // So tall a product is cut into bands of rows.
  const Tensor x = normal(Key(2), {400, 512});
  const Tensor plain = linear(x, weight);
  for (int use = 0; use < 8; ++use) linear(slice(x, 0, 0, 20), weight);
  CHECK(count_path(Path::packed_weight, [&] { CHECK(same_bits(linear(x, weight), plain)); }) == 1);
}

TEST_CASE("every other use of a packed weight finds its plain values") {
  if (!cpu_info().tile_kernel) return;
  const Tensor weight = packable_weight();
  const Tensor part = slice(weight, 0, 10, 50);
  const Tensor plain = packable_weight();
  const Tensor x = rows_for_packable();
  REQUIRE(packs_with_use(weight));
  SECTION("a view from before") {
    CHECK(same_bits(linear(x, part), linear(x, slice(plain, 0, 10, 50))));
  }
  SECTION("another shape") {
    const Tensor other = normal(Key(4), {20, 90});
    CHECK(same_bits(linear(other, reshape(weight, {403, 90})),
                    linear(other, reshape(plain, {403, 90}))));
  }
  SECTION("a tied table") {
    CHECK(same_bits(embedding(i64({89, 3}), weight), embedding(i64({89, 3}), plain)));
    // Whole rows are read where they lie, so a tied head stays packed.
    CHECK(is_packed(weight));
    CHECK(same_bits(index_select(weight, 1, i64({3})), index_select(plain, 1, i64({3}))));
  }
  SECTION("decoding") {
    CHECK(same_bits(linear(rows_for_packable(1), weight), linear(rows_for_packable(1), plain)));
  }
  SECTION("as its own input") { CHECK(same_bits(linear(weight, weight), linear(plain, plain))); }
  SECTION("another engine") {
    const UseSettings settings({.blas_only = true});
    CHECK(same_bits(linear(x, weight), linear(x, plain)));
  }
  SECTION("a write") {
    assign(part, 2);
    assign(slice(plain, 0, 10, 50), 2);
    CHECK(same_bits(linear(x, weight), linear(x, plain)));
  }
  SECTION("training") {
    const auto step = [&](const Tensor& values) {
      const Tensor w = variable(values);
      NamedTensors parameters;
      parameters.add({"w", w});
      optim::AdamW(parameters).step(backward(sum(square(linear(x, w))), parameters));
    };
    step(weight);
    step(plain);
  }
  CHECK_FALSE(is_packed(weight));
  CHECK(same_bits(weight, plain));
  // It has been wanted both ways, so it now waits longer.
  CHECK_FALSE(packs_with_use(weight));
}

TEST_CASE("a weight that is trained, or that the user can reach, is never packed") {
  CHECK_FALSE(packs_with_use(variable(packable_weight())));

  std::vector<float> buffer = packable_weight().to_vector<float>();
  CHECK_FALSE(packs_with_use(wrap(buffer.data(), packable_shape)));

  const Tensor weight = packable_weight();
  const std::span<const float> memory = read_host<float>(weight);
  CHECK_FALSE(packs_with_use(weight));
  CHECK(std::ranges::equal(memory, buffer));
}

TEST_CASE("a mapped weight is packed with what was written to it, and saves as it was") {
  if (!cpu_info().tile_kernel) return;
  const Scratch scratch;
  NamedTensors tensors;
  tensors.add({"w", packable_weight()});
  save(tensors, scratch.path);
  const NamedTensors mapped = load(scratch.path, {.map = true});
  for (const NamedTensors& each : {tensors, mapped}) assign(slice(each.at("w"), 0, 5, 6), 7);
  REQUIRE(packs_with_use(mapped.at("w")));
  save(mapped, scratch.path);
  CHECK(same_bits(load(scratch.path).at("w"), tensors.at("w")));
}

TEST_CASE("with no memory to pack a weight in, its products go on") {
  const Tensor weight = packable_weight();
  const Tensor x = rows_for_packable();
  const Tensor want = linear(x, packable_weight());
  const Dim limit = memory_limit();
  set_memory_limit(memory_stats().live_bytes + 100'000);
  const std::string error = error_of([&] {
    for (int use = 0; use < 10; ++use) CHECK(same_bits(linear(x, weight), want));
  });
  set_memory_limit(limit);
  CHECK(error == "no error");
  CHECK_FALSE(is_packed(weight));
}

TEST_CASE("threads may read a weight while others pack and unpack it") {
  const Tensor x = rows_for_packable();
  const Tensor plain = packable_weight();
  const Tensor want = linear(x, plain);
  const UseSettings settings({.threads = 1});
  for (int round = 0; round < 4; ++round) {
    const Tensor weight = packable_weight();
    std::array<bool, 3> is_right{true, true, true};
    std::vector<std::thread> readers;
    readers.reserve(is_right.size());
    for (bool& right : is_right) {
      readers.emplace_back([&] {
        for (int use = 1; use <= 24; ++use) {
          right &= use % 12 == 0 ? same_bits(weight, plain) : same_bits(linear(x, weight), want);
        }
      });
    }
    for (std::thread& reader : readers) reader.join();
    CHECK(is_right == std::array{true, true, true});
  }
}

TEST_CASE("under BatchInvariant a row's bits do not depend on the rows beside it") {
  if (!cpu_info().tile_kernel) return;
  const DType dtype = GENERATE(DType::f32, DType::bf16, DType::f16);
  const Shape shape = GENERATE(Shape{3, 700}, Shape{16, 32}, packable_shape);
  const Tensor weight = cast(normal(Key(1), shape), dtype);
  const Tensor bias = cast(normal(Key(2), {shape[0]}), dtype);
  const Tensor x = normal(Key(3), {150, shape[1]});
  const BatchInvariant invariant;
  const Tensor all = linear(x, weight, bias);
  for (const Dim rows : {1, 2, 3, 7, 16, 17, 48, 49, 128}) {
    CAPTURE(dtype, shape, rows);
    CHECK(same_bits(linear(slice(x, 0, 5, 5 + rows), weight, bias), slice(all, 0, 5, 5 + rows)));
  }
}

}  // namespace
}  // namespace reel::test
