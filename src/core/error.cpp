#include "reel/error.hpp"

#include <fmt/format.h>

#include "core/access.hpp"
#include "core/timeline.hpp"

namespace reel {
namespace {

using detail::Timeline;

thread_local const Frame* innermost = nullptr;

std::string_view file_name(std::string_view path) {
  return path.substr(path.find_last_of("/\\") + 1);
}

}  // namespace

Error::Error(std::string_view place, std::string_view reason)
    : std::runtime_error(fmt::format("{}: {}", place, reason)), reason_start_(place.size() + 2) {}

Frame::Frame(const char* name, Where where)
    : role_(Role::op),
      name_(name),
      reported_name_(name),
      where_(where),
      module_(nullptr),
      outer_(innermost) {
  if (outer_ != nullptr) {
    where_ = outer_->where_;
    module_ = outer_->module_;
    if (outer_->role_ != Role::module) reported_name_ = outer_->reported_name_;
  }
  // The ops inside a composition are a part of it, and get no event of their own.
  if (Timeline::current() != nullptr && (outer_ == nullptr || outer_->role_ == Role::module)) {
    Timeline::current()->begin(*this, Timeline::Kind::op);
  }
  innermost = this;
}

Frame::Frame(const char* kind, const std::shared_ptr<const std::string>& path, Where where)
    : Frame(kind, where) {
  role_ = Role::module;
  reported_name_ = kind;
  module_ = &path;
  if (Timeline::current() != nullptr) Timeline::current()->begin(*this, Timeline::Kind::module);
}

Frame::~Frame() {
  if (Timeline::current() != nullptr) Timeline::current()->end(*this);
  innermost = outer_;
}

void fail(std::string_view message) {
  if (innermost == nullptr) throw Error(std::string(message));
  throw Error(detail::Access::describe(*innermost), message);
}

namespace detail {

Site Access::site(const Frame& frame) {
  return {frame.name_, frame.reported_name_, frame.where_,
          frame.module_ != nullptr ? *frame.module_ : nullptr};
}

void Access::resume(Frame& frame, const Site& site) {
  frame.role_ = Frame::Role::derivative;
  frame.name_ = site.op;
  frame.reported_name_ = site.called_op;
  frame.where_ = site.where;
  frame.module_ = &site.module;
}

bool Access::is_called_by_derivative(const Frame& frame) {
  return frame.outer_ != nullptr && frame.outer_->role_ == Frame::Role::derivative;
}

std::string Access::describe(const Frame& frame) {
  bool in_backward = false;
  for (const Frame* at = &frame; at != nullptr; at = at->outer_) {
    in_backward = in_backward || at->role_ == Frame::Role::derivative;
  }
  const std::string* path = frame.module_ != nullptr ? frame.module_->get() : nullptr;
  return fmt::format("{}:{}: {}{}{}", file_name(frame.where_.file()), frame.where_.line(),
                     in_backward ? "backward of " : "", frame.reported_name_,
                     path == nullptr || path->empty() ? "" : fmt::format(" ({})", *path));
}

}  // namespace detail
}  // namespace reel
