// Classifying images, from a folder with a subfolder for each class.
#include <algorithm>
#include <filesystem>
#include <ostream>

#include "core/require.hpp"
#include "reel/nn/tasks.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/joining.hpp"
#include "reel/ops/losses.hpp"
#include "reel/text/scores.hpp"
#include "reel/train/evaluate.hpp"
#include "reel/train/fingerprint.hpp"
#include "train/finetune_identity.hpp"
#include "train/labels.hpp"
#include "train/table_cells.hpp"
#include "train/task_run.hpp"

namespace reel::detail {

using namespace reel::train;

namespace {

using ImageReader = decltype(MediaOptions::read_image);

/// So many images run together, which bounds a step's memory.
constexpr Dim images_in_part = 8;
constexpr std::size_t most_image_files = 10'000'000;

/// The files below a folder, in order, but for those that systems and editors hide there.
std::vector<std::filesystem::path> visible_files(const std::string& folder) {
  namespace fs = std::filesystem;
  std::vector<fs::path> files;
  std::error_code error;
  require(fs::is_directory(folder, error),
          "'{}' is no folder; give one with a subfolder of images for each class", folder);
  fs::recursive_directory_iterator at(folder, fs::directory_options::follow_directory_symlink,
                                      error);
  for (; !error && at != fs::end(at); at.increment(error)) {
    const std::string name = at->path().filename();
    std::error_code unknown;
    if (name.starts_with('.') || name == "__MACOSX" || name == "Thumbs.db" ||
        name == "desktop.ini") {
      at.disable_recursion_pending();
    } else if (!at->is_directory(unknown)) {
      files.push_back(at->path());
    }
    require(files.size() <= most_image_files, "'{}' has over {} files", folder, most_image_files);
    require(at.depth() < 16, "'{}' is over 16 folders deep; does a link lead in a circle?",
            at->path().string());
  }
  require(!error, "cannot list '{}': {}", folder, error.message());
  std::ranges::sort(files);
  return files;
}

/// Each row's texts are its path and the fingerprint of its file. Reading them all now finds the
/// damaged ones before any step.
TextData read_image_folder(const std::string& folder, const ImageReader& read,
                           std::ostream* warnings) {
  require(read != nullptr, "a model of images needs media.read_image, to read its files");
  TextData data{folder};
  std::vector<std::string> others;
  Shape shape;
  for (const std::filesystem::path& path : visible_files(folder)) {
    const std::filesystem::path inner = path.lexically_relative(folder);
    const std::string suffix = folded(path.extension().string());
    if (!inner.has_parent_path() || (suffix != ".jpg" && suffix != ".jpeg" && suffix != ".png")) {
      others.push_back(path);
      continue;
    }
    const std::string label = *inner.begin();
    if (std::distance(inner.begin(), inner.end()) > 2 && folded(label) == "train") {
      refuse("'{}' seems to hold splits, and not classes; give '{}'", folder,
             (std::filesystem::path(folder) / label).string());
    }
    Tensor image;
    try {
      image = read(path);
    } catch (const Error& error) {
      if (warnings != nullptr) *warnings << "Left out: " << error.reason() << '\n';
      continue;
    }
    if (data.rows.empty()) shape = image.shape();
    require(image.shape() == shape,
            "'{}' becomes {}, and the images before it {}; they need one size, as a crop gives",
            path.string(), image.shape(), shape);
    data.rows.push_back({0, {path, fingerprint_of_file(path)}, {label}});
  }
  require(!data.rows.empty(),
          "'{}' has no image that can be read; it needs a subfolder of JPEG or PNG files for each "
          "class",
          folder);
  if (warnings != nullptr && !others.empty()) {
    *warnings << fmt::format(
        "Left out: {} files that are not named .jpg or .png, or are in no subfolder, such as "
        "'{}'\n",
        others.size(), others[0]);
  }
  return data;
}

Tensor images_at(const TextData& data, std::span<const Dim> rows, const ImageReader& read) {
  std::vector<Tensor> images;
  for (const Dim row : rows) images.push_back(read(data.rows[row].texts[0]));
  return stack(images, 0);
}

Scores score_images(const nn::ImageEncoder& model, const TextData& data, const ImageReader& read,
                    std::ostream* warnings) {
  const auto labels = labels_as_in(model.options().head, data, warnings);
  std::vector<std::string> predicted;
  std::vector<std::string> truth;
  std::vector<Dim> rows;
  for (Dim row = 0; row < std::ssize(labels); ++row) {
    truth.push_back(labels[row][0]);
    rows.push_back(row);
    if (std::ssize(rows) < images_in_part && row + 1 < std::ssize(labels)) continue;
    for (const auto& result : nn::classify(model, images_at(data, rows, read))) {
      predicted.push_back(result.label);
    }
    rows.clear();
  }
  return {{"accuracy", accuracy(predicted, truth)}, {"f1", macro_f1(predicted, truth).f1}};
}

}  // namespace

FinetuneResult finetune_on_images(const std::string& model, const nn::PretrainedInfo& stored,
                                  const std::string& out, const FinetuneOptions& options) {
  require(options.task.value_or(nn::Task::classify) == nn::Task::classify,
          "{} is a model of images, which can only learn to classify", stored.family);
  require(!options.problem && options.context == 0 && options.columns.text.empty() &&
              options.columns.pair.empty() && options.columns.labels.empty(),
          "a folder of images has no columns, no problem to choose and no length");
  const ImageReader& read = options.media.read_image;
  const auto read_folder = [&](const std::string& folder) {
    return read_image_folder(folder, read, options.warnings);
  };
  TextData data = read_folder(options.data);
  nn::PretrainedOptions opening = options.model;
  opening.head = head_for(nn::Task::classify, data, stored.head.value());
  const std::optional<TextData> held_out = held_out_of(data, options, read_folder);
  if (held_out) labels_as_in(*opening.head, *held_out, options.warnings);

  nn::Pretrained pretrained = nn::Pretrained::load(model, opening);
  const auto& network = pretrained.model<nn::ImageEncoder>();
  const std::map<std::string, Dim> places = label_places(*opening.head);
  std::vector<std::string> contents = opening.head->labels;
  for (const TextRow& row : data.rows) contents.push_back(row.texts[1] + row.labels[0]);
  // DINOv2, which has LayerScale, loses its features at a rate that suits ViT.
  const double rate = network.options().encoder.residual.layer_scale ? 1e-5 : 6e-5;
  TaskJob job{.pretrained = pretrained,
              .stack = network.options().encoder,
              .name = "classify",
              .defaults = {.epochs = 2, .batch = 32, .learning_rate = rate},
              .examples = std::ssize(data.rows),
              .description = "the subfolders " + listed(distinct_labels(data)),
              .fingerprint = fingerprint(contents),
              .head = *opening.head};
  const auto summed_loss = [&](std::span<const Dim> rows, const nn::Pass& pass) {
    std::vector<Dim> classes;
    for (const Dim row : rows) classes.push_back(places.at(data.rows[row].labels[0]));
    const Device device = options.model.device;
    return cross_entropy(network(to_device(images_at(data, rows, read), device), pass),
                         to_device(from_values(classes), device), {.reduction = Reduction::sum});
  };
  job.loss = [&](std::span<const Dim> rows, const nn::Pass& pass, Key /*key*/) {
    return in_parts(rows, images_in_part, [=, &summed_loss](std::span<const Dim> part) {
      return summed_loss(part, pass) / std::ssize(rows);
    });
  };
  if (held_out) job.score = [&] { return score_images(network, *held_out, read, nullptr); };
  return run_task(job, out, options);
}

}  // namespace reel::detail

reel::train::Evaluation reel::train::evaluate(const nn::ImageEncoder& model,
                                              const std::string& data,
                                              const EvaluateOptions& options, Where where) {
  using namespace reel::detail;
  const Frame frame("evaluate", where);
  require(model.options().head.task == nn::Task::classify,
          "the model has no head that classifies; fine-tune it first, or choose another");
  const TextData images = read_image_folder(data, options.media.read_image, options.warnings);
  return {std::ssize(images.rows),
          score_images(model, images, options.media.read_image, options.warnings)};
}
