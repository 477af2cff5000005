#include <fmt/ranges.h>

#include <span>

#include "common_flags.hpp"
#include "json_line.hpp"
#include "reel/runtime.hpp"
#include "verbs.hpp"

namespace cli {
namespace {

struct InfoFlags {
  ModelFlags model{};
  bool json = false;
};

/// Prints each fact as a row, and keeps it for the line of JSON.
class Report {
 public:
  void add(const char* label, const std::string& shown, const char* key, program::JsonValue value) {
    fmt::print("{:<18}{}\n", label, shown);
    fields_.emplace_back(key, std::move(value));
  }
  void add_text(const char* label, const char* key, const std::string& text) {
    add(label, text, key, text);
  }
  void add_count(const char* label, const char* key, Dim count) {
    add(label, std::to_string(count), key, count);
  }

  const program::JsonFields& fields() const { return fields_; }

 private:
  program::JsonFields fields_;
};

std::string in_bytes(Dim count) {
  auto size = static_cast<double>(count);
  for (const char* unit : {"bytes", "kB", "MB", "GB"}) {
    if (size < 999.5) return fmt::format("{:.3g} {}", size, unit);
    size /= 1000;
  }
  return fmt::format("{:.1f} TB", size);
}

void describe_cpu(Report& report) {
  const reel::CpuInfo cpu = reel::cpu_info();
  report.add_count("Threads", "threads", reel::threads());
  report.add_text("Vector kernels", "vector_target", cpu.vector_target);
  report.add_text("OpenBLAS kernels", "blas_kernel", cpu.blas_kernel);
  report.add("bf16 products", cpu.bf16_products ? "yes" : "no", "bf16_products", cpu.bf16_products);
  std::vector<std::string> in_use;
  std::string rows;
  for (const reel::MatrixEngine& engine : cpu.matrix_engines) {
    if (engine.in_use) in_use.push_back(engine.name);
    if (!rows.empty()) rows += fmt::format("\n{:18}", "");
    rows += fmt::format("{}: {}{}", engine.name, engine.description, engine.in_use ? "" : " (off)");
  }
  report.add("Matrix engines", rows, "matrix_engines", in_use);
}

void describe_head(const reel::nn::Head& head, Report& report) {
  report.add_text("Task", "task", task_name(head.task));
  if (head.labels.empty()) return;
  const auto shown = std::span(head.labels).first(std::min<std::size_t>(head.labels.size(), 8));
  report.add("Labels",
             fmt::format("{}: {}{}", head.labels.size(), fmt::join(shown, ", "),
                         shown.size() < head.labels.size() ? ", ..." : ""),
             "labels", head.labels);
}

void describe_model(const reel::nn::PretrainedInfo& model, reel::DType dtype, Report& report) {
  const reel::nn::StackOptions& stack = model.stack;
  report.add_text("Model", "model", model.folder);
  if (!model.adapter_folder.empty()) report.add_text("Adapter", "adapter", model.adapter_folder);
  report.add_text("Family", "family", model.family);
  report.add_count("Parameters", "parameters", model.parameters);
  report.add_count("Layers", "layers", stack.depth);
  report.add_count("Width", "dim", stack.dim);
  report.add_count("Feed-forward", "ff_dim", stack.ff_dim);
  report.add_count("Heads", "heads", stack.heads);
  report.add_count("Key/value heads", "kv_heads", stack.kv_heads);
  report.add_count("Head width", "head_dim", stack.head_dim);
  if (model.vocab > 0) report.add_count("Vocabulary", "vocab", model.vocab);
  report.add_count("Context", "context_length", model.context_length);
  report.add_text("Stored as", "stored_dtype", to_string(model.stored_dtype));

  const bool is_as_stored = dtype == reel::DType::f32 && model.weight_bytes < 4 * model.parameters;
  report.add("Weights' memory",
             fmt::format("{} as {}", in_bytes(model.weight_bytes),
                         is_as_stored ? "stored" : to_string(dtype)),
             "weight_bytes", model.weight_bytes);
  if (model.decoder_depth > 0) {
    report.add_count("Decoder's layers", "decoder_layers", model.decoder_depth);
  }
  if (model.kind == reel::nn::ModelKind::text_encoder) {
    report.add_count("Longest text", "max_length", model.text.max_length);
  }
  if (model.head) describe_head(*model.head, report);
  if (model.kind != reel::nn::ModelKind::language_model) return;
  const Dim cache =
      2 * stack.depth * stack.kv_heads * stack.head_dim * size_of(compute_dtype(dtype));
  report.add("KV cache",
             fmt::format("{} for each token, {} for a full context", in_bytes(cache),
                         in_bytes(cache * model.context_length)),
             "cache_bytes_per_token", cache);
}

void run_info(const InfoFlags& flags, const Frontend& frontend) {
  Report report;
  if (!flags.model.model.empty()) {
    const ModelSource source = locate(flags.model, frontend);
    describe_model(reel::nn::Pretrained::inspect(source.path, source.options), source.options.dtype,
                   report);
    fmt::print("\n");
  }
  describe_cpu(report);
  if (flags.json) program::print_json(report.fields());
}

}  // namespace

void define_info(CLI::App& verb, const Frontend& frontend) {
  const auto flags = std::make_shared<InfoFlags>();
  add_model_flags(verb, flags->model)->required(false);
  add_weights_flag(verb, flags->model);
  add_json_flag(verb, flags->json);
  program::set_action(verb, [flags, &frontend] { run_info(*flags, frontend); });
}

}  // namespace cli
