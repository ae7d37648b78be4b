#include "common/dropout.h"
#include "cuda/launch.h"

namespace graphattn {

using namespace cuda;

namespace {

template <class T>
struct Drop {
  Dropout<T> op;
  const T* x;
  T* out;

  GRAPHATTN_DEVICE void operator()(Cell cell) const {
    using A = Acc<T>;
    const int64_t at = cell.row * op.columns + cell.column;
    const A factor = op.mask.template factor<A>(cell.row, cell.column);
    out[at] = static_cast<T>(static_cast<A>(x[at]) * factor);
  }
};

}  // namespace

template <class T>
void Dropout<T>::apply(const T* x, T* out) const {
  for_each_cell(rows, columns, Drop<T>{*this, x, out});
}

GRAPHATTN_INSTANTIATE(Dropout);

}  // namespace graphattn
