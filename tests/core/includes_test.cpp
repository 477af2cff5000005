// The layering of the code, as a rule on what each folder may include.
#include <algorithm>
#include <filesystem>

#include "support/checks.hpp"

namespace reel::test {
namespace {

namespace fs = std::filesystem;
using Prefixes = std::vector<std::string>;

struct Rule {
  Prefixes folders;
  /// Beside these, every folder may include the standard library.
  Prefixes allowed;
  Prefixes but_not{};
};

const std::vector<Rule> rules{
    {{"include/reel/reel.hpp"},
     {"reel/"},
     {"reel/extend.hpp", "reel/hub.hpp", "reel/media.hpp", "reel/mpi.hpp", "reel/train"}},
    {{"include/reel/nn/"}, {"reel/"}, {"reel/extend.hpp", "reel/optim/"}},
    {{"include/reel/optim/"}, {"reel/"}, {"reel/nn/"}},
    {{"include/reel/train"}, {"reel/"}, {"reel/extend.hpp"}},
    {{"include/"}, {"reel/"}, {"reel/nn/", "reel/optim/"}},
    {{"src/core/"},
     {"core/", "reel/", "fmt/", "cxxabi.h", "pthread.h"},
     {"reel/ops/", "reel/nn/", "reel/optim/"}},
    {{"src/dtypes/"}, {"core/codecs.hpp", "dtypes/", "reel/shape.hpp"}},
    {{"src/cpu/"},
     {"cpu/",           "core/",        "dtypes/",        "reel/device.hpp",  "reel/dtype.hpp",
      "reel/error.hpp", "reel/key.hpp", "reel/modes.hpp", "reel/runtime.hpp", "reel/token_draw.hpp",
      "reel/shape.hpp", "fmt/",         "hwy/",           "cblas.h",          "omp.h",
      "sys/",           "unistd.h",     "pthread.h",      "sched.h",          "xmmintrin.h",
      "cpuid.h"},
     {"core/tensor_impl.hpp", "core/storage.hpp"}},
    {{"src/autograd/"}, {"core/", "autograd/", "reel/", "fmt/"}, {"reel/nn/", "reel/optim/"}},
    {{"src/ops/"},
     {"core/", "autograd/", "dtypes/", "ops/", "reel/", "fmt/"},
     {"reel/nn/", "reel/optim/"}},
    {{"src/optim/"},
     {"core/", "autograd/", "dtypes/moment_codes.hpp", "ops/rounded_copy.hpp", "optim/", "reel/",
      "fmt/"},
     {"reel/nn/"}},
    {{"src/debug/"}, {"core/", "autograd/", "reel/", "fmt/", "nlohmann/"}, {"reel/nn/"}},
    {{"src/io/"},
     {"core/", "io/", "reel/", "fmt/", "nlohmann/", "sys/", "fcntl.h", "iconv.h", "unistd.h",
      "utf8proc.h", "zlib.h"},
     {"reel/nn/"}},
    {{"src/text/"},
     {"core/", "io/", "text/", "reel/", "fmt/", "pcre2.h", "utf8proc.h"},
     {"reel/nn/"}},
    {{"src/train/"},
     {"core/lifetime.hpp", "core/require.hpp", "io/", "tasks/inputs.hpp", "text/files/version1.hpp",
      "train/", "reel/", "fmt/", "csv.h", "utf8proc.h", "sys/", "fcntl.h", "unistd.h"},
     {"reel/extend.hpp"}},
    {{"src/hub/"},
     {"core/", "io/", "hub/", "reel/", "fmt/", "curl/", "openssl/", "sys/", "strings.h",
      "unistd.h"},
     {"reel/nn/"}},
    {{"src/media/"},
     {"core/", "io/", "media/", "reel/", "fmt/", "jpeglib.h", "jerror.h", "png.h", "zlib.h",
      "sndfile.h", "mpg123.h", "soxr.h", "kissfft/"},
     {"reel/nn/"}},
    {{"src/mpi/"},
     {"core/", "autograd/", "mpi/", "reel/", "fmt/", "cpu/threads/cpu_quota.hpp", "mpi.h", "omp.h",
      "sched.h"},
     {"reel/nn/"}},
    {{"modules/layers/"},
     {"layers/", "core/lifetime.hpp", "core/require.hpp", "reel/", "fmt/"},
     {"reel/extend.hpp"}},
    {{"modules/models/"},
     {"layers/", "models/", "core/lifetime.hpp", "core/require.hpp", "reel/", "fmt/"},
     {"reel/extend.hpp"}},
    {{"modules/generate/"},
     {"layers/", "generate/", "core/lifetime.hpp", "core/require.hpp", "reel/", "fmt/"},
     {"reel/extend.hpp"}},
    {{"modules/pretrained/"},
     {"layers/", "models/stack_options.hpp", "models/task_head.hpp", "pretrained/",
      "core/lifetime.hpp", "core/require.hpp", "io/folders.hpp", "io/gguf.hpp", "io/header.hpp",
      "io/json.hpp", "io/settings.hpp", "text/files/", "reel/", "fmt/", "nlohmann/", "pcre2.h"},
     {"reel/extend.hpp"}},
    {{"modules/tasks/"},
     {"tasks/", "core/require.hpp", "text/tag_spans.hpp", "text/unicode.hpp", "reel/", "fmt/"},
     {"reel/extend.hpp"}},
    {{"cli/", "examples/", "benchmarks/"},
     {""},
     {"core/", "cpu/", "autograd/", "ops/", "optim/", "io/", "text/"}},
};

bool starts_with_any(const std::string& text, const Prefixes& prefixes) {
  return std::any_of(prefixes.begin(), prefixes.end(),
                     [&](const std::string& prefix) { return text.starts_with(prefix); });
}

/// The first rule that covers the file decides. A file that none covers may include nothing.
bool may_include(const std::string& file, const std::string& header) {
  if (header.find_first_of("./") == std::string::npos) return true;
  if (header.find("..") != std::string::npos) return false;
  if (header == "reel/reel.hpp") return starts_with_any(file, {"cli/", "examples/", "benchmarks/"});
  for (const Rule& rule : rules) {
    if (!starts_with_any(file, rule.folders)) continue;
    return starts_with_any(header, rule.allowed) && !starts_with_any(header, rule.but_not);
  }
  return false;
}

TEST_CASE("the include rules refuse what crosses a layer") {
  CHECK_FALSE(may_include("include/reel/tensor.hpp", "fmt/format.h"));
  CHECK_FALSE(may_include("src/cpu/gemm.cpp", "reel/tensor.hpp"));
  CHECK_FALSE(may_include("src/ops/math.cpp", "cpu/paths.hpp"));
  CHECK_FALSE(may_include("src/optim/adam.cpp", "reel/reel.hpp"));
  CHECK_FALSE(may_include("modules/layers/linear.cpp", "reel/extend.hpp"));
  CHECK_FALSE(may_include("modules/layers/linear.cpp", "models/sublayer.hpp"));
  CHECK_FALSE(may_include("examples/classifier/main.cpp", "../../src/core/view.hpp"));
}

TEST_CASE("each folder includes only what its layer may") {
  for (const char* folder : {"include", "src", "modules", "cli", "examples", "benchmarks"}) {
    for (const auto& entry : fs::recursive_directory_iterator(fs::path(REEL_SOURCE_DIR) / folder)) {
      if (entry.path().extension() != ".hpp" && entry.path().extension() != ".cpp") continue;
      const std::string file = entry.path().lexically_relative(REEL_SOURCE_DIR).generic_string();
      for (const std::string& line : read_lines(entry.path().string())) {
        if (!line.starts_with("#include")) continue;
        const std::size_t start = line.find_first_of("<\"") + 1;
        const std::string header = line.substr(start, line.find_first_of(">\"", start) - start);
        CAPTURE(file, header);
        CHECK(may_include(file, header));
      }
    }
  }
}

}  // namespace
}  // namespace reel::test
