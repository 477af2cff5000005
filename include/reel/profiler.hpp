#pragma once

#include <memory>
#include <string>
#include <vector>

#include "reel/error.hpp"
#include "reel/shape.hpp"

namespace reel {

namespace detail {
struct Timeline;
}

/// What one op, or one module, cost in all. No time is counted in two rows.
struct ProfileRow {
  std::string name{};
  Dim calls = 0;
  double seconds = 0;
  /// Those of matrix products and attention. Other arithmetic is not counted.
  double flops = 0;
  /// The size of what the kernels were given to read and write.
  double bytes = 0;
};

/// Records the ops that this thread runs, from its construction until `stop` or its end.
/// Use it on that thread alone.
class Profiler {
 public:
  /// Throws if another is recording on this thread.
  explicit Profiler(Where where = {});
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;
  ~Profiler();

  void stop();

  /// Slowest first. A composed op counts as one, and "backward of linear" apart from "linear".
  std::vector<ProfileRow> by_op() const;
  /// Slowest first: forward and backward of the ops that each module calls itself.
  std::vector<ProfileRow> by_module() const;

  /// The first `rows` of both, with GFLOP/s and GB/s, then the current and the peak memory.
  std::string table(Dim rows = 16) const;
  /// Every call and the memory in use, as JSON for chrome://tracing or Perfetto.
  std::string chrome_trace() const;

 private:
  std::unique_ptr<detail::Timeline> timeline_;
};

}  // namespace reel
