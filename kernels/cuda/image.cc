#include "kernels/ops/image.h"

#include <array>
#include <vector>

#include "kernels/cuda/dnn.h"
#include "kernels/cuda/kernels.h"

namespace oarlock::cuda {
namespace {

int Int(int64_t size) { return static_cast<int>(size); }

struct Convolution {
  Status Describe(const OpContext& op, const Tensor& output) {
    OARLOCK_ASSIGN(const Dnn* dnn, DeviceOf(op).dnn());
    handle = dnn->get();
    OARLOCK_TRY(x.Describe(op.In(Conv2dOp::kInput).shape));
    OARLOCK_TRY(y.Describe(output.shape));
    const Shape& shape = op.In(Conv2dOp::kFilter).shape;
    const auto [down, across] = Conv2dOp::WindowOf(op);
    const char* what = "describing a convolution";
    OARLOCK_TRY(Check(cudnnCreateFilterDescriptor(w.out()), what));
    OARLOCK_TRY(Check(
        cudnnSetFilter4dDescriptor(w.get(), CUDNN_DATA_FLOAT, CUDNN_TENSOR_NCHW, Int(shape[0]),
                                   Int(shape[1]), Int(shape[2]), Int(shape[3])),
        what));
    OARLOCK_TRY(Check(cudnnCreateConvolutionDescriptor(slide.out()), what));
    OARLOCK_TRY(Check(cudnnSetConvolution2dDescriptor(
                          slide.get(), Int(down.padding), Int(across.padding), Int(down.stride),
                          Int(across.stride), Int(down.dilation), Int(across.dilation),
                          CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT),
                      what));
    // cuDNN's default lets fp32 round to tf32, which also stands in for bf16 here.
    math = DeviceOf(op).precision() == Precision::kFp32 ? CUDNN_FMA_MATH : CUDNN_DEFAULT_MATH;
    return Check(cudnnSetConvolutionGroupCount(slide.get(), op.Attr<int32_t>(Conv2dOp::kGroups)),
                 what);
  }

  // Whether `other` rounds no more than `math` may. One that allows conversion goes through fp16.
  bool Allows(cudnnMathType_t other) const {
    return other == CUDNN_FMA_MATH ||
           (math != CUDNN_FMA_MATH && other != CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION);
  }

  Status Use(cudnnMathType_t chosen) const {
    return Check(cudnnSetConvolutionMathType(slide.get(), chosen), "describing a convolution");
  }

