#pragma once

#include <map>
#include <string>
#include <string_view>

// An input is a folder's files in a row, each after a line of "==> " and its name.
namespace reel::fuzz {

/// Contents by name.
using Files = std::map<std::string, std::string>;

std::string pack(const Files& files);
/// Leaves out a file whose name has anything but letters, digits, '-', '_' and inner dots.
Files unpack(std::string_view input);

/// Those whose names end with `ending`.
Files read_folder(const std::string& folder, std::string_view ending = "");
/// Adds the files to the folder, with no wait for the disk.
void write_folder(const std::string& folder, const Files& files);

/// Changes one file of an input. In JSON it mostly changes whole values, so that the text still
/// parses and the change reaches the code that reads the values.
std::string mutate(std::string_view input, unsigned seed);

}  // namespace reel::fuzz
