// What reel::hub reads from a user, a server and a repository. It makes no request.
#include "targets.hpp"

#ifdef REEL_HAS_HUB
#include <sstream>

#include "hub/files.hpp"
#include "hub/response.hpp"

namespace reel::fuzz {
namespace {

std::vector<Files> hub_seeds(const std::string& /*scratch*/) {
  const std::string hash(40, 'c');
  const std::string commit = "X-Repo-Commit: " + hash + "\r\n";
  return {{{"name", "owner/name@refs/pr/1"},
           {"response", "HTTP/2 302 \r\n" + commit + "X-Linked-Etag: \"" + std::string(64, 'e') +
                            "\"\r\nX-Linked-Size: 9\r\nLocation: https://b.invalid/c?d\r\n"},
           {"config.json", R"({"transformers_weights":"a.safetensors.index.json"})"},
           {"a.safetensors.index.json", R"({"weight_map":{"w":"1.safetensors"}})"},
           {"modules.json", R"([{"path":""},{"path":"2_Dense","type":"models.Dense"}])"},
           {"1.safetensors", ""}},
          {{"name", "name"},
           {"response", "HTTP/1.1 200 OK\r\n" + commit + "ETag: W/\"" + hash +
                            "\"\r\nContent-Length: 9\r\nContent-Range: bytes 1-8/9\r\n"},
           {"adapter_config.json", R"({"base_model_name_or_path":"a/b","revision":"v1"})"},
           {"adapter_model.safetensors", ""}}};
}

void insist_inside(const std::filesystem::path& name) {
  const std::filesystem::path path = "/cache" / name;
  insist(path == path.lexically_normal() && path.string().starts_with("/cache/") &&
             name.string().find('\0') == std::string::npos,
         "a name stays inside its folder");
}

void insist_on_name(const std::optional<detail::ModelName>& name) {
  if (!name) return;
  for (const std::string& part : {name->repository, name->revision}) insist_inside(part);
}

void read_hub(const std::string& folder) {
  Files files = read_folder(folder);
  insist_on_name(detail::parse_model_name(files["name"], ""));
  const auto fetch = [&](const std::string& name) {
    insist_inside(name);
    return files.contains(name);
  };
  insist_on_name(detail::gather_files(folder, true, fetch).base);

  detail::HttpResponse response;
  std::istringstream lines(files["response"]);
  for (std::string line; std::getline(lines, line);) response.add_line(line);
  insist(response.body_offset().value_or(0) >= 0, "an offset is not negative");
  if (response.is_redirect()) {
    const std::string url = detail::redirected("https://a.invalid/b", response.header("location"));
    insist(detail::origin_of(url).starts_with("https://"), "a redirect keeps to HTTPS");
  }
  detail::RemoteFile file;
  file.learn_from(response);
  file.check("file");
  for (const std::string& part : {file.commit, file.etag}) insist_inside(part);
}

}  // namespace

std::vector<Target> hub_targets() { return {{"hub", hub_seeds, read_hub}}; }

}  // namespace reel::fuzz
#else
std::vector<reel::fuzz::Target> reel::fuzz::hub_targets() { return {}; }
#endif
