#include <sstream>

#include "expect.hpp"

namespace reel::compatibility {
namespace {

void use_shapes() {
  Shape shape{2, 3};
  shape.push_back(4);
  shape[0] = 5;
  expect(shape.size() == 3 && !shape.empty() && shape[-1] == 4 && shape.numel() == 60);
  expect(join(shape.first(1), shape.from(1)) ==
         Shape(std::vector<Dim>(shape.begin(), shape.end())));
  expect(to_string(Axes(7)) == "[7]" && Shape::max_rank >= 12);
  expect(is_floating(DType::bf16) && size_of(DType::i64) == 8 &&
         dtype_of<bool>() == DType::boolean);
  expect(Scalar(3).as<Dim>() == 3 && !Scalar(0.5).fits(DType::i64) && Element<float>);
  expect(to_string(DType::f64) == "f64" && to_string(cpu()) == "cpu");
}

void use_factories() {
  const TensorOptions wide{.dtype = DType::f64, .device = cpu()};
  const Tensor x = full({1, 2}, 7, wide);
  expect(x.defined() && !Tensor().defined() && x.is(x) && x.is_contiguous() && !x.requires_grad());
  expect(x.rank() == 2 && x.numel() == 2 && x.size(-1) == 2 && x.strides()[1] == 1);
  expect(x.dtype() == DType::f64 && x.device() == cpu() && x.options().dtype == DType::f64);
  expect(x.to_vector<float>() == std::vector<float>{7, 7} && sum(x).item<double>() == 14);
  expect(x.to_vector<double>().at(1) == 7 && sum(x).item<float>() == 14);
  const Device device = cpu();
  const Tensor count = arange(2, 3, device, Where());
  expect(count.item<Dim>() == 2 && count.to_vector<Dim>() == std::vector<Dim>{2});
  expect((count > 0).to_vector<bool>() == std::vector<bool>{true});
  const auto sum_of = [](Operand a, Operand b) { return a + b; };
  expect(sum_of(count, 1), {3});
  expect(zeros({2}) + ones({2}), {1, 1});
  expect(full_like(x, 2) + zeros_like(x) + ones_like(x), {3, 3});
  expect(arange(1, 3, cpu()), {1, 2});
  expect(linspace(0, 1, 3, wide), {0, 0.5, 1});
  expect(eye(2, wide), {1, 0, 0, 1});
  expect(from_values<bool>({true, false}, {2, 1}), {1, 0});

  float buffer[2] = {1, 2};
  assign(wrap(buffer, {2}), 3);
  expect(buffer[1] == 3);
  expect(to_device(contiguous(clone(cast(x, DType::bf16))), cpu()), {7, 7});
  std::ostringstream out;
  out << x << x.shape() << x.dtype();
  expect(out.str().starts_with(to_string(x)));
}

void use_keys() {
  const Key key = Key(1).fold(2).fold("three");
  expect(Key(key.bits()) == key);
  expect_shape(uniform(key, {2}, {DType::f64}), {2});
  expect_shape(normal(key, {2}, {DType::f64}), {2});
  expect(randint(key, {2}, 4, 5, cpu()), {4, 4});
  expect(bernoulli(key, {2}, 1, cpu()), {1, 1});
  expect(sum(permutation(key, 4, cpu())), {6});
  expect(categorical(key, from_values<float>({-99, 99})), {1});
  expect(max(dropout(key, ones({99}), 0.5)), {2});
}

void use_named_tensors() {
  NamedTensors all{{"a.x", zeros({2})}};
  all.add({.name = "b", .tensor = zeros({3}), .aliases = {"c"}});
  all.add_all({{"x", zeros({1})}}, "d.");
  expect(all.size() == 3 && !all.empty() && all.numel() == 6 && all.contains("d.x"));
  expect(all.without(all.matching("*.x")).begin()->name == "b" && all.begin() != all.end());
  expect(all.filter([](const NamedTensor& entry) { return entry.aliases.empty(); }).size() == 2);
  assign(all, {{"c", ones({3})}, {"e", ones({1})}},
         AssignOptions{.allow_missing = true, .allow_extra = true});
  expect(all.at("b"), {1, 1, 1});

  Average average;
  average.add({{"x", full({1}, 1)}});
  average.add({{"x", full({1}, 2)}});
  expect(average.mean().at("x"), {1.5});
}

void use_runtime() {
  set_threads(2);
  expect(threads() == 2);
  set_memory_limit(1 << 20);
  expect(memory_limit() == 1 << 20);
  expect_error([] { zeros({1 << 20}); });
  set_memory_limit(0);
  release_cached_memory();
  const MemoryStats memory = memory_stats();
  expect(memory.peak_bytes >= memory.live_bytes && memory.cached_bytes >= 0);
  const CpuInfo info = cpu_info();
  expect(!info.vector_target.empty() && !info.blas_kernel.empty());
  static_assert(std::is_same_v<decltype(info.tile_kernel), decltype(info.bf16_products)>);

  const Tensor x = ones({4, 4});
  Profiler profiler;
  matmul(x, x);
  profiler.stop();
  const ProfileRow row = profiler.by_op().at(0);
  expect(row.name == "matmul" && row.calls == 1 && row.flops == 128);
  expect(row.seconds >= 0 && row.bytes > 0 && profiler.by_module().size() <= 1);
  expect(!profiler.table(4).empty() && !profiler.chrome_trace().empty());

  expect_error([] {
    const Frame frame("mine", Where());
    fail("no");
  });
  expect(Error("here", "why").reason() == std::string("why"));
  const std::runtime_error plain = Error("why");
  expect(plain.what() == std::string("why"));
}

}  // namespace

void use_tensors() {
  use_shapes();
  use_factories();
  use_keys();
  use_named_tensors();
  use_runtime();
}

}  // namespace reel::compatibility
