// The matrix product, where nearly all of the arithmetic is done.
#pragma once

#include "vectors.h"

namespace jaxtd {

// A panel is the most columns that a product computes at once.
#ifdef __aarch64__
constexpr Index kPanel = 4 * kLanes;
#else
constexpr Index kPanel = 2 * kLanes;
#endif

// Rows of a panel that stay in registers: enough to hide a multiply-add's latency, and few enough to fit.
constexpr Index kRowsAtOnce = kLanes == 16 ? 8 : 6;

// Its elements are read one at a time, so it may lie in either order.
struct Strided {
  const float* data;
  Index row_stride, column_stride;
  Index ahead = 0;                // to the dense rows that the next product reads, which are fetched during this one
  const float* scales = nullptr;  // one for each row, if both operands are narrow
};

template <typename Float>
struct RowMajor {
  Float* data;
  Index row_stride;
  Index ahead = 0;  // as in Strided, for a right operand that comes from main memory

  operator RowMajor<const float>() const { return {data, row_stride}; }
};

enum class Nonlinearity { kNone, kRelu, kHardSwish, kHardSigmoid };

// nonlinearity(result × gain + shift + shortcut), which a frozen layer applies as it writes. Without a gain, nothing.
struct Epilogue {
  const float *gain = nullptr, *shift = nullptr, *shortcut = nullptr;
  Nonlinearity nonlinearity = Nonlinearity::kNone;

  // For the part of the result that begins there.
  Epilogue From(Index channel, Index offset) const {
    return gain ? Epilogue{gain + channel, shift + channel, shortcut ? shortcut + offset : nullptr, nonlinearity}
                : *this;
  }

  JAXTD_INLINE Vector operator()(Vector value, Index channel, Index offset) const {
    if (!gain) return value;
    value = value * Load(gain + channel) + Load(shift + channel);
    if (shortcut) value += Load(shortcut + offset);
    if (nonlinearity == Nonlinearity::kNone) return value;
    if (nonlinearity == Nonlinearity::kRelu) return Relu(value);
    const Vector ramp = Relu(value * (1.0f / 6) + 0.5f), gate = ramp > 1 ? Vector{} + 1 : ramp;
    return nonlinearity == Nonlinearity::kHardSwish ? value * gate : gate;
  }
};

struct ProductSize {
  Index rows, depth, columns;  // the columns are whole vectors, and at most a panel
};

// result[rows, columns] = left[rows, depth] × right[depth, columns], or += that. Then the epilogue, whose
// shortcut lies as the result does. The operands are floats, or both are narrow, as narrow.h makes them.
void Multiply(const Strided& left, RowMajor<const float> right, RowMajor<float> result, const ProductSize& size,
              bool accumulate, const Epilogue& epilogue = {});

}  // namespace jaxtd
