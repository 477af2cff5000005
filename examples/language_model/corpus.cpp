#include "corpus.hpp"

#include <filesystem>
#include <set>

namespace example {
namespace {

namespace fs = std::filesystem;

std::string read_whole_lines(const std::string& path) {
  std::string text;
  for (const std::string& line : reel::read_lines(path)) text += line + '\n';
  return text;
}

std::string read_own_docs() {
  const fs::path root = REEL_SOURCE_DIR;
  std::set<fs::path> files;
  for (const char* folder : {"docs", "include"}) {
    if (!fs::is_directory(root / folder)) {
      reel::fail(fmt::format("the default text is gone from {}: name a file with --text",
                             (root / folder).string()));
    }
    for (const fs::path& path : fs::recursive_directory_iterator(root / folder)) {
      if (path.extension() == ".md" || path.extension() == ".hpp") files.insert(path);
    }
  }
  std::string text;
  for (const fs::path& file : files) text += read_whole_lines(file.string());
  return text;
}

}  // namespace

Corpus read_corpus(const std::string& path, Dim context) {
  const std::string name = path.empty() ? "reel's docs and headers" : path;
  const std::string text = path.empty() ? read_own_docs() : read_whole_lines(path);
  if (text.find_first_not_of(" \t\n") == std::string::npos)
    reel::fail(fmt::format("{} is empty", name));

  const Vocabulary vocabulary(text);
  const Tensor ids = reel::from_values(vocabulary.encode(text));
  const Dim length = ids.size(0);
  const Dim needed = 10 * (context + 1);
  if (length < needed) {
    reel::fail(fmt::format("{} is too short: it has {} characters, and training needs {}", name,
                           length, needed));
  }
  const Dim cut = length * 9 / 10;
  return {name, vocabulary, slice(ids, 0, 0, cut), slice(ids, 0, cut, length),
          train::fingerprint(std::vector{text})};
}

}  // namespace example
