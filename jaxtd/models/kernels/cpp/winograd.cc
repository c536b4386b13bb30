// The order in which a 3 × 3 convolution's work is done, so that no spectrum travels to main memory.
//
// A pass convolves a source (the maps, or the result's gradient) into a target. It takes a block of tiles at a time,
// and for each panel of the target's channels, sums over the source's bands. transforms.h has the mathematics.
#include <algorithm>

#include "layers.h"
#include "memory.h"
#include "narrow.h"
#include "spectra.h"

namespace jaxtd {
namespace {

constexpr Index kSmallKernel = 128 * 128;     // inputs × outputs
constexpr Index kPointsInOwnBlock = 48 * 36;  // tiles × points: their spectra fit a core's second cache
constexpr Index kTilesPerKernel = 144;        // enough to pay for transforming the kernel, or its gradient, once more
constexpr Index kFewestNarrow = 64;           // channels: enough to pay for rounding the spectra
constexpr Index kMostPartialKernels = 32;
constexpr Index kTransformCost = 4;  // for each pixel along a window, in channels that a product sums in that time

bool HasSmallKernel(const WinogradLayer& layer) { return layer.shape.channels * layer.outputs <= kSmallKernel; }

bool IsNarrow(const WinogradLayer& layer) {
  return layer.products.may_be_narrow && std::min(layer.shape.channels, layer.outputs) >= kFewestNarrow;
}

template <int Side>
class Pass {
 public:
  // Backward, `source` is the result's gradient. Forward, only `target.maps` is written.
  Pass(const WinogradLayer& layer, bool backward, const float* source, Gradients target)
      : layer_(layer),
        backward_(backward),
        narrow_(!backward && IsNarrow(layer)),
        band_(narrow_ ? kNarrowBand : kBand),
        source_(source),
        target_(target),
        source_shape_(layer.shape),
        target_shape_(layer.shape) {
    (backward ? source_shape_ : target_shape_).channels = layer.outputs;
    tiles_ = layer.shape.images * CeilDiv(layer.shape.height, Side) * CeilDiv(layer.shape.width, Side);
    bands_ = CeilDiv(source_shape_.channels, band_);
    panels_ = CeilDiv(target_shape_.channels, kPanel);
    band_size_ = Band(0).size();
    panel_size_ = Panel(0).size();
  }

  void Run(const Workers& workers) {
    if (HasSmallKernel(layer_) && tiles_ >= 2 * kTilesPerKernel) return ShareOutTiles(workers);
    ShareOutPanels(workers);
  }

  Index PackedSize() const { return panels_ * bands_ * PackedPartSize(); }

  void Pack(const Workers& workers, float* packed) const {
    workers.Each(panels_ * bands_, [&](Index part) {
      const Scratch floats(narrow_ ? KernelSize() : 0);
      const Spectra to = PackedSpectra(packed, part);
      TransformKernel(part / bands_, part % bands_, narrow_ ? KernelSpectra(floats.data(), 0) : to, to);
    });
  }

 private:
  using T = Transforms<Side>;
  static constexpr Index kSpectrum = T::kWindow * T::kWindow;

