#include <algorithm>
#include <set>

#include "support/checks.hpp"

namespace reel::test {
namespace {

using Ids = std::vector<Dim>;

/// Example i is i + 1 over and over, from 1 to 20 times on one side and about as often on the
/// other.
std::vector<Sequences> pairs(Dim count) {
  std::vector<Sequences> sides(2);
  for (Dim i = 0; i < count; ++i) {
    sides[0].emplace_back(1 + i * 7 % 20, i + 1);
    sides[1].emplace_back(1 + i * 7 % 20 + i % 3, i + 1);
  }
  return sides;
}

std::vector<Ids> epoch_of(TokenBatches& batches, Dim epoch) {
  std::vector<Ids> examples;
  examples.reserve(batches.per_epoch());
  for (Dim i = 0; i < batches.per_epoch(); ++i) {
    examples.push_back(batches.at(epoch * batches.per_epoch() + i).examples);
  }
  return examples;
}

TEST_CASE("sequences are padded on either side, with a mask of the real tokens") {
  const Sequences sequences{{1, 2, 3}, {}, {9}};
  const Padded right = pad_sequences(sequences, {.id = 9});
  CHECK(same_bits(right.ids, i64({1, 2, 3, 9, 9, 9, 9, 9, 9}, {3, 3})));
  CHECK(cast(right.mask, DType::i64).to_vector<Dim>() == Ids{1, 1, 1, 0, 0, 0, 1, 0, 0});
  const Padded left = pad_sequences(sequences, {.left = true});
  CHECK(left.ids.to_vector<Dim>() == Ids{1, 2, 3, 0, 0, 0, 0, 0, 9});
  CHECK(same_bits(left.mask, left.ids != 0));
  CHECK(pad_sequences({}).ids.shape() == Shape{0, 0});
}

TEST_CASE("an epoch has each example once, within the budget and with little padding") {
  const std::vector<Sequences> sides = pairs(600);
  TokenBatches batches(Key(1), sides, 128);
  Ids seen;
  Dim cells = 0;
  Dim real = 0;
  for (Dim position = 0; position < batches.per_epoch(); ++position) {
    const TokenBatch batch = batches.at(position);
    seen.insert(seen.end(), batch.examples.begin(), batch.examples.end());
    for (std::size_t side = 0; side < 2; ++side) {
      Sequences rows;
      for (const Dim example : batch.examples) rows.push_back(sides[side][example]);
      CHECK(same_bits(batch.sides[side].ids, pad_sequences(rows).ids));
      CHECK(batch.sides[side].ids.numel() <= 128);
      cells += batch.sides[side].ids.numel();
      real += sum(cast(batch.sides[side].mask, DType::i64)).item<Dim>();
    }
  }
  std::sort(seen.begin(), seen.end());
  CHECK(seen == arange(0, 600).to_vector<Dim>());
  CHECK(real > cells * 9 / 10);
  CHECK(cells > batches.per_epoch() * 2 * 128 * 8 / 10);
}

TEST_CASE("each epoch and each key groups and orders the examples anew") {
  TokenBatches batches(Key(1), pairs(600), 64);
  TokenBatches others(Key(2), pairs(600), 64);
  const std::vector<Ids> first = epoch_of(batches, 0);
  for (const std::vector<Ids>& again : {epoch_of(batches, 1), epoch_of(others, 0)}) {
    CHECK(std::set(first.begin(), first.end()) != std::set(again.begin(), again.end()));
    CHECK_FALSE(std::equal(first.begin(), first.end(), again.begin(),
                           [](const Ids& a, const Ids& b) { return a.size() == b.size(); }));
  }
}

TEST_CASE("a run that resumes after any batch gets the batches of the straight run") {
  const Sequences five{{1}, {2}, {3}, {4}, {5}};
  TokenBatches straight(Key(3), {five}, 2);
  REQUIRE(straight.per_epoch() == 3);
  for (Dim position = 0; position < 10; ++position) {
    CHECK(TokenBatches(Key(3), {five}, 2).at(position).examples == straight.at(position).examples);
  }
}

TEST_CASE("token batches refuse what they cannot hold") {
  const Sequences two{{1}, {1, 2, 3}};
  CHECK_REFUSED(TokenBatches(Key(1), {two}, 2), "example 1 has 3 tokens, but max_tokens is 2");
  CHECK_REFUSED(TokenBatches(Key(1), {two, Sequences(1)}, 8),
                "one side has 2 sequences and another 1");
  CHECK_REFUSED(TokenBatches(Key(1), {}, 8), "no examples");
  CHECK_REFUSED(TokenBatches(Key(1), {two}, 0), "max_tokens must be positive");
  CHECK_REFUSED(TokenBatches(Key(1), {two}, 8).at(-1), "must not be negative");
}

}  // namespace
}  // namespace reel::test
