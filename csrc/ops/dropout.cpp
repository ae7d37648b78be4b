#include "common/dropout.h"

#include "ops/call.h"

namespace graphattn {
namespace {

Tensor dropout(const Tensor& x, double p, const Tensor& seed) {
  return dispatch(x, [&](auto scalar) {
    using T = decltype(scalar);
    Call call(x);
    const int64_t rows = size(x, "x", 2, 0), columns = x.size(1);
    const T* values = call.input<T>(x, "x", {rows, columns});
    Tensor out = call.empty<T>({rows, columns});
    Dropout<T>{call.dropout(p, seed), rows, columns}.apply(values, data<T>(out));
    return out;
  });
}

}  // namespace

GRAPHATTN_REGISTER(library) { library.impl("dropout", TORCH_BOX(&dropout)); }

}  // namespace graphattn
