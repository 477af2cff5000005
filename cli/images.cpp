#include "images.hpp"

#include "media_files.hpp"
#include "reel/ops/joining.hpp"

namespace cli {

void add_images_argument(CLI::App& verb, TextFlags& flags) {
  CLI::Option* file = verb.get_option("--file")->required(false);
  file->description(file->get_description() + "; or a path on each line, for a model of images");
  verb.add_option("images", flags.images, "JPEG or PNG files, for a model of images")
      ->check(program::not_empty())
      ->excludes(file);
  verb.parse_complete_callback([&flags] {
    if (flags.file.empty() && flags.images.empty()) throw CLI::RequiredError("--file or an image");
  });
}

bool takes_images(const ModelSource& source, const TextFlags& flags) {
  const reel::nn::PretrainedInfo info = reel::nn::Pretrained::inspect(source.path, source.options);
  const bool reads_images = info.kind == reel::nn::ModelKind::image_encoder;
  if (!reads_images && !flags.images.empty()) {
    throw reel::Error(fmt::format(
        "{} is {}, which reads no images; {}", info.family, to_string(info.kind),
        info.kind == reel::nn::ModelKind::text_encoder ? "give texts with --file"
                                                       : std::string("use ") + verbs_for(info)));
  }
  const bool has_text_flags = flags.input.max_length != 0 || !flags.columns.text.empty() ||
                              !flags.columns.pair.empty() || !flags.input.prompt.empty() ||
                              !flags.input.prefix.empty();
  if (reads_images && has_text_flags) {
    throw reel::Error("a model of images takes no length, column, prompt or prefix");
  }
  return reads_images;
}

reel::nn::Pretrained open_image_model(ModelSource source, reel::nn::Task task) {
  source.options.head = reel::nn::Head{task};
  return reel::nn::Pretrained::load(source.path, source.options);
}

std::vector<std::string> image_paths(const TextFlags& flags) {
  if (!flags.images.empty()) return flags.images;
  std::vector<std::string> paths = lines_of(flags.file);
  for (std::string& path : paths) path.erase(path.find_last_not_of(" \t") + 1);
  while (!paths.empty() && paths.back().empty()) paths.pop_back();
  if (paths.empty()) throw reel::Error(fmt::format("'{}' names no image", flags.file));
  return paths;
}

void for_each_batch(
    const reel::nn::Pretrained& model, const std::vector<std::string>& paths, FileFaults& faults,
    const std::function<void(const reel::Tensor& images, const std::vector<Dim>& places)>& work) {
  constexpr std::size_t batch = 8;
  const ImageReader read = image_reader(model.info().folder);
  std::vector<reel::Tensor> images;
  std::vector<Dim> places;
  const auto run = [&] {
    if (!images.empty()) work(stack(images, 0), places);
    images.clear();
    places.clear();
  };
  for (Dim place = 0; place < std::ssize(paths); ++place) {
    reel::Tensor image;
    const bool is_read = faults.attempt([&] {
      if (paths[place].empty()) throw reel::Error(fmt::format("line {} is blank", place + 1));
      image = read(paths[place]);
    });
    if (!is_read) continue;
    if (images.size() == batch || (!images.empty() && images[0].shape() != image.shape())) run();
    images.push_back(image);
    places.push_back(place);
  }
  run();
}

}  // namespace cli
