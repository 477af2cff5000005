#include <bit>
#include <cfenv>
#include <thread>

#include "cpu/gemm/amx_tiles.hpp"
#include "support/checks.hpp"
#include "support/settings.hpp"

namespace reel::test {
namespace {

using detail::host::EmulatedTiles;
using detail::host::TileConfig;
using detail::host::whole_tiles;

/// Two numbers that bf16 holds exactly, as one word.
std::uint32_t bf16_word(float low, float high) {
  return std::bit_cast<std::uint32_t>(low) >> 16 | std::bit_cast<std::uint32_t>(high);
}

/// Runs `tdpbf16ps` on one row and one column.
float tile_dot(float sum, const std::vector<std::uint32_t>& left,
               const std::vector<std::uint32_t>& right) {
  const auto steps = static_cast<std::uint8_t>(left.size());
  EmulatedTiles::configure({.palette = 1,
                            .row_bytes = {4, static_cast<std::uint16_t>(4 * steps), 4},
                            .rows = {1, 1, steps}});
  EmulatedTiles::load<0>(&sum, 0);
  EmulatedTiles::load<1>(left.data(), 0);
  EmulatedTiles::stream<2>(right.data(), 4);
  EmulatedTiles::multiply_add_bf16<0, 1, 2>();
  EmulatedTiles::store<0>(&sum, 0);
  return sum;
}

TEST_CASE("emulated tiles add up as Intel's manual says") {
  const std::uint32_t ones = bf16_word(1, 1);
  CHECK(tile_dot(100, {bf16_word(1, 2), bf16_word(3, 4)}, {bf16_word(5, 6), bf16_word(7, 8)}) ==
        170);
  // The lower halves cancel among themselves, so they do not swallow the upper ones.
  CHECK(tile_dot(0, {bf16_word(0x1p30, 1), bf16_word(-0x1p30, 1)}, {ones, ones}) == 2);
  // A subnormal input counts as zero, and so does a subnormal result.
  CHECK(tile_dot(0, {bf16_word(0x1p-127, 0)}, {bf16_word(0x1p100, 0)}) == 0);
  CHECK(tile_dot(0, {bf16_word(0x1p-100, 0)}, {bf16_word(0x1p-30, 0)}) == 0);

  std::fesetround(FE_UPWARD);
  const float nearest = tile_dot(1, {bf16_word(0x1p-30, 0)}, {ones});
  const int mode = std::fegetround();
  std::fesetround(FE_TONEAREST);
  CHECK(nearest == 1);
  CHECK(mode == FE_UPWARD);
}

TEST_CASE("emulated tiles refuse a configuration on which the hardware faults") {
  const auto configure = [](const std::function<void(TileConfig&)>& spoil) {
    TileConfig config = whole_tiles();
    spoil(config);
    EmulatedTiles::configure(config);
  };
  CHECK_REFUSED(configure([](TileConfig& c) { c.palette = 2; }), "no palette 2");
  CHECK_REFUSED(configure([](TileConfig& c) { c.reserved[13] = 1; }), "reserved");
  CHECK_REFUSED(configure([](TileConfig& c) { c.rows[3] = 17; }), "tile 3 cannot have 17 rows");
  CHECK_REFUSED(configure([](TileConfig& c) { c.row_bytes[3] = 68; }), "of 68 bytes");
  CHECK_REFUSED(configure([](TileConfig& c) { c.rows[7] = 0; }), "tile 7 cannot have 0 rows");
  CHECK_REFUSED(configure([](TileConfig& c) { c.row_bytes[8] = c.rows[8] = 4; }), "tile 8");

  std::array<float, 256> memory{};
  const auto multiply = [] { EmulatedTiles::multiply_add_bf16<0, 1, 2>(); };
  EmulatedTiles::release();
  CHECK_REFUSED(EmulatedTiles::load<0>(memory.data(), 64), "the tiles are not configured");
  configure([](TileConfig& c) { c.row_bytes[5] = c.rows[5] = 0; });
  CHECK_REFUSED(EmulatedTiles::zero<5>(), "tile 5 is not configured");
  CHECK_REFUSED((EmulatedTiles::multiply_add_bf16<0, 1, 1>()), "must differ");
  configure([](TileConfig& c) { c.row_bytes[0] = 6; });
  CHECK_REFUSED(EmulatedTiles::store<0>(memory.data(), 64), "rows of 6 bytes");
  configure([](TileConfig& c) { c.rows[2] = 8; });
  CHECK_REFUSED(multiply(), "do not fit");
  configure([](TileConfig& c) { c.start_row = 16; });
  CHECK_REFUSED(EmulatedTiles::load<0>(memory.data(), 64), "has no row 16");

  configure([](TileConfig&) {});
  std::string elsewhere;
  std::thread([&] { elsewhere = error_of(multiply); }).join();
  CHECK(elsewhere.find("the tiles are not configured") != std::string::npos);
  CHECK(error_of(multiply) == "no error");
}

TEST_CASE("AMX products are right after another library has changed the thread's tiles") {
  const UseSettings settings({.threads = 1,
                              .blas_only = false,
                              .emulates_bf16 = true,
                              .bf16_instructions = detail::Bf16Instructions::amx});
  const Tensor x = cast(randint(Key(1), {48, 48}, -3, 4), DType::f32);
  const Tensor want = matmul(x, x);
  const MixedPrecision mixed;
  CHECK(same_bits(matmul(x, x), want));
  // Nothing faults with these, but half of each tile would be left out.
  TileConfig halves = whole_tiles();
  for (const int tile : {0, 1, 2, 3, 4, 5}) halves.rows[tile] = 8;
  EmulatedTiles::configure(halves);
  CHECK(same_bits(matmul(x, x), want));
  CHECK(EmulatedTiles::config() != halves);
  EmulatedTiles::release();
  CHECK(same_bits(matmul(x, x), want));
}

TEST_CASE("training on emulated AMX follows f32's loss") {
  const UseSettings settings({.blas_only = false,
                              .emulates_bf16 = true,
                              .bf16_instructions = detail::Bf16Instructions::amx});
  const Tensor tokens = randint(Key(1), {1, 33}, 0, 20);
  const auto losses = [&](Precision precision) {
    const MixedPrecision mixed(precision);
    const nn::LanguageModel model(
        nn::Scope::root({.seed = 1}),
        {.vocab = 20, .max_length = 32, .decoder = {.dim = 32, .depth = 1, .heads = 1}});
    optim::AdamW optimizer(model.parameters(), {.learning_rate = 3e-3});
    std::vector<Tensor> all;
    for (Dim step = 0; step < 30; ++step) {
      const Tensor loss = model.loss(slice(tokens, 1, 0, 32), slice(tokens, 1, 1, 33),
                                     nn::Pass::training(Key(step)));
      optimizer.step(backward(loss, model.parameters()));
      all.push_back(detach(loss));
    }
    return stack(all, 0);
  };
  const Tensor exact = losses(Precision::full);
  const Tensor mixed = losses(Precision::bf16);
  REQUIRE(select(exact, 0, -1).item<double>() < select(exact, 0, 0).item<double>() / 2);
  CHECK_FALSE(same_bits(mixed, exact));
  CHECK_CLOSE(mixed, exact, 2e-3);
}

}  // namespace
}  // namespace reel::test
