// Convolution as a plain product: of the patch around each result's pixel, laid out as a row, with the kernel.
// It serves strides, other sides than 3, and inputs with too few channels to pay for Winograd's transforms.
#include <algorithm>

#include "layers.h"
#include "memory.h"
#include "narrow.h"

namespace jaxtd {
namespace {

constexpr Index kPixelsInBlock = 96;
constexpr Index kDepthInProduct = 256;      // a panel of this depth stays in the first cache
constexpr Index kPartialWeights = 1 << 22;  // the most memory for the tasks' shares of the kernel's gradient

Index PatchSize(const DirectLayer& layer) { return layer.side * layer.side * layer.shape.channels; }

// With room for the last vector of a copy to run over.
Index PatchStride(const DirectLayer& layer) { return (CeilDiv(PatchSize(layer), kLanes) + 1) * kLanes; }

// For each of `columns` in a row of the result, copies the pixels that it sees of the maps' `row`.
void GatherLines(const DirectLayer& layer, Index image, Index row, Range columns, float* to) {
  const Shape shape = layer.shape;
  const Index side = layer.side, stride = layer.stride, patch_stride = PatchStride(layer), line = side * shape.channels;
  const bool has_row = 0 <= row && row < shape.height;
  const float* pixels = has_row ? layer.maps + shape.Offset(image, row, 0) : nullptr;
  // Up to here, a line lies inside the maps, and so does the vector that runs over its end.
  const Index after_row = shape.pixels() * shape.channels - shape.Offset(image, row + 1, 0);
  const Index last_whole = has_row ? shape.width - side - (after_row < kLanes ? kLanes : 0) : -1;
  const Index ahead = stride * shape.width * shape.channels;  // to what the result's next row sees
  for (Index x = columns.begin; x < columns.end; ++x, to += patch_stride) {
    const Index left = x * stride - side / 2;
    if (0 <= left && left <= last_whole) {
      const float* from = pixels + left * shape.channels;
      Prefetch(from + ahead);
      Store(to, Load(from));
      for (Index i = kLanes; i < line; i += kLanes) Store(to + i, Load(from + i));
      continue;
    }
    std::fill_n(to, line, 0.0f);
    if (!has_row) continue;
    const Index begin = std::max<Index>(left, 0), end = std::min(left + side, shape.width);
    std::copy(pixels + begin * shape.channels, pixels + end * shape.channels, to + (begin - left) * shape.channels);
  }
}

void GatherPatches(const DirectLayer& layer, Range pixels, float* patches) {
  const Shape result = layer.ResultShape();
  for (Index pixel = pixels.begin; pixel < pixels.end;) {
    const Index x = pixel % result.width, y = pixel / result.width % result.height;
    const Range columns{x, std::min(x + pixels.end - pixel, result.width)};
    for (Index line = 0; line < layer.side; ++line) {
      float* to = patches + (pixel - pixels.begin) * PatchStride(layer) + line * layer.side * layer.shape.channels;
      GatherLines(layer, pixel / result.width / result.height, y * layer.stride - layer.side / 2 + line, columns, to);
    }
    pixel += columns.size();
  }
}

// With fewer numbers on either side, rounding the operands costs as much as it saves.
bool IsNarrow(const DirectLayer& layer) {
  const bool gains = PatchSize(layer) >= 16 && layer.outputs >= 48;
  return layer.products.may_be_narrow && gains && layer.shape.channels % kLanes == 0;
}

// A packed kernel holds panel after panel. These are the rows of a panel for the first `depth` numbers of a patch.
Index PackedRows(const DirectLayer& layer, Index depth) {
  return IsNarrow(layer) ? depth / 2 + CeilDiv(depth, kDepthInProduct) : depth;
}

Index PackedOffset(const DirectLayer& layer, Index panel, Index k) {
  return (panel * PackedRows(layer, PatchSize(layer)) + PackedRows(layer, k)) * kPanel;
}

}  // namespace

Index DirectLayer::PackedSize() const { return PackedOffset(*this, CeilDiv(outputs, kPanel), 0); }

void DirectLayer::Pack(const Workers& workers, const float* kernel, float* packed) const {
  const Index depth = PatchSize(*this);
  workers.Each(CeilDiv(depth, kDepthInProduct), [&](Index part) {
    const Range rows = Piece(part, kDepthInProduct, depth);
    for (Index panel = 0; panel < CeilDiv(outputs, kPanel); ++panel) {
      const Range columns = Piece(panel, kPanel, outputs);
      const float* from = kernel + rows.begin * outputs + columns.begin;
      float* to = packed + PackedOffset(*this, panel, rows.begin);
      if (IsNarrow(*this)) {
        NarrowColumns({from, outputs}, rows.size(), columns.size(), {to, kPanel});
        continue;
      }
      for (Index k = 0; k < rows.size(); ++k) {
        for (Index c = 0; c < columns.size(); c += kLanes) Store(to + k * kPanel + c, Load(from + k * outputs + c));
      }
    }
  });
}

void DirectLayer::Forward(const Workers& workers, const float* kernel, float* result) const {
  const Index depth = PatchSize(*this), patch_stride = PatchStride(*this), panels = CeilDiv(outputs, kPanel);
  const Scratch packed_now(products.packed ? 0 : PackedSize());
  if (!products.packed) Pack(workers, kernel, packed_now.data());
  const float* packed = products.packed ? products.packed : packed_now.data();
  // Where the pixels are few, each block is shared out by panels too.
  const Index pixels = ResultShape().pixels(), blocks = CeilDiv(pixels, kPixelsInBlock);
  const Index shares = workers.threads == 1 ? 1 : std::min(CeilDiv(8 * workers.threads, blocks), CeilDiv(panels, 4));
  const Index tasks = std::min(blocks, kMostTasks);
  const bool is_pointwise = side == 1 && stride == 1;  // the maps are the patches
  workers.Each(tasks * shares, [&](Index task) {
    const Scratch gathered(is_pointwise ? 0 : kPixelsInBlock * patch_stride);
    const Scratch pairs(IsNarrow(*this) ? kPixelsInBlock * kDepthInProduct / 2 : 0);
    float scales[kPixelsInBlock];
    const Range own = Range{0, blocks}.Part(task / shares, tasks);
    const Range own_panels = Range{0, panels}.Part(task % shares, shares);
    for (Index block = own.begin; block < own.end; ++block) {
      const Range some = Piece(block, kPixelsInBlock, pixels);
      if (!is_pointwise) GatherPatches(*this, some, gathered.data());
      const float* patches = is_pointwise ? maps + some.begin * depth : gathered.data();
      for (Index k = 0; k < depth; k += kDepthInProduct) {
        const Index part = std::min(kDepthInProduct, depth - k);
        Strided rows{patches + k, is_pointwise ? depth : patch_stride, 1};
        if (IsNarrow(*this)) {
          NarrowRows({rows.data, rows.row_stride}, some.size(), part, {pairs.data(), part / 2}, {scales, 1});
          rows = {pairs.data(), part / 2, 1, 0, scales};
        }
        for (Index panel = own_panels.begin; panel < own_panels.end; ++panel) {
          const Range columns = Piece(panel, kPanel, outputs);
          const Index first = some.begin * outputs + columns.begin;
          Multiply(rows, {packed + PackedOffset(*this, panel, k), kPanel}, {result + first, outputs},
                   {some.size(), part, columns.size()}, k > 0,
                   k + kDepthInProduct < depth ? Epilogue{} : epilogue.From(columns.begin, first));
        }
      }
    }
  });
}

void DirectLayer::KernelGradient(const Workers& workers, const float* result_gradient, float* gradient) const {
  const Index depth = PatchSize(*this), patch_stride = PatchStride(*this), weights = depth * outputs;
  const Index pixels = ResultShape().pixels(), blocks = CeilDiv(pixels, kPixelsInBlock);
  const Index tasks = std::min({blocks, kMostTasks, std::max<Index>(kPartialWeights / weights & ~1, 2)});
  const Scratch partial(tasks * weights);
  workers.Each(tasks, [&](Index task) {
    const Scratch patches(kPixelsInBlock * patch_stride);
    const Range own = Range{0, blocks}.Part(task, tasks);
    for (Index block = own.begin; block < own.end; ++block) {
      const Range some = Piece(block, kPixelsInBlock, pixels);
      GatherPatches(*this, some, patches.data());
      for (Index first = 0; first < outputs; first += kPanel) {
        const ProductSize size{depth, some.size(), std::min(kPanel, outputs - first)};
        Multiply({patches.data(), 1, patch_stride}, {result_gradient + some.begin * outputs + first, outputs},
                 {partial.data() + task * weights + first, outputs}, size, block > own.begin);
      }
    }
  });
  AddUp(workers, partial.data(), tasks, weights, weights, gradient);
}

}  // namespace jaxtd
