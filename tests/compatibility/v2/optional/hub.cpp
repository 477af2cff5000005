// reel::hub, as version 2.0 has it. It stays offline.
#include <reel/hub.hpp>

#include "../../v1/expect.hpp"

int main(int argc, char** argv) {
  using namespace reel::compatibility;
  const std::string files = argc == 2 ? argv[1] : "";
  const auto show = [](const reel::hub::Progress& p) {
    std::cerr << p.file << p.bytes << p.total_bytes;
  };
  const reel::hub::Options options{
      .revision = "main", .weights = false, .base = false, .offline = true, .progress = show};
  expect(reel::hub::resolve(files, options) == files);
  expect_error([&] { reel::hub::resolve("no-such-owner/no-such-model", options); });
  return failures == 0 ? 0 : 1;
}
