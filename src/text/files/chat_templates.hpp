#pragma once

#include <map>
#include <string>

namespace reel::detail {

/// Jinja sources by name. The usual one is "default".
using ChatTemplates = std::map<std::string, std::string>;

/// Those of a model's folder, as transformers finds them, or of a GGUF file. There may be none.
ChatTemplates read_chat_templates(const std::string& path);

/// The key of a GGUF file, and the file of a folder, that hold the template of this name.
std::string chat_template_key(const std::string& name);
std::string chat_template_file(const std::string& name);

}  // namespace reel::detail
