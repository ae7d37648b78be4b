#include "common/dropout.h"

#include "cpu/parallel.h"
#include "cpu/simd.h"

namespace graphattn {

using namespace cpu;

template <class T>
void Dropout<T>::apply(const T* x, T* out) const {
  Schedule::uniform(rows, 2 * columns).run([&](int64_t, int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      for_each_vector<T>(columns, [&](int64_t first, int lanes) GRAPHATTN_LAMBDA {
        const int64_t at = row * columns + first;
        store(out + at, drop<T>(mask, row, first, load(x + at, lanes)), lanes);
      });
    }
  });
}

GRAPHATTN_INSTANTIATE(Dropout);

}  // namespace graphattn
