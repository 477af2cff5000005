#pragma once

#include <cstdint>
#include <stdexcept>

#include "core/access.hpp"
#include "core/backend.hpp"
#include "reel/device.hpp"

namespace reel::detail {

/// Stands for another device: it has no fused kernels, and the host crashes if it reads its
/// memory. The CPU back end does the work, behind pointers that have a stray high bit.
class OpaqueBackend final : public Backend {
 public:
  std::string name() const override { return "opaque"; }
  Device device() { return Access::device(*this); }
  Dim live_bytes() const { return live_bytes_; }
  Dim downloads() const { return downloads_; }

  std::byte* allocate(Dim bytes) override {
    live_bytes_ += bytes;
    return flipped(cpu_.allocate(bytes));
  }
  void release(std::byte* data, Dim bytes) noexcept override {
    live_bytes_ -= bytes;
    cpu_.release(flipped(data), bytes);
  }
  void upload(const void* host, const View& out) override { cpu_.upload(host, real(out)); }
  void download(const View& x, void* host) override {
    ++downloads_;
    cpu_.download(real(x), host);
  }

  void fill(Scalar value, const View& out) override { cpu_.fill(value, real(out)); }
  void copy(const View& x, const View& out) override { cpu_.copy(real(x), real(out)); }
  void unary(Unary op, const View& x, double parameter, const View& out) override {
    cpu_.unary(op, real(x), parameter, real(out));
  }
  void binary(Binary op, const View& a, const View& b, const View& out) override {
    cpu_.binary(op, real(a), real(b), real(out));
  }
  void compare(Compare op, const View& a, const View& b, const View& out) override {
    cpu_.compare(op, real(a), real(b), real(out));
  }
  void select(const View& condition, const View& a, const View& b, const View& out) override {
    cpu_.select(real(condition), real(a), real(b), real(out));
  }
  void random(Key key, const Distribution& distribution, const View& out) override {
    cpu_.random(key, distribution, real(out));
  }

  void reduce(Reduce op, const View& x, const View& out) override {
    cpu_.reduce(op, real(x), real(out));
  }
  void cumsum(const View& x, const View& out) override { cpu_.cumsum(real(x), real(out)); }
  void top_k(const View& x, const View& out) override { cpu_.top_k(real(x), real(out)); }
  void matmul(const View& a, const View& b, const View& out, bool accumulate,
              Precision precision) override {
    cpu_.matmul(real(a), real(b), real(out), accumulate, precision);
  }

  std::optional<Dim> first_outside(const View& indices, Dim limit,
                                   std::optional<Dim> ignored) override {
    return cpu_.first_outside(real(indices), limit, ignored);
  }
  void gather(const View& x, Dim axis, const View& indices, const View& out) override {
    cpu_.gather(real(x), axis, real(indices), real(out));
  }
  void scatter_add(const View& source, Dim axis, const View& indices, const View& out) override {
    cpu_.scatter_add(real(source), axis, real(indices), real(out));
  }
  void unfold(const View& images, const Window& window, const View& columns) override {
    cpu_.unfold(real(images), window, real(columns));
  }
  void fold(const View& columns, const Window& window, const View& images) override {
    cpu_.fold(real(columns), window, real(images));
  }

 private:
  // Above every user address, and below the top byte, which ARM ignores.
  static constexpr std::uintptr_t disguise = std::uintptr_t{1} << 55;

  static std::byte* flipped(std::byte* data) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return reinterpret_cast<std::byte*>(reinterpret_cast<std::uintptr_t>(data) ^ disguise);
  }

  static View real(View view) {
    if ((reinterpret_cast<std::uintptr_t>(view.data) & disguise) == 0) {
      throw std::logic_error("the opaque back end was given the host's memory");
    }
    view.data = flipped(view.data);
    return view;
  }

  Backend& cpu_ = Access::backend(cpu());
  Dim live_bytes_ = 0;
  Dim downloads_ = 0;
};

}  // namespace reel::detail
