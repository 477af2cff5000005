#include "reel/weights.hpp"

#include "autograd/node.hpp"
#include "ops/support.hpp"
#include "reel/autograd.hpp"

namespace reel {

using namespace detail;

void rebind(const Tensor& variable, const Tensor& values, Where where) {
  const Frame frame("rebind", where);
  TensorImpl& self = impl(variable);
  require(self.edge.node && self.edge.node->is_variable() && self.frozen,
          "the tensor must be a parameter or a variable, and frozen");
  require(values.shape() == self.shape && is_floating(values.dtype()),
          "the values must be floating {}, not {} {}", self.shape, values.dtype(), values.shape());
  require_same_device(values, variable, "the values");
  const Tensor replacement = reel::variable(values);
  Storage& storage = *impl(replacement).storage;
  storage.version = std::max<Dim>(storage.version, version(variable)) + 1;
  self = impl(replacement);
  self.frozen = true;
}

Revision revision(const Tensor& x, Where where) {
  const Frame frame("revision", where);
  return {impl(x).storage->serial, version(x)};
}

}  // namespace reel
