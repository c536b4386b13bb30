// Rounding a product's operands to pairs of 16-bit integers, which processors multiply at twice the rate of floats.
//
// Each row of the left operand, and each column of the right, is scaled to a length just under 2^15. So every number
// fits 16 bits, and by the inequality of Cauchy and Schwarz, no sum of products reaches 2^30, whatever the input. A
// line's scale depends on that line alone. It is NaN if the line holds NaN or infinity, and so are the line's results.
//
// A pair takes the place of one float.
#pragma once

#include "product.h"

namespace jaxtd {

// The rows that NarrowColumns writes.
constexpr Index NarrowRowCount(Index depth) { return CeilDiv(depth, 2) + 1; }

// Pairs the neighbours in each row, whose depth is whole vectors. Each row's scale goes to its row of `scales`.
void NarrowRows(RowMajor<const float> from, Index rows, Index depth, RowMajor<float> to, RowMajor<float> scales);

// Pairs each row with the next, and adds a row of the columns' scales. It may write over its input.
void NarrowColumns(RowMajor<const float> from, Index depth, Index columns, RowMajor<float> to);

}  // namespace jaxtd
