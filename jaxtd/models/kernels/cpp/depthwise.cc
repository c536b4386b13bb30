// Depthwise convolution: each channel has a filter of its own, so a vector of channels is filtered at once.
#include <algorithm>

#include "layers.h"
#include "memory.h"

namespace jaxtd {
namespace {

constexpr int kColumnsAtOnce = 7;            // divides the sides of the usual maps, and fits AVX2's registers
constexpr Index kFloatsInStrip = 96 * 1024;  // with its source and result, it fits a core's second cache

// The layer's maps begin at the offset `origin`.
template <int Side, int Stride>
void FilterRow(const DirectLayer layer, Index origin, const float* kernel, Index image, Index y, float* result) {
  const Shape shape = layer.shape, target = layer.ResultShape();
  const Index top = y * Stride - Side / 2, channels = shape.channels;
  const Range taps{std::max<Index>(-top, 0), std::min<Index>(shape.height - top, Side)};
  for (Index x = 0; x < target.width; x += kColumnsAtOnce) {
    const Index left = x * Stride - Side / 2;
    for (Index c = 0; c < channels; c += kLanes) {
      Vector sums[kColumnsAtOnce] = {};
      for (Index row = taps.begin; row < taps.end; ++row) {
        Vector weights[Side];
        JAXTD_UNROLL
        for (int tap = 0; tap < Side; ++tap) weights[tap] = Load(kernel + (row * Side + tap) * channels + c);
        Index offset = shape.Offset(image, top + row, left) + c - origin;
        _Pragma("GCC unroll 32") for (int i = 0; i < (kColumnsAtOnce - 1) * Stride + Side; ++i, offset += channels) {
          if (std::uint64_t(left + i) >= std::uint64_t(shape.width)) continue;
          const Vector value = Load(layer.maps + offset);
          JAXTD_UNROLL
          for (int column = 0; column < kColumnsAtOnce; ++column) {
            if (const int tap = i - column * Stride; 0 <= tap && tap < Side) sums[column] += value * weights[tap];
          }
        }
      }
      JAXTD_UNROLL
      for (int column = 0; column < kColumnsAtOnce; ++column) {
        const Index offset = target.Offset(image, y, x + column) + c;
        if (x + column < target.width) Store(result + offset, layer.epilogue(sums[column], c, offset));
      }
    }
  }
}

auto RowFilter(const DirectLayer& layer) {
  if (layer.side == 3) return layer.stride == 1 ? FilterRow<3, 1> : FilterRow<3, 2>;
  return layer.stride == 1 ? FilterRow<5, 1> : FilterRow<5, 2>;
}

}  // namespace

void DirectLayer::Depthwise(const Workers& workers, const float* kernel, float* result) const {
  const auto filter = RowFilter(*this);
  const Index height = ResultShape().height;
  workers.EachRow(shape.images * height,
                  [&](Index row) { filter(*this, 0, kernel, row / height, row % height, result); });
}

void DirectLayer::DepthwiseAfter(const Workers& workers, const DirectLayer& pointwise, const float* pointwise_kernel,
                                 const float* kernel, float* result) const {
  const auto filter = RowFilter(*this);
  const Index height = ResultShape().height, line = shape.width * shape.channels;
  // Neighbouring strips both compute the rows that they share, so a strip must not be thin.
  const Index strips = CeilDiv(height, std::max<Index>(kFloatsInStrip / (line * stride), 2 * side));
  workers.Each(shape.images * strips, [&](Index task) {
    const Index image = task / strips;
    const Range rows = Range{0, height}.Part(task % strips, strips);
    const Range seen{std::max<Index>(rows.begin * stride - side / 2, 0),
                     std::min((rows.end - 1) * stride + side / 2 + 1, shape.height)};
    const Scratch strip(seen.size() * line);
    DirectLayer first = pointwise;
    first.maps += pointwise.shape.Offset(image, seen.begin, 0);
    first.shape = {1, seen.size(), shape.width, pointwise.shape.channels};
    first.Forward({1, nullptr}, pointwise_kernel, strip.data());
    DirectLayer second = *this;
    second.maps = strip.data();
    const Index origin = shape.Offset(image, seen.begin, 0);
    for (Index y = rows.begin; y < rows.end; ++y) filter(second, origin, kernel, image, y, result);
  });
}

}  // namespace jaxtd
