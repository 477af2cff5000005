// The two verbs that put a file's lines in order for a query: search and rerank.
#include <fmt/format.h>

#include <algorithm>

#include "embedding_source.hpp"
#include "reel/io.hpp"
#include "text_flags.hpp"
#include "verbs.hpp"

namespace cli {
namespace {

struct RankingFlags {
  TextFlags text{};
  std::string query{};
  Dim top = 0;
  // For search alone.
  std::string query_prefix{};
  std::string embeddings{};
};

bool is_blank(const std::string& text) {
  return text.find_first_not_of(" \t") == std::string::npos;
}

/// Prints the best of the hits that `rank` finds in each chunk, and holds no others.
void print_best(const RankingFlags& flags,
                const std::function<std::vector<reel::nn::Hit>(const TextChunk&)>& rank,
                const std::function<void()>& check = {}) {
  struct Found {
    double score;
    Dim line;
    std::string text;
  };
  std::vector<Found> best;
  for_each_chunk(flags.text, Columns::texts, [&](const TextChunk& chunk) {
    const Dim earlier = std::ssize(best);
    for (const auto [index, score] : rank(chunk)) {
      if (!is_blank(chunk.texts[index]))
        best.push_back({score, chunk.lines[index], chunk.texts[index]});
    }
    std::inplace_merge(best.begin(), best.begin() + earlier, best.end(),
                       [](const Found& a, const Found& b) { return a.score > b.score; });
    if (flags.top > 0 && std::ssize(best) > flags.top) best.resize(flags.top);
  });
  if (check) check();
  for (const auto& [score, line, text] : best) {
    program::print_json({{"line", line}, {"score", score}, {"text", text}});
  }
}

void run_rerank(const RankingFlags& flags, const Frontend& frontend) {
  const auto model = open_text_model(locate(flags.text.model, frontend), reel::nn::Task::classify);
  print_best(flags, [&](const TextChunk& chunk) {
    return reel::nn::rerank(model, flags.query, chunk.texts, chunk.input);
  });
}

/// The rows that `embed` wrote for a file, which are read in step with its texts.
class StoredEmbeddings {
 public:
  StoredEmbeddings(const RankingFlags& flags, const reel::nn::TextModel& model)
      : flags_(flags),
        file_(flags.embeddings),
        stored_(reel::load_metadata(flags.embeddings)),
        source_(model) {
    const auto found = file_.shapes().find("embeddings");
    if (found == file_.shapes().end() || found->second.size() != 2) {
      throw reel::Error(fmt::format("'{}' has no matrix named embeddings", flags.embeddings));
    }
    rows_ = found->second[0];
    // This may be meant: the same model can be loaded in another dtype.
    if (source_.differs(stored_, EmbeddingSource::weights_key)) {
      fmt::print(stderr, "{} was made with other weights, so the scores may mean nothing\n",
                 flags.embeddings);
    }
  }

  reel::Tensor next(const std::vector<std::string>& texts) {
    const Dim count = std::ssize(texts);
    source_.add(texts);
    used_ += count;
    if (used_ > rows_) require_all_used();
    return file_.read("embeddings", used_ - count, used_);
  }

  void require_same_texts() const {
    require_all_used();
    if (!source_.differs(stored_, EmbeddingSource::texts_key)) return;
    throw reel::Error(
        fmt::format("'{}' was made from other texts than those of '{}'; embed it again",
                    flags_.embeddings, flags_.text.file));
  }

 private:
  void require_all_used() const {
    if (used_ == rows_) return;
    throw reel::Error(fmt::format("'{}' has {} rows, and '{}' has {} texts; embed it again",
                                  flags_.embeddings, rows_, flags_.text.file,
                                  used_ > rows_ ? "more" : "fewer"));
  }

  const RankingFlags& flags_;
  reel::TensorFile file_;
  reel::Metadata stored_;
  EmbeddingSource source_;
  Dim rows_ = 0;
  Dim used_ = 0;
};

void run_search(const RankingFlags& flags, const Frontend& frontend) {
  const auto model = open_text_model(locate(flags.text.model, frontend), reel::nn::Task::embed);
  std::optional<StoredEmbeddings> stored;
  if (!flags.embeddings.empty()) stored.emplace(flags, model);
  const auto rank = [&](const TextChunk& chunk) {
    reel::nn::InputOptions documents = chunk.input;
    if (documents.prefix.empty()) documents.prompt = "document";
    return reel::nn::search(
        model, flags.query,
        stored ? stored->next(chunk.texts) : reel::nn::embed(model, chunk.texts, documents),
        flags.top + std::count_if(chunk.texts.begin(), chunk.texts.end(), is_blank),
        {.prefix = flags.query_prefix, .max_length = documents.max_length});
  };
  print_best(flags, rank, [&] {
    if (stored) stored->require_same_texts();
  });
}

std::shared_ptr<RankingFlags> add_ranking_flags(CLI::App& verb, Dim top, const char* about_top) {
  auto flags = std::make_shared<RankingFlags>(RankingFlags{.top = top});
  add_lines_flags(verb, flags->text, Columns::texts);
  add_text(verb, "--query", flags->query, "What to look for")->required();
  verb.add_option("--top", flags->top, about_top)->transform(program::whole_number(1));
  return flags;
}

}  // namespace

void define_rerank(CLI::App& verb, const Frontend& frontend) {
  const auto flags = add_ranking_flags(verb, 0, "How many lines to print; by default all");
  add_json_flag(verb);
  program::set_action(verb, [flags, &frontend] { run_rerank(*flags, frontend); });
}

void define_search(CLI::App& verb, const Frontend& frontend) {
  const auto flags = add_ranking_flags(verb, 10, "How many lines to print; by default 10");
  add_text(verb, "--embeddings", flags->embeddings, "What embed wrote for this file and model");
  add_text(verb, "--prefix", flags->text.input.prefix,
           "What to put before each of the file's texts");
  add_text(verb, "--query-prefix", flags->query_prefix, "What to put before the query");
  add_json_flag(verb);
  program::set_action(verb, [flags, &frontend] { run_search(*flags, frontend); });
}

}  // namespace cli
