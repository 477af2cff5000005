#include "cpu/memory/pool.hpp"

#include "support/checks.hpp"

using namespace reel;
using detail::host::Pool;

TEST_CASE("freed neighbours join, and serve a block of another size") {
  Pool pool;
  std::byte* first = pool.take(4096);
  std::byte* second = pool.take(8192);
  std::byte* third = pool.take(4096);
  pool.give(second, 8192);
  pool.give(first, 4096);
  CHECK(pool.cached() == 4096 + 8192);
  CHECK(pool.take(4096 + 8192) == first);
  CHECK(pool.cached() == 0);
  pool.give(first, 4096 + 8192);
  pool.give(third, 4096);
  pool.trim(0);
  CHECK(pool.cached() == 0);
}

TEST_CASE("a large block goes to the oldest mapping with room, and a small one to the best fit") {
  constexpr Dim mebibyte = 1 << 20;
  Pool pool;
  std::byte* older = pool.take(100 * mebibyte);
  std::byte* newer = pool.take(40 * mebibyte);
  pool.take(60 * mebibyte);
  pool.give(older, 100 * mebibyte);
  pool.give(newer, 40 * mebibyte);
  CHECK(pool.take(mebibyte) == newer);
  CHECK(pool.take(35 * mebibyte) == older);
}

TEST_CASE("trimming to nothing returns written pages that lay behind clean ones") {
  constexpr Dim bytes = Dim{2} << 20;
  Pool pool;
  std::byte* clean = pool.take(bytes);
  std::byte* written = pool.take(bytes);
  std::byte* fence = pool.take(bytes);
  *written = std::byte{1};
  pool.give(clean, bytes);
  pool.trim(0);
  pool.give(written, bytes);
  REQUIRE(pool.take(bytes) == clean);
  pool.trim(0);
  REQUIRE(pool.take(bytes) == written);
  CHECK(*written == std::byte{0});
  for (std::byte* block : {clean, written, fence}) pool.give(block, bytes);
  pool.trim(0);
}

TEST_CASE("blocks keep their contents through any order of taking, giving and trimming") {
  struct Block {
    std::byte* data = nullptr;
    Dim bytes = 0;
  };
  Pool pool;
  std::vector<Block> blocks(40);
  const std::vector<Dim> draws = randint(Key(1), {2000}, 0, Dim{1} << 40).to_vector<Dim>();
  Dim damaged = 0;
  for (const Dim draw : draws) {
    const auto slot = static_cast<std::size_t>(draw % 40);
    Block& block = blocks[slot];
    if (block.data != nullptr) {
      for (Dim i = 0; i < block.bytes; i += 64)
        damaged += block.data[i] != std::byte(slot + 1) ? 1 : 0;
      pool.give(block.data, block.bytes);
    }
    if (draw % 97 == 0) pool.trim(0);
    block.bytes = 64 * (1 + draw / 40 % (draw % 53 == 0 ? 700'000 : 2000));
    block.data = pool.take(block.bytes);
    for (Dim i = 0; i < block.bytes; i += 64) block.data[i] = std::byte(slot + 1);
  }
  CHECK(damaged == 0);
  for (const Block& block : blocks) pool.give(block.data, block.bytes);
  pool.trim(0);
  CHECK(pool.cached() == 0);
}

TEST_CASE("a tensor that no machine can hold is refused, with its size") {
  CHECK_REFUSED(zeros({Dim{1} << 58}), "1152921504606846976");
}