  // For a small kernel, whose spectra are made once. Each task takes its own tiles from source to target.
  void ShareOutTiles(const Workers& workers) {
    block_ = kPointsInOwnBlock / kSpectrum / kRowsAtOnce * kRowsAtOnce;
    const Index parts = panels_ * bands_, inputs = layer_.shape.channels;
    const Scratch packed_now(packed_ ? 0 : PackedSize());
    if (!packed_) Pack(workers, packed_now.data());
    float* kernel = packed_ ? packed_ : packed_now.data();

    const Index tasks = backward_ ? std::min(tiles_ / kTilesPerKernel / 2 * 2, kMostPartialKernels)
                                  : std::min(CeilDiv(tiles_, block_), kMostTasks);
    const Index weights = kTaps * kTaps * inputs * layer_.outputs, stride = backward_ ? weights + 2 * inputs : 0;
    const Scratch partial(tasks * stride);
    workers.Each(tasks, [&](Index task) {
      const Scratch source(SourcesSize()), room(2 * TargetSize()), sums(backward_ ? parts * KernelSize() : 0);
      Gradients target = target_;
      if (backward_) {
        float* own = partial.data() + task * stride;
        target = {target_.maps, own, own + weights, own + weights + inputs};
        std::fill_n(target.gain, 2 * inputs, 0.0f);
      }
      const Range blocks = Range{0, CeilDiv(tiles_, block_)}.Part(task, tasks);
      for (Index number = blocks.begin; number < blocks.end; ++number) {
        const Range block = Piece(number, block_, tiles_);
        TransformSource(block, {0, block.size()}, source.data());
        for (Index panel = 0; panel < panels_; ++panel) {
          BeginPanel(block, panel, room.data());
          for (Index band = 0; band < bands_; ++band) {
            const Index part = panel * bands_ + band;
            MultiplyBand(block, panel, band, source.data(), PackedSpectra(kernel, part),
                         KernelSpectra(sums.data(), backward_ ? part : 0), number > blocks.begin, room.data());
          }
          EndPanel(block, panel, room.data(), target);
        }
      }
      for (Index part = 0; backward_ && part < parts; ++part) {
        RestoreKernel(part / bands_, part % bands_, KernelSpectra(sums.data(), part), target.kernel, false);
      }
    });
    if (!backward_) return;
    AddUp(workers, partial.data(), tasks, stride, weights, target_.kernel);
    if (!layer_.activation.gain) return;
    AddUp(workers, partial.data() + weights, tasks, stride, inputs, target_.gain);
    AddUp(workers, partial.data() + weights + inputs, tasks, stride, inputs, target_.shift);
  }

  // For a large kernel, whose spectra would not fit the cache. The tasks share a block's spectra, and each transforms
  // the kernel for its own panel as it goes, unless it is packed.
  void ShareOutPanels(const Workers& workers) {
    block_ = CeilDiv(CeilDiv(tiles_, CeilDiv(tiles_, kTilesPerKernel)), kRowsAtOnce) * kRowsAtOnce;
    const Scratch source(SourcesSize());
    if (backward_ && layer_.activation.gain) {
      std::fill_n(target_.gain, layer_.shape.channels, 0.0f);
      std::fill_n(target_.shift, layer_.shape.channels, 0.0f);
    }
    for (Index number = 0; number < CeilDiv(tiles_, block_); ++number) {
      const Range block = Piece(number, block_, tiles_);
      workers.Each(CeilDiv(block.size(), kRowsAtOnce),
                   [&](Index task) { TransformSource(block, Piece(task, kRowsAtOnce, block.size()), source.data()); });
      workers.Each(panels_, [&](Index panel) {
        const Scratch room(2 * TargetSize()), own(2 * KernelSize());
        const Spectra sums = KernelSpectra(own.data(), 1);
        BeginPanel(block, panel, room.data());
        for (Index band = 0; band < bands_; ++band) {
          const Spectra kernel = packed_ ? PackedSpectra(packed_, panel * bands_ + band) : KernelSpectra(own.data(), 0);
          if (!packed_) TransformKernel(panel, band, kernel, kernel);
          MultiplyBand(block, panel, band, source.data(), kernel, sums, false, room.data());
          if (backward_) RestoreKernel(panel, band, sums, target_.kernel, number > 0);
        }
        EndPanel(block, panel, room.data(), target_);
      });
    }
  }

  // Of some `rows` of a block, for every band.
  void TransformSource(Range block, Range rows, float* sources) const {
    const Range tiles{block.begin + rows.begin, block.begin + rows.end};
    for (Index band = 0; band < bands_; ++band) {
      if (narrow_) {
        TransformToPairs(block, rows, band, sources);
      } else {
        TransformTiles(tiles, band, SourceSpectra(sources, band).From(rows.begin));
      }
    }
  }

  void TransformTiles(Range tiles, Index band, Spectra to) const {
    const Activation activation = backward_ ? Activation{} : layer_.activation;
    MapsToSpectra<Side, T::kFromWindow>(source_shape_, source_, activation, tiles, Band(band), to);
  }

