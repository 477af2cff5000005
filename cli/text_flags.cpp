#include "text_flags.hpp"

#include <fmt/format.h>

#include <iostream>
#include <numeric>

#include "reel/streams.hpp"
#include "reel/train/table.hpp"

namespace cli {
namespace {

constexpr Dim lines_in_chunk = 1024;

reel::LineReader open_lines(const std::string& file) {
  return file == "-" ? reel::LineReader(std::cin, "stdin") : reel::LineReader(file);
}

}  // namespace

std::vector<CLI::Option*> add_column_flags(CLI::App& verb, reel::train::TextColumns& columns,
                                           Columns kind) {
  std::vector<CLI::Option*> added{
      add_text(verb, "--text-column", columns.text,
               "A table's texts: a name, or a number from 1 if it has no header")};
  if (kind == Columns::texts) return added;
  added.push_back(add_text(verb, "--pair-column", columns.pair, "The second text of each pair"));
  if (kind == Columns::pairs) return added;
  added.push_back(verb.add_option("--label-column", columns.labels,
                                  "Its labels or numbers; or a column for each of several")
                      ->check(program::not_empty()));
  return added;
}

void add_text_model_flags(CLI::App& verb, TextFlags& flags, Columns kind) {
  add_model_flags(verb, flags.model);
  add_weights_flag(verb, flags.model);
  verb.add_option("--context", flags.input.max_length,
                  "The most tokens that the model sees at once; by default the folder's")
      ->transform(program::whole_number(4));
  add_column_flags(verb, flags.columns, kind);
}

void add_lines_flags(CLI::App& verb, TextFlags& flags, Columns kind) {
  add_text_model_flags(verb, flags, kind);
  add_text(verb, "--file", flags.file, "A text on each line, - for stdin, or a table")->required();
}

reel::nn::TextModel open_text_model(const ModelSource& source, reel::nn::Task task) {
  using reel::nn::Pretrained;
  reel::nn::PretrainedOptions options = source.options;
  const reel::nn::PretrainedInfo info = Pretrained::inspect(source.path, options);
  require_kind(info, reel::nn::ModelKind::text_encoder);
  if (task == reel::nn::Task::embed) {
    options.head = reel::nn::Head{task};
  } else if (const reel::nn::Task stored = info.head.value().task; stored != task) {
    throw reel::Error(fmt::format(
        "the model's head is for {}, not for {}; {}", task_name(stored), task_name(task),
        task == reel::nn::Task::answer
            ? "choose one that was trained to answer"
            : fmt::format("train one with finetune --task {}", task_name(task))));
  }
  auto tokenizer = load_tokenizer_aside(source);
  Pretrained pretrained = Pretrained::load(source.path, options);
  return {std::move(pretrained), tokenizer.get()};
}

void TextChunk::print(Dim index, program::JsonFields fields) const {
  if (is_table) fields.emplace_back("line", lines[index]);
  program::print_json(fields);
}

std::vector<std::string> lines_of(const std::string& file) {
  reel::LineReader reader = open_lines(file);
  std::vector<std::string> lines;
  for (std::vector<std::string> some; !(some = reader.next(lines_in_chunk)).empty();) {
    lines.insert(lines.end(), some.begin(), some.end());
  }
  return lines;
}

void for_each_chunk(const TextFlags& flags, Columns kind,
                    const std::function<void(const TextChunk&)>& work) {
  std::vector<Dim> lines;
  Dim cut = 0;
  Dim first_cut = 0;
  reel::nn::InputOptions input = flags.input;
  input.on_cut = [&](Dim index) {
    if (cut++ == 0) first_cut = lines[index];
  };
  const bool names_columns = !flags.columns.text.empty() || !flags.columns.pair.empty();
  if (names_columns || reel::train::is_table("", flags.file, {})) {
    reel::train::TableTexts table = reel::train::read_texts(flags.file, flags.columns);
    if (kind == Columns::texts && !table.pairs.empty()) {
      throw reel::Error(
          fmt::format("'{}' has pairs of texts; choose one with --text-column alone", flags.file));
    }
    if (!table.blank_lines.empty() && flags.refuses_blank_rows) {
      throw reel::Error(
          fmt::format("'{}', line {}: a blank row would shift the later results; remove it, or "
                      "give a text on each line of a plain file",
                      flags.file, table.blank_lines[0]));
    }
    if (!table.blank_lines.empty()) {
      fmt::print(stderr, "{}: blank rows, as on line {}, are left out and get no result\n",
                 flags.file, table.blank_lines[0]);
    }
    lines = std::move(table.lines);
    input.pairs = std::move(table.pairs);
    work({table.texts, input, lines, true});
  } else {
    reel::LineReader reader = open_lines(flags.file);
    for (Dim next_line = 1;; next_line += std::ssize(lines)) {
      const std::vector<std::string> texts = reader.next(lines_in_chunk);
      if (texts.empty()) break;
      lines.resize(texts.size());
      std::iota(lines.begin(), lines.end(), next_line);
      work({texts, input, lines, false});
      if (std::fflush(stdout) != 0) throw reel::Error("cannot write to standard output");
    }
  }
  if (cut == 0) return;
  fmt::print(stderr, "{}: {} of the texts are too long and were cut, the first on line {}\n",
             flags.file, cut, first_cut);
}

program::JsonFields SpanFields::operator()(const reel::nn::TextSpan& span) {
  const Dim start = characters_before(span.begin);
  return {{"start", start}, {"end", characters_before(span.end)}, {"score", span.score}};
}

Dim SpanFields::characters_before(Dim byte) {
  for (; bytes_ < byte; ++bytes_) {
    const bool continues = (text_[bytes_] & 0xC0) == 0x80;
    if (!continues) ++characters_;
  }
  return characters_;
}

}  // namespace cli
