// The boundary with XLA: every call's types and shapes are checked here, before any memory is touched.
#include <initializer_list>
#include <stdexcept>
#include <string>

#include "layers.h"
#include "memory.h"
#include "xla/ffi/api/ffi.h"

namespace jaxtd {
namespace {

namespace ffi = xla::ffi;

void Require(bool holds, const char* what) {
  if (!holds) throw std::invalid_argument(what);
}

// An argument or a result. Its data can be had only by naming the shape that it must have.
class Array {
 public:
  explicit Array(ffi::AnyBuffer buffer) : buffer_(buffer) {}

  bool empty() const { return buffer_.element_count() == 0; }

  Shape shape() const {
    const auto sizes = buffer_.dimensions();
    Require(sizes.size() == 4 && !empty(), "maps and kernels must have four axes, none of them empty");
    return {sizes[0], sizes[1], sizes[2], sizes[3]};
  }

  float* Floats(std::initializer_list<Index> sizes) const { return static_cast<float*>(Data(ffi::F32, sizes)); }
  float* Maps(Shape s) const { return Floats({s.images, s.height, s.width, s.channels}); }
  const std::int32_t* Table(Index rows, Index columns) const {
    return static_cast<std::int32_t*>(Data(ffi::S32, {rows, columns}));
  }
  std::uint8_t* Bytes(Shape s) const {
    return static_cast<std::uint8_t*>(Data(ffi::U8, {s.images, s.height, s.width, s.channels}));
  }

 private:
  void* Data(ffi::DataType type, std::initializer_list<Index> sizes) const {
    const auto found = buffer_.dimensions();
    Require(buffer_.element_type() == type, "an array has the wrong type");
    Require(std::equal(found.begin(), found.end(), sizes.begin(), sizes.end()), "the arrays' shapes do not agree");
    return buffer_.untyped_data();
  }

  ffi::AnyBuffer buffer_;
};

struct Call {
  Workers workers;
  ffi::RemainingArgs arguments;
  ffi::RemainingRets results;
  Index stride;
  bool narrow;

  Array In(std::size_t number) const {
    const auto buffer = arguments.get<ffi::AnyBuffer>(number);
    Require(buffer.has_value(), "an argument is missing");
    return Array(*buffer);
  }

