// Rounding a product's operands to pairs of 16-bit integers, which processors multiply at twice the rate of floats.
//
// Each row of the left operand is scaled to a length just under 2^15, and each column of the right to one just under
// 2^16, or less if a number would not fit 16 bits. So by the inequality of Cauchy and Schwarz, no sum of products
// reaches 2^31, whatever the input. A line's scale depends on that line alone. It is NaN if the line holds NaN,
// infinity or a number whose square is infinite, and so are the line's results.
//
// A pair takes the place of one float.
#pragma once

#include "product.h"

namespace jaxtd {

// The rows that NarrowColumns writes.
constexpr Index NarrowRowCount(Index depth) { return CeilDiv(depth, 2) + 1; }

// Pairs the neighbours in each row of a left operand, whose depth is whole vectors. Each row's scale goes to its row of
// `scales`.
void NarrowRows(RowMajor<const float> from, Index rows, Index depth, RowMajor<float> to, RowMajor<float> scales);

// Pairs each row of a right operand with the next, and adds a row of the columns' scales. It may write over its input.
void NarrowColumns(RowMajor<const float> from, Index depth, Index columns, RowMajor<float> to);

}  // namespace jaxtd
