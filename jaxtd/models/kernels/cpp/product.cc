#include "product.h"

namespace jaxtd {
namespace {

constexpr Index kRowsOfOneVector = 8;

struct Product {
  Strided left;
  RowMajor<const float> right;
  RowMajor<float> result;
  ProductSize size;
  bool accumulate;
  Epilogue epilogue;
};

// Computes from `row` on, `Rows` at a time, and what is left over in smaller steps.
template <int Rows, int Vectors, bool Fetches>
void MultiplyRows(const Product& product, Index row) {
  const auto [left, right, result, size, accumulate, epilogue] = product;
  for (; row + Rows <= size.rows; row += Rows) {
    Vector sums[Rows][Vectors] = {};
    const float *a = left.data + row * left.row_stride, *b = right.data, *next = a + left.ahead;
    for (Index k = size.depth; k > 0; --k, a += left.column_stride, b += right.row_stride, next += Rows) {
      if constexpr (Fetches) Prefetch(next);
      JAXTD_UNROLL
      for (int r = 0; r < Rows; ++r) {
        JAXTD_UNROLL
        for (int v = 0; v < Vectors; ++v) sums[r][v] += a[r * left.row_stride] * Load(b + v * kLanes);
      }
    }
    const auto each = [&, data = result.data, stride = result.row_stride](auto change) JAXTD_INLINE {
      JAXTD_UNROLL
      for (int r = 0; r < Rows; ++r) {
        JAXTD_UNROLL
        for (int v = 0; v < Vectors; ++v) change(sums[r][v], v * kLanes, (row + r) * stride + v * kLanes, data);
      }
    };
    if (accumulate) each([](Vector& sum, Index, Index at, float* data) JAXTD_INLINE { sum += Load(data + at); });
    if (epilogue.gain) {
      each([last = epilogue](Vector& sum, Index c, Index at, float*) JAXTD_INLINE { sum = last(sum, c, at); });
    }
    each([](Vector& sum, Index, Index at, float* data) JAXTD_INLINE { Store(data + at, sum); });
  }
  if constexpr (Rows > 1) {
    if (row < size.rows) MultiplyRows<(Rows > 4 ? 4 : Rows / 2), Vectors, Fetches>(product, row);
  }
}

template <int Vectors>
void MultiplyVectors(const Product& product) {
  constexpr int kRows = Vectors == 1 ? kRowsOfOneVector : kRowsAtOnce;
  if (product.size.columns == Vectors * kLanes) {
    if (product.left.ahead) return MultiplyRows<kRows, Vectors, true>(product, 0);
    return MultiplyRows<kRows, Vectors, false>(product, 0);
  }
  if constexpr (Vectors > 1) MultiplyVectors<Vectors - 1>(product);
}

}  // namespace

void Multiply(const Strided& left, RowMajor<const float> right, RowMajor<float> result, const ProductSize& size,
              bool accumulate, const Epilogue& epilogue) {
  MultiplyVectors<kPanel / kLanes>({left, right, result, size, accumulate, epilogue});
}

}  // namespace jaxtd