  Array Out(std::size_t number) const {
    auto buffer = results.get<ffi::AnyBuffer>(number);
    Require(buffer.has_value(), "a result is missing");
    PreferHugePages((*buffer)->untyped_data(), (*buffer)->size_bytes());
    return Array(**buffer);
  }
};

Index WholeVectors(Index channels) {
  Require(channels % kLanes == 0, "channels must come in whole vectors");
  return channels;
}

Shape WithChannels(Shape shape, Index channels) { return {shape.images, shape.height, shape.width, channels}; }

// Gain and shift are the two rows of one array, as are their gradients.
Activation ReadActivation(Array array, Index channels) {
  const float* rows = array.Floats({2, channels});
  return {rows, rows + channels};
}

// From maps, a kernel, and an activation that may be empty.
WinogradLayer ReadWinograd(const Call& call) {
  const Shape shape = call.In(0).shape();
  const Index inputs = WholeVectors(shape.channels), outputs = WholeVectors(call.In(1).shape().channels);
  const Activation activation = call.In(2).empty() ? Activation{} : ReadActivation(call.In(2), inputs);
  return {shape,      outputs,      call.In(0).Maps(shape), call.In(1).Floats({3, 3, inputs, outputs}),
          activation, {call.narrow}};
}

void WinogradForward(const Call& call) {
  const WinogradLayer layer = ReadWinograd(call);
  layer.Forward(call.workers, call.Out(0).Maps(WithChannels(layer.shape, layer.outputs)));
}

void WinogradBackward(const Call& call) {
  const WinogradLayer layer = ReadWinograd(call);
  const Index inputs = layer.shape.channels;
  Gradients gradients{call.Out(0).Maps(layer.shape), call.Out(1).Floats({3, 3, inputs, layer.outputs}), nullptr,
                      nullptr};
  if (layer.activation.gain) {
    gradients.gain = call.Out(2).Floats({2, inputs});
    gradients.shift = gradients.gain + inputs;
  }
  layer.Backward(call.workers, call.In(3).Maps(WithChannels(layer.shape, layer.outputs)), gradients);
}

std::pair<DirectLayer, float*> ReadDirect(const Call& call, Array kernel) {
  const Shape shape = call.In(0).shape();
  const Index side = kernel.shape().height, outputs = WholeVectors(kernel.shape().channels);
  Require(side % 2 == 1 && 0 < call.stride && call.stride <= INT32_MAX,
          "the side must be odd, and the stride positive");
  return {{shape, outputs, side, call.stride, call.In(0).Maps(shape), {call.narrow}},
          kernel.Floats({side, side, shape.channels, outputs})};
}

void DirectForward(const Call& call) {
  const auto [layer, kernel] = ReadDirect(call, call.In(1));
  layer.Forward(call.workers, kernel, call.Out(0).Maps(layer.ResultShape()));
}

void DirectKernelGradient(const Call& call) {
  const auto [layer, gradient] = ReadDirect(call, call.Out(0));
  layer.KernelGradient(call.workers, call.In(1).Maps(layer.ResultShape()), gradient);
}

// From maps that may be empty, and an activation.
PoolLayer ReadPool(const Call& call, Shape shape) {
  Require(shape.height > 1 && shape.width > 1, "a pool needs maps of at least 2 by 2");
  const float* maps = call.In(0).empty() ? nullptr : call.In(0).Maps(shape);
  return {shape, maps, ReadActivation(call.In(1), WholeVectors(shape.channels))};
}

void PoolForward(const Call& call) {
  const PoolLayer layer = ReadPool(call, call.In(0).shape());
  layer.Forward(call.workers, call.Out(0).Maps(layer.ResultShape()), call.Out(1).Bytes(layer.ResultShape()));
}

void PoolBackward(const Call& call) {
  const PoolLayer layer = ReadPool(call, call.Out(0).shape());
  float* for_activation = call.Out(1).Floats({2, layer.shape.channels});
  layer.Backward(call.workers, call.In(3).Maps(layer.ResultShape()), call.In(2).Bytes(layer.ResultShape()),
                 {call.Out(0).Maps(layer.shape), nullptr, for_activation, for_activation + layer.shape.channels});
}

void MomentsForward(const Call& call) {
  const Shape shape = call.In(0).shape();
  const std::initializer_list<Index> sizes = {shape.images, WholeVectors(shape.channels)};
  Moments(call.workers, shape, call.In(0).Maps(shape), call.Out(0).Floats(sizes), call.Out(1).Floats(sizes));
}

// Packing needs to know no more of a layer.
FrozenLayer PlainLayer(Index side, Index stride, Index inputs, Index outputs, bool narrow) {
  return {FrozenLayer::kPlain, side, stride, inputs, outputs, false, false, nullptr, {narrow}, {}};
}

// From maps, of which only the shape is read, and a kernel.
void Pack(const Call& call) {
  const auto [direct, kernel] = ReadDirect(call, call.In(1));
  FrozenLayer layer = PlainLayer(direct.side, direct.stride, direct.shape.channels, direct.outputs, call.narrow);
  layer.kernel = kernel;
  layer.Pack(call.workers, direct.shape, call.Out(0).Floats({layer.PackedSize(direct.shape)}));
}

// A row of the table is: whether a unit begins, role, stride, depthwise, pooled, nonlinearity. The layer's arrays begin
// at `first`, and `shape` is that of its input.
FrozenLayer ReadFrozen(const Call& call, const std::int32_t* row, Index first, Shape shape) {
  const Array kernel = call.In(first), affine = call.In(first + 1), packed = call.In(first + 2);
  const Index side = kernel.shape().height, stride = row[2], outputs = WholeVectors(kernel.shape().channels);
  const bool depthwise = row[3], pooled = row[4];
  Require(0 <= row[1] && row[1] <= FrozenLayer::kExcite && 0 <= row[5] && row[5] <= 3, "a layer is of no known kind");
  Require(side % 2 == 1 && stride > 0, "the side must be odd, and the stride positive");
  Require(!depthwise || (shape.channels == outputs && (side == 3 || side == 5) && stride <= 2),
          "a depthwise layer keeps its channels, and has a side of 3 or 5 and a stride of 1 or 2");
  Require(!pooled || (side == 7 && stride == 2 && !depthwise && Nonlinearity(row[5]) == Nonlinearity::kRelu),
          "a pool must follow a side of 7, a stride of 2 and a ReLU");
  const Activation rows = ReadActivation(affine, outputs);
  const float* weights = kernel.Floats({side, side, depthwise ? 1 : shape.channels, outputs});
  const Epilogue epilogue{rows.gain, rows.shift, nullptr, Nonlinearity(row[5])};
  const auto role = FrozenLayer::Role(row[1]);
  FrozenLayer layer{role, side, stride, shape.channels, outputs, depthwise, pooled, weights, {call.narrow}, epilogue};
  if (!packed.empty()) layer.products.packed = packed.Floats({layer.PackedSize(shape)});
  return layer;
}

// From images, a table of layers, and for each layer its kernel, its gain and shift, and its packed kernel or nothing.
void FrozenForward(const Call& call) {
  const Index count = (Index(call.arguments.size()) - 2) / 3;
  const std::int32_t* row = call.In(1).Table(count, 6);
  Require(count > 0 && row[0], "the first layer must begin a unit");
  std::vector<Unit> units;
  Shape shape = call.In(0).shape(), shortcut = shape;
  for (Index n = 0; n < count; ++n, row += 6) {
    if (row[0]) units.emplace_back(), shortcut = shape;
    Unit& unit = units.back();
    const bool excites = row[1] == FrozenLayer::kExcite, is_last = n + 1 == count || row[6];
    Require(!excites || (unit.size() > 1 && unit.back().role == FrozenLayer::kSqueeze &&
                         unit[unit.size() - 2].role == FrozenLayer::kPlain),
            "an excitation must follow a plain layer and a squeeze");
    FrozenLayer layer = ReadFrozen(call, row, 2 + 3 * n, excites ? WithChannels(shape, unit.back().outputs) : shape);
    Require(!excites || layer.outputs == shape.channels, "an excitation must gate every channel");
    Require(layer.role != FrozenLayer::kSqueeze || shape.channels % kLanes == 0, "channels must come in whole vectors");
    unit.push_back(layer);
    layer.role = FrozenLayer::kPlain;
    if (row[1] == FrozenLayer::kProjection) {
      Require(row[0], "a projection must begin its unit");
      shortcut = ResultOf({layer}, shape);
    } else if (row[1] == FrozenLayer::kPlain || row[1] == FrozenLayer::kResidual) {
      shape = ResultOf({layer}, shape);
    }
    Require(!is_last || row[1] == FrozenLayer::kPlain || row[1] == FrozenLayer::kResidual, "a unit must end in maps");
    const bool fits = shape.height == shortcut.height && shape.width == shortcut.width &&
                      shape.channels == shortcut.channels && !layer.pooled;
    Require(row[1] != FrozenLayer::kResidual || fits, "a shortcut's shape does not agree with its unit's");
  }
  const Shape images = call.In(0).shape();
  RunFrozen(call.workers, units, images, call.In(0).Maps(images), call.Out(0).Maps(shape));
}

XLA_FFI_Error* Handle(XLA_FFI_CallFrame* frame, void (*function)(const Call&)) {
  const auto run = [function](ffi::ThreadPool pool, Index stride, bool narrow, ffi::RemainingArgs arguments,
                              ffi::RemainingRets results) {
    try {
      const auto schedule = [&pool](std::function<void()> work) { pool.Schedule(std::move(work)); };
      function({{std::max<Index>(pool.num_threads(), 1), schedule}, arguments, results, stride, narrow});
      return ffi::Error::Success();
    } catch (const std::invalid_argument& error) {
      return ffi::Error::InvalidArgument(std::string("jaxtd's native convolution: ") + error.what());
    } catch (const std::bad_alloc&) {
      return ffi::Error(ffi::ErrorCode::kResourceExhausted, "Out of memory in jaxtd's native convolution");
    }
  };
  auto settings = ffi::Ffi::Bind().Ctx<ffi::ThreadPool>().Attr<Index>("stride").Attr<bool>("narrow");
  return std::move(settings).RemainingArgs().RemainingRets().To(run)->Call(frame);
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {
int lanes() { return kLanes; }
int packed_size(int height, int width, int inputs, int outputs, int side, int stride, int narrow) {
  return PlainLayer(side, stride, inputs, outputs, narrow).PackedSize({1, height, width, inputs});
}
XLA_FFI_Error* pack(XLA_FFI_CallFrame* frame) { return Handle(frame, Pack); }
XLA_FFI_Error* winograd(XLA_FFI_CallFrame* frame) { return Handle(frame, WinogradForward); }
XLA_FFI_Error* winograd_backward(XLA_FFI_CallFrame* frame) { return Handle(frame, WinogradBackward); }
XLA_FFI_Error* direct(XLA_FFI_CallFrame* frame) { return Handle(frame, DirectForward); }
XLA_FFI_Error* direct_backward(XLA_FFI_CallFrame* frame) { return Handle(frame, DirectKernelGradient); }
XLA_FFI_Error* pool(XLA_FFI_CallFrame* frame) { return Handle(frame, PoolForward); }
XLA_FFI_Error* pool_backward(XLA_FFI_CallFrame* frame) { return Handle(frame, PoolBackward); }
XLA_FFI_Error* frozen(XLA_FFI_CallFrame* frame) { return Handle(frame, FrozenForward); }
XLA_FFI_Error* moments(XLA_FFI_CallFrame* frame) { return Handle(frame, MomentsForward); }
}
#pragma GCC visibility pop

}  // namespace jaxtd
