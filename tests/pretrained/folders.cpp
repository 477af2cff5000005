#include "pretrained/folders.hpp"

#include <nlohmann/json.hpp>

namespace reel::test {

void Copy::patch(const std::string& name, const std::string& changes) const {
  nlohmann::json json = nlohmann::json::parse(read_text(file(name)));
  json.merge_patch(nlohmann::json::parse(changes));
  write_file(file(name), json.dump());
}

void Copy::rewrite(const std::string& name, NamedTensors added, const std::string& pattern) const {
  const NamedTensors old = load(file(name));
  added.add_all(old.without(old.matching(pattern)).filter([&](const NamedTensor& entry) {
    return !added.contains(entry.name);
  }));
  save(added, file(name));
}

}  // namespace reel::test