  cudnnMathType_t math = CUDNN_FMA_MATH;  // That of the device's precision.
  cudnnHandle_t handle = nullptr;
  DnnTensor x;
  DnnTensor y;
  Owned<cudnnFilterDescriptor_t, cudnnDestroyFilterDescriptor> w;
  Owned<cudnnConvolutionDescriptor_t, cudnnDestroyConvolutionDescriptor> slide;
};

// The algorithms that repeat bit for bit, in the order to try them, each with its math type.
//
// cuDNN ranks pairs of an algorithm and a math type, and may list types other than the
// descriptor's. An algorithm that it lists with too coarse a type may also run with ours, but its
// rank says nothing about that, so it comes last.
template <typename Candidate>
std::vector<Candidate> Usable(const Convolution& conv, std::span<const Candidate> ranked) {
  std::vector<Candidate> usable;
  for (const bool allowed : {true, false}) {
    for (Candidate candidate : ranked) {
      if (candidate.status != CUDNN_STATUS_SUCCESS ||
          candidate.determinism != CUDNN_DETERMINISTIC ||
          conv.Allows(candidate.mathType) != allowed) {
        continue;
      }
      if (!allowed) candidate.mathType = conv.math;
      usable.push_back(candidate);
    }
  }
  return usable;
}

bool IsRefusal(cudnnStatus_t status) {
  return CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED;
}

// cuDNN's three convolutions take their arguments alike: two inputs, `a` and `b`, and an output.
// This runs the first usable algorithm that cuDNN does not refuse. Running out of memory is an
// error and no refusal, or the bits would depend on what else the card holds.
template <typename Candidate, auto kRank, auto kMeasure, auto kRun, typename A, typename B,
          typename Out>
Status Convolve(const OpContext& op, const Convolution& conv, A a, const Tensor& a_values, B b,
                const Tensor& b_values, Out out, const Tensor& out_values) {
  constexpr size_t kMostSpaceBytes = size_t{1} << 30;
  std::array<Candidate, 32> ranked{};  // Room for every algorithm with every math type.
  int count = 0;
  OARLOCK_TRY(conv.Use(conv.math));
  OARLOCK_TRY(Check(
      kRank(conv.handle, a, b, conv.slide.get(), out, Int(ranked.size()), &count, ranked.data()),
      "ranking convolutions"));
  const std::vector<Candidate> usable = Usable<Candidate>(conv, std::span(ranked).first(count));
  for (const Candidate& candidate : usable) {
    OARLOCK_TRY(conv.Use(candidate.mathType));
    size_t bytes = 0;
    if (kMeasure(conv.handle, a, b, conv.slide.get(), out, candidate.algo, &bytes) !=
            CUDNN_STATUS_SUCCESS ||
        bytes > kMostSpaceBytes) {
      continue;
    }
    OARLOCK_ASSIGN(void* space, op.scratch->Allocate(bytes));
    const cudnnStatus_t status =
        kRun(conv.handle, &kOne, a, a_values.data, b, b_values.data, conv.slide.get(),
             candidate.algo, space, bytes, &kZero, out, out_values.data);
    if (!IsRefusal(status)) return Check(status, "a convolution");
  }
  return Error(StatusCode::kUnimplemented, "cuDNN has no repeatable algorithm for images ",
               ToString(op.In(Conv2dOp::kInput).shape), " and filters ",
               ToString(op.In(Conv2dOp::kFilter).shape), " within 1 GiB of workspace (",
               usable.size(), " tried); lower train.batch_size or train on the CPU");
}

Status Conv(const OpContext& op) {
  if (op.Out().size() == 0) return OkStatus();
  Convolution conv;
  OARLOCK_TRY(conv.Describe(op, op.Out()));
  return Convolve<cudnnConvolutionFwdAlgoPerf_t, cudnnGetConvolutionForwardAlgorithm_v7,
                  cudnnGetConvolutionForwardWorkspaceSize, cudnnConvolutionForward>(
      op, conv, conv.x.get(), op.In(Conv2dOp::kInput), conv.w.get(), op.In(Conv2dOp::kFilter),
      conv.y.get(), op.Out());
}

Status ConvGrad(const OpContext& op) {
  const Tensor* input_grad = op.InGrad(Conv2dOp::kInput);
  const Tensor* filter_grad = op.InGrad(Conv2dOp::kFilter);
  if (op.OutGrad().size() == 0) return FillZeros(op, filter_grad);
  Convolution conv;
  OARLOCK_TRY(conv.Describe(op, op.OutGrad()));
  if (filter_grad != nullptr) {
    OARLOCK_TRY((
        Convolve<cudnnConvolutionBwdFilterAlgoPerf_t, cudnnGetConvolutionBackwardFilterAlgorithm_v7,
                 cudnnGetConvolutionBackwardFilterWorkspaceSize, cudnnConvolutionBackwardFilter>(
            op, conv, conv.x.get(), op.In(Conv2dOp::kInput), conv.y.get(), op.OutGrad(),
            conv.w.get(), *filter_grad)));
  }
  if (input_grad == nullptr) return OkStatus();
  return Convolve<cudnnConvolutionBwdDataAlgoPerf_t, cudnnGetConvolutionBackwardDataAlgorithm_v7,
                  cudnnGetConvolutionBackwardDataWorkspaceSize, cudnnConvolutionBackwardData>(
      op, conv, conv.w.get(), op.In(Conv2dOp::kFilter), conv.y.get(), op.OutGrad(), conv.x.get(),
      *input_grad);
}

struct Pooling {
  Status Describe(const OpContext& op, Shape out, int64_t images) {
    Shape in = op.In(0).shape;
    in[0] = out[0] = images;
    OARLOCK_ASSIGN(const Dnn* dnn, DeviceOf(op).dnn());
    handle = dnn->get();
    OARLOCK_TRY(x.Describe(in));
    OARLOCK_TRY(y.Describe(out));
    cudnnPoolingMode_t mode = op.Attr<bool>(Pool2dOp::kExclusive)
                                  ? CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING
                                  : CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING;
    if (Pool2dOp::TakesMax(op)) mode = CUDNN_POOLING_MAX_DETERMINISTIC;
    const auto [down, across] = Pool2dOp::WindowOf(op);
    OARLOCK_TRY(Check(cudnnCreatePoolingDescriptor(slide.out()), "describing a pooling"));
    return Check(cudnnSetPooling2dDescriptor(
                     slide.get(), mode, CUDNN_PROPAGATE_NAN, Int(down.window), Int(across.window),
                     Int(down.padding), Int(across.padding), Int(down.stride), Int(across.stride)),
                 "describing a pooling");
  }

  cudnnHandle_t handle = nullptr;
  DnnTensor x;
  DnnTensor y;
  Owned<cudnnPoolingDescriptor_t, cudnnDestroyPoolingDescriptor> slide;
};

Status Pool(const OpContext& op) {
  return ForEachRun(op.In(0).shape[0], [&](int64_t first, int64_t count) -> Status {
    Pooling pool;
    OARLOCK_TRY(pool.Describe(op, op.Out().shape, count));
    return Check(cudnnPoolingForward(pool.handle, pool.slide.get(), &kOne, pool.x.get(),
                                     FromImage(op.In(0), first), &kZero, pool.y.get(),
                                     FromImage(op.Out(), first)),
                 "a pooling");
  });
}

Status PoolGrad(const OpContext& op) {
  if (op.InGrad(0) == nullptr) return OkStatus();
  return ForEachRun(op.In(0).shape[0], [&](int64_t first, int64_t count) -> Status {
    Pooling pool;
    OARLOCK_TRY(pool.Describe(op, op.OutGrad().shape, count));
    return Check(cudnnPoolingBackward(pool.handle, pool.slide.get(), &kOne, pool.y.get(),
                                      FromImage(op.ForwardOut(), first), pool.y.get(),
                                      FromImage(op.OutGrad(), first), pool.x.get(),
                                      FromImage(op.In(0), first), &kZero, pool.x.get(),
                                      FromImage(*op.InGrad(0), first)),
                 "a pooling's gradient");
  });
}

}  // namespace

void AddImageKernels(OpRegistry& registry) {
  AddKernels(
      registry,
      {{"conv2d", Conv}, {"conv2d_grad", ConvGrad}, {"pool2d", Pool}, {"pool2d_grad", PoolGrad}});
}

}  // namespace oarlock::cuda
