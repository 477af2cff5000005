// An event file is a row of TFRecords, each of which holds an Event in protobuf's encoding.
#include "reel/train/tensorboard.hpp"

#include <algorithm>
#include <bit>
#include <cerrno>
#include <charconv>
#include <chrono>
#include <system_error>

#include "core/require.hpp"
#include "io/files.hpp"

namespace reel::train {

using detail::require;

namespace {

constexpr std::string_view event_file_start = "events.out.tfevents.";

std::string little_endian(std::uint64_t number, int size) {
  std::string bytes;
  for (int byte = 0; byte < size; ++byte) bytes += static_cast<char>(number >> 8 * byte);
  return bytes;
}

/// The bytes, and then their masked CRC-32C, whose polynomial is not zlib's.
std::string with_crc(const std::string& bytes) {
  std::uint32_t crc = ~0U;
  for (const unsigned char byte : bytes) {
    crc ^= byte;
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) != 0 ? 0x82F63B78 : 0);
  }
  return bytes + little_endian(std::rotr(~crc, 15) + 0xA282EAD8U, 4);
}

std::string varint(std::uint64_t number) {
  std::string bytes;
  for (; number >= 0x80; number >>= 7) bytes += static_cast<char>(number | 0x80);
  return bytes + static_cast<char>(number);
}

// A field starts with its number, times 8, plus its wire type.
std::string integer_field(int number, std::uint64_t value) {
  return varint(number * 8) + varint(value);
}
std::string double_field(int number, double value) {
  return varint(number * 8 + 1) + little_endian(std::bit_cast<std::uint64_t>(value), 8);
}
std::string bytes_field(int number, const std::string& bytes) {
  return varint(number * 8 + 2) + varint(bytes.size()) + bytes;
}
std::string float_field(int number, float value) {
  return varint(number * 8 + 5) + little_endian(std::bit_cast<std::uint32_t>(value), 4);
}

// The fields' numbers, of an Event, a Summary, a Summary's Value and a SessionLog.
constexpr int event_wall_time = 1;
constexpr int event_step = 2;
constexpr int event_file_version = 3;
constexpr int event_summary = 5;
constexpr int event_session_log = 7;
constexpr int summary_value = 1;
constexpr int value_tag = 1;
constexpr int value_simple_value = 2;
constexpr int session_status = 1;
constexpr int status_start = 1;

double unix_time() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

/// TensorBoard reads files in the order of their names, so a new one must come last even if the
/// clock has not moved on.
std::string new_event_file(const std::string& folder) {
  auto time = static_cast<Dim>(unix_time());
  for (const std::string& name : detail::names_in(folder)) {
    if (!name.starts_with(event_file_start)) continue;
    std::uint32_t taken = 0;
    std::from_chars(name.data() + event_file_start.size(), name.data() + name.size(), taken);
    time = std::max(time, Dim{taken} + 1);
  }
  return fmt::format("{}/{}{:010}.reel", folder, event_file_start, time);
}

void require_written(bool succeeded, const std::string& path) {
  if (succeeded) return;
  detail::refuse("cannot write '{}': {}", path, std::generic_category().message(errno));
}

}  // namespace

TensorBoard::TensorBoard(const std::string& folder, Dim first_step, Where where)
    : file_(nullptr, [](std::FILE* file) { return std::fclose(file); }) {
  const Frame frame("TensorBoard", where);
  require(!folder.empty(), "the folder's path is empty");
  require(first_step >= 0, "the step must not be negative, but is {}", first_step);
  detail::make_folder(folder);
  path_ = new_event_file(folder);
  file_.reset(std::fopen(path_.c_str(), "wbxe"));
  require_written(file_ != nullptr, path_);
  write_event(0, bytes_field(event_file_version, "brain.Event:2"));
  write_event(first_step,
              bytes_field(event_session_log, integer_field(session_status, status_start)));
}

void TensorBoard::add(const std::string& name, Dim step, double value, Where where) {
  const Frame frame("TensorBoard::add", where);
  require(file_ != nullptr, "this TensorBoard has been moved from");
  require(step >= 0, "the step must not be negative, but is {}", step);
  const std::string scalar =
      bytes_field(value_tag, name) + float_field(value_simple_value, static_cast<float>(value));
  write_event(step, bytes_field(event_summary, bytes_field(summary_value, scalar)));
}

void TensorBoard::write_event(Dim step, const std::string& fields) {
  const std::string event =
      double_field(event_wall_time, unix_time()) + integer_field(event_step, step) + fields;
  const std::string record = with_crc(little_endian(event.size(), 8)) + with_crc(event);
  require_written(std::fwrite(record.data(), record.size(), 1, file_.get()) == 1 &&
                      std::fflush(file_.get()) == 0,
                  path_);
}

}  // namespace reel::train
