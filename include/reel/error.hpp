#pragma once

#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

/// Marks a result that refers into the object or argument that it came from, and so must not
/// outlive it. clang warns where one does.
#if __has_cpp_attribute(clang::lifetimebound)
#define REEL_LIFETIMEBOUND [[clang::lifetimebound]]
#else
#define REEL_LIFETIMEBOUND
#endif

namespace reel {

/// What reel throws, but for std::bad_alloc. Arguments are checked before any state changes.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
  /// `what()` is "place: reason".
  Error(std::string_view place, std::string_view reason);
  // Moving copies, so that no error is ever without its message.
  Error(const Error&) = default;
  Error& operator=(const Error&) = default;

  /// The message without the source line and the op, for the users of your program.
  const char* reason() const noexcept REEL_LIFETIMEBOUND { return what() + reason_start_; }

 private:
  std::size_t reason_start_ = 0;
};

/// A caller's source line. Take one as a trailing `Where where = {}`.
class Where {
  struct Here {};

 public:
  constexpr Where(Here /*here*/ = {}, const char* file = __builtin_FILE(),
                  int line = __builtin_LINE())
      : file_(file), line_(line) {}

  constexpr const char* file() const { return file_; }
  constexpr int line() const { return line_; }

 private:
  const char* file_;
  int line_;
};

namespace detail {
struct Access;
}

namespace nn {
class Module;
}

/// Says, for as long as it lives, which op or module this thread is running. Frames nest: the
/// outermost gives a message its line, the innermost module its path, and the outermost op
/// inside that module its name.
class Frame {
 public:
  /// An op's frame. `name` must be a string literal.
  Frame(const char* name, Where where);
  Frame(const Frame&) = delete;
  Frame& operator=(const Frame&) = delete;
  ~Frame();

 private:
  friend struct detail::Access;
  friend class nn::Module;
  enum class Role { op, module, derivative };

  /// A module's frame. `path` must outlive it.
  Frame(const char* kind, const std::shared_ptr<const std::string>& path, Where where);

  Role role_;
  const char* name_;
  const char* reported_name_;
  Where where_;
  const std::shared_ptr<const std::string>* module_;
  const Frame* outer_;
};

/// Throws an Error that reads "file:line: op (module): message", from this thread's frames.
[[noreturn]] void fail(std::string_view message);

}  // namespace reel