  // Each tile is rounded while it is in the first cache.
  void TransformToPairs(Range block, Range rows, Index band, float* sources) const {
    const Scratch one_tile(Size(1, band_size_));
    const Spectra floats = Nth(one_tile.data(), 0, 1, band_size_);
    const Spectra pairs = SourceSpectra(sources, band);
    for (Index row = rows.begin; row < rows.end; ++row) {
      TransformTiles({block.begin + row, block.begin + row + 1}, band, floats);
      NarrowRows({floats.data, floats.point_stride}, kSpectrum, Band(band).size(),
                 {pairs.From(row).data, pairs.point_stride}, {pairs.From(block_).data + row, pairs.point_stride});
    }
  }

  // To `floats`, and if the products are narrow, from there to `pairs`.
  void TransformKernel(Index panel, Index band, Spectra floats, Spectra pairs) const {
    KernelPart part(layer_, Band(band), Panel(panel));
    backward_ ? part.ReadMirrored(layer_.kernel) : part.Read(layer_.kernel);
    part.ToSpectra<Side>(floats);
    for (Index point = 0; narrow_ && point < kSpectrum; ++point) {
      NarrowColumns(floats.At(point), Band(band).size(), Panel(panel).size(), pairs.At(point));
    }
  }

  void RestoreKernel(Index panel, Index band, Spectra sums, float* gradient, bool accumulate) const {
    KernelPart part(layer_, Band(band), Panel(panel));
    part.FromSpectra<Side>(sums);
    part.WriteMirrored(gradient, accumulate);
  }

  // A panel's `room` holds the target's spectra, and then those of the layer's input.
  void BeginPanel(Range block, Index panel, float* room) const {
    if (!backward_) return;
    const Spectra input = TargetSpectra(room, 1);
    MapsToSpectra<Side, T::kFromTile>(layer_.shape, layer_.maps, layer_.activation, block, Panel(panel), input);
  }

  // Adds a band's share to the target's spectra. Backward, `sums` takes the spectra of the kernel's gradient.
  void MultiplyBand(Range block, Index panel, Index band, float* sources, Spectra kernel, Spectra sums,
                    bool add_to_sums, float* room) const {
    const Spectra source = SourceSpectra(sources, band);
    const Spectra target = TargetSpectra(room, 0), input = TargetSpectra(room, 1);
    const Index tiles = block.size(), depth = Band(band).size(), columns = Panel(panel).size();
    // With one band, the products are too short to hide the wait for memory, unless it begins now.
    const Range now = bands_ == 1 ? block : Range{0, 0};
    const float* shortcut = band + 1 == bands_ ? layer_.epilogue.shortcut : nullptr;
    const Range next = {now.end, std::min(now.end + now.size(), tiles_)}, next_input = panel + 1 < panels_ ? now : next;
    Prefetcher<Side> needed[] = {
        {target_shape_, target_.maps, now, Panel(panel)},
        {target_shape_, shortcut, shortcut ? block : Range{0, 0}, Panel(panel)},
        {source_shape_, source_, next, Band(0).Part(panel, panels_)},
        {layer_.shape, layer_.maps, backward_ ? next_input : Range{0, 0}, Panel((panel + 1) % panels_)}};
    for (Index point = 0; point < kSpectrum; ++point) {
      for (auto& maps : needed) maps.Fetch(CeilDiv(tiles, kSpectrum));
      if (!backward_ && !packed_ && !HasSmallKernel(layer_)) {
        PrefetchKernel(layer_, Band(band + 1).Part(point, kSpectrum), Panel(panel));
      }
      // The spectra of many bands outgrow the second cache.
      Strided rows{source.Point(point), source.row_stride, 1, bands_ > 1 ? source.point_stride : 0};
      if (narrow_) rows.scales = source.From(block_).Point(point);
      const Index ahead = packed_ && !HasSmallKernel(layer_) ? kernel.point_stride : 0;
      Multiply(rows, {kernel.Point(point), kernel.row_stride, ahead}, target.At(point), {tiles, depth, columns},
               band > 0);
      if (!backward_) continue;
      const Strided channels{source.Point(point), 1, band_size_};
      Multiply(channels, input.At(point), sums.At(point), {depth, tiles, columns}, add_to_sums);
    }
  }

