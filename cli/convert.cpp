#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <iostream>

#include "common_flags.hpp"
#include "json_line.hpp"
#include "reel/train/calibrate.hpp"
#include "reel/train/outputs.hpp"
#include "verbs.hpp"

namespace cli {
namespace {

struct ConvertFlags {
  ModelFlags model{};
  std::string type = "q8_0";
  std::string out{};
  reel::train::CalibrationOptions calibration{};
  bool json = false;
};

void run_convert(const ConvertFlags& flags, const Frontend& frontend) {
  using reel::nn::Pretrained;
  const reel::DType dtype = weight_dtype_named(flags.type);
  const bool is_gguf = flags.out.ends_with(".gguf");
  const bool calibrates = !flags.calibration.data.empty();
  // These need no model, and so come before any download.
  if (calibrates && !is_quantized(dtype)) throw reel::Error("--calibrate needs a quantized --type");
  is_gguf ? reel::train::require_free_file(flags.out)
          : reel::train::require_free_folder(flags.out, {"config.json"});

  ModelSource source = locate(flags.model, frontend);
  const reel::nn::PretrainedInfo info = Pretrained::inspect(source.path, source.options);
  if (is_gguf && info.kind != reel::nn::ModelKind::language_model) {
    throw reel::Error(
        fmt::format("{} has an encoder, which reel does not write as GGUF; give a folder as --out",
                    info.family));
  }
  const bool has_few_bits = size_of(dtype, 256) < 256;
  if (is_quantized(info.stored_dtype) && has_few_bits &&
      (info.stored_dtype != dtype || !info.adapter_folder.empty())) {
    fmt::print(
        stderr, "The weights are {} already, and lose more in a second rounding{}\n",
        to_string(info.stored_dtype),
        info.adapter_folder.empty() ? "" : ", which undoes much of the adapter; q8_0 keeps it");
  }
  // Narrow weights stay in their file, unless an adapter is to be added into them.
  source.options.dequantize = calibrates && !info.adapter_folder.empty();
  const bool is_narrow = is_storage_only(info.stored_dtype) && !is_quantized(info.stored_dtype);
  const bool is_folder = std::filesystem::is_directory(info.folder);
  if (is_narrow && is_folder && info.adapter_folder.empty())
    source.options.dtype = info.stored_dtype;
  Pretrained pretrained = Pretrained::load(source.path, source.options);
  if (!is_gguf) reel::train::require_free_folder(flags.out, pretrained.check_save(flags.out));

  if (calibrates) {
    reel::train::CalibrationOptions options = flags.calibration;
    options.progress = frontend.progress;
    options.warnings = &std::cerr;
    reel::train::quantize_calibrated(pretrained, dtype, options);
  }
  is_gguf ? pretrained.save_gguf(flags.out, {.dtype = dtype}) : pretrained.save(flags.out, {dtype});
  const reel::nn::PretrainedInfo written = Pretrained::inspect(flags.out, {.dtype = dtype});
  fmt::print("The model is in {}, with {:.1f} MB of weights\n", flags.out,
             static_cast<double>(written.weight_bytes) / 1e6);
  if (!flags.json) return;
  program::print_json({{"out", flags.out},
                       {"stored_dtype", to_string(written.stored_dtype)},
                       {"parameters", info.parameters},
                       {"weight_bytes", written.weight_bytes}});
}

}  // namespace

void define_convert(CLI::App& verb, const Frontend& frontend) {
  const auto flags = std::make_shared<ConvertFlags>();
  add_model_flags(verb, flags->model);
  add_dtype(verb, "--type", flags->type, "The weights' dtype")->capture_default_str();
  add_text(verb, "--out", flags->out, "A new file that ends in .gguf, or else a folder")
      ->required();
  CLI::Option* text = add_text(verb, "--calibrate", flags->calibration.data,
                               "Sample text, for which the weights are rounded with less loss");
  verb.add_option("--calibration-tokens", flags->calibration.tokens, "The most to use of that text")
      ->transform(program::whole_number(1))
      ->needs(text)
      ->capture_default_str();
  add_json_flag(verb, flags->json);
  program::set_action(verb, [flags, &frontend] { run_convert(*flags, frontend); });
}

}  // namespace cli
