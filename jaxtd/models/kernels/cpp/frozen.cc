// A whole network that needs no gradient, in one call.
//
// Where maps are larger than kernels, each thread takes a few images through several units, so that the maps stay in
// its cache. Where kernels are larger, all threads work on one layer for many images, so that a kernel is read once.
#include <algorithm>
#include <memory>

#include "layers.h"
#include "memory.h"

namespace jaxtd {
namespace {

constexpr Index kPixelsAtOnce = 32 * 224 * 224;  // bounds the memory, however many images there are
constexpr Index kFloatsInCache = 160 * 1024;     // the most of an image's maps that the next layer still finds there

// Maps, and the memory that they lie in if it is not the caller's.
struct Maps {
  Shape shape;
  const float* data;
  std::shared_ptr<Scratch> memory = nullptr;
};

Index Size(Shape shape) { return shape.pixels() * shape.channels; }

Shape ResultOf(const FrozenLayer& layer, Shape shape) {
  const Index stride = layer.stride * (layer.pooled ? 2 : 1);
  return {shape.images, CeilDiv(shape.height, stride), CeilDiv(shape.width, stride), layer.outputs};
}

bool IsOnMainPath(const FrozenLayer& layer) {
  return layer.role == FrozenLayer::kPlain || layer.role == FrozenLayer::kResidual;
}

bool IsWinograd(const FrozenLayer& layer) {
  return !layer.depthwise && layer.side == 3 && layer.stride == 1 && layer.inputs % kLanes == 0;
}

WinogradLayer AsWinograd(const FrozenLayer& layer, const Maps& maps) {
  return {maps.shape, layer.outputs, maps.data, layer.kernel, {}, layer.products, layer.epilogue};
}

DirectLayer AsDirect(const FrozenLayer& layer, const Maps& maps) {
  return {maps.shape, layer.outputs, layer.side, layer.stride, maps.data, layer.products, layer.epilogue};
}

// To `result`, or if that is null, to memory of its own.
Maps Convolve(const Workers& workers, FrozenLayer layer, const Maps& maps, const float* shortcut = nullptr,
              float* result = nullptr) {
  layer.epilogue.shortcut = shortcut;
  const Shape shape = ResultOf(layer, maps.shape);
  const auto memory = std::make_shared<Scratch>(result ? 0 : Size(shape));
  result = result ? result : memory->data();
  if (layer.depthwise) {
    AsDirect(layer, maps).Depthwise(workers, layer.kernel, result);
  } else if (layer.pooled) {
    AsDirect(layer, maps).Stem(workers, layer.kernel, result);
  } else if (IsWinograd(layer)) {
    AsWinograd(layer, maps).Forward(workers, result);
  } else {
    AsDirect(layer, maps).Forward(workers, layer.kernel, result);
  }
  return {shape, result, memory};
}

// Whether a pointwise layer gives maps that outgrow the cache, and a depthwise one reads them.
bool RunsInStrips(const FrozenLayer& first, const FrozenLayer& second, Shape shape) {
  const bool are_plain = first.role == FrozenLayer::kPlain && second.role == FrozenLayer::kPlain;
  const bool is_pointwise = first.side == 1 && first.stride == 1;
  return are_plain && is_pointwise && second.depthwise && shape.height * shape.width * first.outputs > kFloatsInCache;
}

Maps ConvolveInStrips(const Workers& workers, const FrozenLayer& first, const FrozenLayer& second, const Maps& maps) {
  const DirectLayer depthwise = AsDirect(second, {ResultOf(first, maps.shape), nullptr});
  const auto memory = std::make_shared<Scratch>(Size(depthwise.ResultShape()));
  depthwise.DepthwiseAfter(workers, AsDirect(first, maps), first.kernel, second.kernel, memory->data());
  return {depthwise.ResultShape(), memory->data(), memory};
}

Maps Means(const Workers& workers, const Maps& maps) {
  const Shape shape = maps.shape;
  const auto memory = std::make_shared<Scratch>(2 * shape.images * shape.channels);
  float* sums = memory->data();
  Moments(workers, shape, maps.data, sums, sums + shape.images * shape.channels);
  for (Index i = 0; i < shape.images * shape.channels; i += kLanes) {
    Store(sums + i, Load(sums + i) / float(shape.height * shape.width));
  }
  return {{shape.images, 1, 1, shape.channels}, sums, memory};
}

void Gate(const Workers& workers, Shape shape, const float* gates, float* maps) {
  workers.EachRow(shape.images * shape.height, [=](Index row) {
    const float* own = gates + row / shape.height * shape.channels;
    for (Index x = 0; x < shape.width; ++x) {
      float* pixel = maps + shape.Offset(0, row, x);
      for (Index c = 0; c < shape.channels; c += kLanes) Store(pixel + c, Load(pixel + c) * Load(own + c));
    }
  });
}

Maps RunUnit(const Workers& workers, const Unit& unit, Maps maps, float* result) {
  Maps shortcut = maps, squeezed = maps;
  for (std::size_t number = 0; number < unit.size(); ++number) {
    const FrozenLayer& layer = unit[number];
    if (number + 2 < unit.size() && RunsInStrips(layer, unit[number + 1], maps.shape)) {
      maps = ConvolveInStrips(workers, layer, unit[++number], maps);
    } else if (layer.role == FrozenLayer::kProjection) {
      shortcut = Convolve(workers, layer, shortcut);
    } else if (layer.role == FrozenLayer::kSqueeze) {
      squeezed = Convolve(workers, layer, Means(workers, maps));
    } else if (layer.role == FrozenLayer::kExcite) {
      Gate(workers, maps.shape, Convolve(workers, layer, squeezed).data, maps.memory->data());
    } else {
      const float* added = layer.role == FrozenLayer::kResidual ? shortcut.data : nullptr;
      maps = Convolve(workers, layer, maps, added, &layer == &unit.back() ? result : nullptr);
    }
  }
  return maps;
}

// The fewest images, in a power of two, whose largest maps are twice the unit's largest kernel. For a kernel that is
// packed already, and so only read, half will do.
Index ImagesAtOnce(const Unit& unit, Shape shape) {
  Index enough = 0, maps = 1, images = 1;
  shape.images = 1;
  for (const FrozenLayer& layer : unit) {
    if (!IsOnMainPath(layer)) continue;
    const Index weights = layer.side * layer.side * (layer.depthwise ? 1 : layer.inputs) * layer.outputs;
    enough = std::max(enough, layer.products.packed ? weights / 2 : 2 * weights);
    shape = ResultOf(layer, shape);
    maps = std::max(maps, Size(shape));
  }
  while (images * maps < enough) images *= 2;
  return images;
}

void RunSlice(const Workers& workers, const std::vector<Unit>& units, Maps maps, float* result) {
  for (auto first = units.begin(); first != units.end();) {
    const Index images = maps.shape.images, group = ImagesAtOnce(*first, maps.shape), groups = CeilDiv(images, group);
    Shape shape = maps.shape;
    auto after = first;
    while (after != units.end() && ImagesAtOnce(*after, shape) <= group) shape = ResultOf(*after++, shape);
    const auto memory = std::make_shared<Scratch>(after == units.end() ? 0 : Size(shape));
    float* target = after == units.end() ? result : memory->data();
    const auto run = [&](const Workers& team, Range some) {
      Maps own{maps.shape, maps.data + maps.shape.Offset(some.begin, 0, 0)};
      own.shape.images = some.size();
      for (auto unit = first; unit != after; ++unit) {
        own = RunUnit(team, *unit, own, unit + 1 == after ? target + shape.Offset(some.begin, 0, 0) : nullptr);
      }
    };
    if (groups % workers.threads == 0 || groups >= 4 * workers.threads) {
      workers.Each(groups, [&](Index number) { run({1, nullptr}, Range{0, images}.Part(number, groups)); });
    } else {
      run(workers, {0, images});
    }
    maps = {shape, target, memory};
    first = after;
  }
}

}  // namespace

Index FrozenLayer::PackedSize(Shape shape) const {
  if (depthwise || pooled) return 0;
  const Maps maps{shape, nullptr};
  return IsWinograd(*this) ? AsWinograd(*this, maps).PackedSize() : AsDirect(*this, maps).PackedSize();
}

void FrozenLayer::Pack(const Workers& workers, Shape shape, float* packed) const {
  const Maps maps{shape, nullptr};
  IsWinograd(*this) ? AsWinograd(*this, maps).Pack(workers, packed)
                    : AsDirect(*this, maps).Pack(workers, kernel, packed);
}

Shape ResultOf(const Unit& unit, Shape shape) {
  for (const FrozenLayer& layer : unit) shape = IsOnMainPath(layer) ? ResultOf(layer, shape) : shape;
  return shape;
}

void RunFrozen(const Workers& workers, const std::vector<Unit>& units, Shape shape, const float* maps, float* result) {
  Shape target = shape;
  for (const Unit& unit : units) target = ResultOf(unit, target);
  const Index most = std::max(kPixelsAtOnce / (shape.height * shape.width), 2 * workers.threads);
  const Index slices = CeilDiv(shape.images, most);
  for (Index slice = 0; slice < slices; ++slice) {
    const Range some = Range{0, shape.images}.Part(slice, slices);
    const Maps own{{some.size(), shape.height, shape.width, shape.channels}, maps + shape.Offset(some.begin, 0, 0)};
    RunSlice(workers, units, own, result + target.Offset(some.begin, 0, 0));
  }
}

}  // namespace jaxtd
