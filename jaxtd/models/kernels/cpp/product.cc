#include "product.h"

#include <cstring>
#include <type_traits>

#ifdef __AVX2__
#include <immintrin.h>
#endif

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

// To each lane of `sum`, adds the product of the low halves of `pair` and of that lane, and that of the high halves.
JAXTD_INLINE inline Integers AddPairs(Integers sum, std::int32_t pair, Integers pairs) {
  const Integers same = Integers{} + pair;
#if defined(__AVX512VNNI__) && !defined(JAXTD_LANES)
  asm("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(same), "v"(pairs));  // With the intrinsic, GCC copies every sum.
  return sum;
#elif defined(__AVX2__) && !defined(__AVX512F__) && !defined(JAXTD_LANES)
  return sum + Integers(_mm256_madd_epi16(__m256i(same), __m256i(pairs)));
#else
  // Unsigned, since the numbers in a line with NaN are arbitrary.
  const auto low = [](Integers both) JAXTD_INLINE { return Words(Integers(Words(both) << 16) >> 16); };
  return Integers(Words(sum) + low(same) * low(pairs) + Words(same >> 16) * Words(pairs >> 16));
#endif
}

JAXTD_INLINE inline void MultiplyAdd(Vector& sum, const float* a, Vector b) { sum += *a * b; }

JAXTD_INLINE inline void MultiplyAdd(Integers& sum, const float* a, Vector b) {
  std::int32_t pair;
  std::memcpy(&pair, a, sizeof pair);
  sum = AddPairs(sum, pair, Integers(b));
}

// Computes from `row` on, `Rows` at a time, and what is left over in smaller steps.
template <typename Sum, int Rows, int Vectors, bool Fetches>
void MultiplyRows(const Product& product, Index row) {
  const auto [left, right, result, size, accumulate, epilogue] = product;
  constexpr bool kIsNarrow = std::is_same_v<Sum, Integers>;
  const Index steps = kIsNarrow ? CeilDiv(size.depth, 2) : size.depth;
  const Index fetched = right.ahead ? CeilDiv((steps + 1) * right.row_stride, size.rows) : 0;  // for each row
  for (; row + Rows <= size.rows; row += Rows) {
    for (Index i = row * fetched; i < (row + Rows) * fetched; i += kCacheLine) Prefetch(right.data + right.ahead + i);
    Sum products[Rows][Vectors] = {};
    const float *a = left.data + row * left.row_stride, *b = right.data, *next = a + left.ahead;
    for (Index k = steps; k > 0; --k, a += left.column_stride, b += right.row_stride, next += Rows) {
      if constexpr (Fetches) Prefetch(next);
      JAXTD_UNROLL
      for (int r = 0; r < Rows; ++r) {
        JAXTD_UNROLL
        for (int v = 0; v < Vectors; ++v) MultiplyAdd(products[r][v], a + r * left.row_stride, Load(b + v * kLanes));
      }
    }
    Vector sums[Rows][Vectors];
    JAXTD_UNROLL
    for (int r = 0; r < Rows; ++r) {
      JAXTD_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        sums[r][v] = __builtin_convertvector(products[r][v], Vector);
        if constexpr (kIsNarrow) sums[r][v] = sums[r][v] * Load(b + v * kLanes) * left.scales[row + r];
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
    if (row < size.rows) MultiplyRows<Sum, (Rows > 4 ? 4 : Rows / 2), Vectors, Fetches>(product, row);
  }
}

template <typename Sum, int Vectors>
void MultiplyVectors(const Product& product) {
  constexpr int kRows = Vectors == 1 ? kRowsOfOneVector : kRowsAtOnce;
  if (product.size.columns == Vectors * kLanes) {
    if (product.left.ahead) return MultiplyRows<Sum, kRows, Vectors, true>(product, 0);
    return MultiplyRows<Sum, kRows, Vectors, false>(product, 0);
  }
  if constexpr (Vectors > 1) MultiplyVectors<Sum, Vectors - 1>(product);
}

}  // namespace

void Multiply(const Strided& left, RowMajor<const float> right, RowMajor<float> result, const ProductSize& size,
              bool accumulate, const Epilogue& epilogue) {
  const Product product{left, right, result, size, accumulate, epilogue};
  if (left.scales) return MultiplyVectors<Integers, kPanel / kLanes>(product);
  MultiplyVectors<Vector, kPanel / kLanes>(product);
}

}  // namespace jaxtd