  void EndPanel(Range block, Index panel, float* room, Gradients target) const {
    const Spectra spectra = TargetSpectra(room, 0);
    if (!backward_) {
      return SpectraToMaps<T::kToTile>(spectra, block, Panel(panel), target_shape_, layer_.epilogue, target.maps);
    }
    SpectraToGradients<Side>(spectra, block, Panel(panel), target_shape_, layer_.maps, layer_.activation, target);
  }

  Range Band(Index n) const { return Piece(n, band_, source_shape_.channels); }
  Range Panel(Index n) const { return Piece(n, kPanel, target_shape_.channels); }

  static Index Size(Index rows, Index columns) { return kSpectrum * Spectra::PointStride(rows, columns); }
  Index PairRows() const { return block_ + CeilDiv(block_, band_size_ / 2); }  // the last ones hold the scales
  Index SourceRows() const { return narrow_ ? PairRows() : block_; }
  Index SourceColumns() const { return narrow_ ? band_size_ / 2 : band_size_; }
  Index SourcesSize() const { return bands_ * Size(SourceRows(), SourceColumns()); }
  Index PackedRows() const { return narrow_ ? NarrowRowCount(band_size_) : band_size_; }
  Index PackedPartSize() const { return Size(PackedRows(), panel_size_); }
  Index TargetSize() const { return Size(block_, panel_size_); }
  Index KernelSize() const { return Size(band_size_, panel_size_); }

  // The `n`th of several that lie in a row.
  static Spectra Nth(float* data, Index n, Index rows, Index columns) {
    return {data + n * Size(rows, columns), columns, Spectra::PointStride(rows, columns)};
  }
  Spectra SourceSpectra(float* data, Index n) const { return Nth(data, n, SourceRows(), SourceColumns()); }
  Spectra PackedSpectra(float* data, Index n) const { return Nth(data, n, PackedRows(), panel_size_); }
  Spectra TargetSpectra(float* data, Index n) const { return Nth(data, n, block_, panel_size_); }
  Spectra KernelSpectra(float* data, Index n) const { return Nth(data, n, band_size_, panel_size_); }

  const WinogradLayer& layer_;
  const bool backward_, narrow_;
  const Index band_;  // the most channels in one
  const float* const source_;
  const Gradients target_;
  float* const packed_ = const_cast<float*>(layer_.products.packed);  // only read
  Shape source_shape_, target_shape_;
  Index tiles_, bands_, panels_, band_size_, panel_size_, block_ = 0;
};

// Larger tiles need fewer multiplications, but dearer transforms, and more of them hang over a small map's edge.
int CheapestSide(const WinogradLayer& layer) {
  const auto cost = [&](int side) {
    const Index tiles = CeilDiv(layer.shape.height, side) * CeilDiv(layer.shape.width, side), window = side + kTaps - 1;
    return tiles * window * window * (std::min(layer.shape.channels, layer.outputs) + kTransformCost * window);
  };
  const int largest = HasSmallKernel(layer) ? 6 : 5;  // a large kernel's spectra would crowd the cache
  return std::min({2, 4, 5, largest}, [&](int a, int b) { return cost(a) < cost(b); });
}

template <typename Use>
auto WithPass(const WinogradLayer& layer, bool backward, const float* source, Gradients target, Use use) {
  switch (CheapestSide(layer)) {
    case 2: return use(Pass<2>(layer, backward, source, target));
    case 4: return use(Pass<4>(layer, backward, source, target));
    case 5: return use(Pass<5>(layer, backward, source, target));
    default: return use(Pass<6>(layer, backward, source, target));
  }
}

}  // namespace

Index WinogradLayer::PackedSize() const {
  return WithPass(*this, false, nullptr, {}, [](auto pass) { return pass.PackedSize(); });
}

void WinogradLayer::Pack(const Workers& workers, float* packed) const {
  WithPass(*this, false, nullptr, {}, [&](auto pass) { pass.Pack(workers, packed); });
}

void WinogradLayer::Forward(const Workers& workers, float* result) const {
  WithPass(*this, false, maps, {result, nullptr, nullptr, nullptr}, [&](auto pass) { pass.Run(workers); });
}

void WinogradLayer::Backward(const Workers& workers, const float* result_gradient, Gradients gradients) const {
  WithPass(*this, true, result_gradient, gradients, [&](auto pass) { pass.Run(workers); });
}

}  // namespace jaxtd
