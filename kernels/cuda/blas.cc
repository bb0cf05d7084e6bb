// cuBLAS is column-major, and a row-major matrix read that way is its transpose. So cuBLAS is asked
// for d' = op(b)' * op(a)': the operands change places, and each keeps its own transpose flag. Its
// bias, one for each row of d', is then one for each column of d.
#include "kernels/cuda/blas.h"

#include <cublasLt.h>

#include <map>
#include <tuple>

#include "base/log.h"
#include "kernels/cuda/owned.h"

namespace oarlock::cuda {
namespace {

constexpr size_t kWorkspaceBytes = size_t{32} << 20;  // What NVIDIA advises for Hopper.
constexpr size_t kMostPlans = 1024;                   // Ragged batches bring ever new shapes.

Status Check(cublasStatus_t status, const char* what) {
  if (status == CUBLAS_STATUS_SUCCESS) return OkStatus();
  return Error(StatusCode::kInternal, "cuBLAS failed in ", what, ": ",
               cublasLtGetStatusString(status));
}

std::string Sizes(const RowMajorProduct& p) {
  return Cat("[", p.m, ", ", p.k, "] by [", p.k, ", ", p.n, "]");
}

// In bytes, as far as cuBLAS cares.
uint32_t AlignmentOf(const void* pointer) {
  const uintptr_t address = reinterpret_cast<uintptr_t>(pointer) | 256;
  return static_cast<uint32_t>(address & -address);
}

using Layout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;

// For a matrix that is [rows, columns] in row-major order, once transposed if it is to be.
Status Describe(Layout& layout, cudaDataType type, int64_t rows, int64_t columns, int64_t stride,
                bool transpose) {
  if (transpose) std::swap(rows, columns);
  return Check(cublasLtMatrixLayoutCreate(layout.out(), type, columns, rows, stride), "a layout");
}

// All that the products of one shape share.
struct Plan {
  template <typename T>
  Status Set(cublasLtMatmulDescAttributes_t attribute, T value) const {
    return Check(cublasLtMatmulDescSetAttribute(product.get(), attribute,
                                                static_cast<const void*>(&value), sizeof(value)),
                 "describing a product");
  }

  Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> product;
  Layout a;
  Layout b;
  Layout d;
  cublasLtMatmulHeuristicResult_t choice{};
  bool supported = false;
};

class LtBlas final : public Blas {
 public:
  explicit LtBlas(CudaDevice* device) : device_(device) {}

  Status Start() {
    OARLOCK_TRY(Check(cublasLtCreate(handle_.out()), "starting"));
    OARLOCK_ASSIGN(workspace_, memory_.Allocate(kWorkspaceBytes));
    return OkStatus();
  }

  StatusOr<bool> Multiply(const RowMajorProduct& p) override {
    const StatusOr<bool> queued = Queue(p);
    if (!queued.ok()) return Annotate(queued.status(), Cat("multiplying ", Sizes(p)));
    if (!*queued && p.bias == nullptr && !std::exchange(warned_, true)) {
      LogWarning("cuBLAS has no algorithm to multiply ", Sizes(p),
                 ", so such products take a much slower kernel of Oarlock's own");
    }
    return *queued;
  }

 private:
  StatusOr<bool> Queue(const RowMajorProduct& p) {
    // Its epilogues read the bias 16 bytes at a time.
    if (AlignmentOf(p.bias) < 16) return false;
    OARLOCK_ASSIGN(const Plan* plan, PlanFor(p));
    if (!plan->supported) return false;
    OARLOCK_TRY(p.bias != nullptr ? plan->Set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, p.bias)
                                  : OkStatus());
    const float alpha = 1;
    const float beta = p.c != nullptr ? 1 : 0;
    const cublasStatus_t status = cublasLtMatmul(
        handle_.get(), plan->product.get(), &alpha, p.b.values, plan->b.get(), p.a.values,
        plan->a.get(), &beta, p.c != nullptr ? p.c : p.d, plan->d.get(), p.d, plan->d.get(),
        &plan->choice.algo, workspace_, kWorkspaceBytes, device_->compute().get());
    // It may yet refuse what its heuristic offered.
    if (status == CUBLAS_STATUS_NOT_SUPPORTED) return false;
    OARLOCK_TRY(Check(status, "a product"));
    return true;
  }

  // The sizes, strides, transposes, epilogue and alignment.
  using Key =
      std::tuple<int64_t, int64_t, int64_t, int64_t, int64_t, bool, bool, uint32_t, uint32_t>;

  // The algorithm comes from cuBLAS's heuristic and never from timing, so runs repeat bit for bit.
  StatusOr<const Plan*> PlanFor(const RowMajorProduct& p) {
    const uint32_t epilogue =
        p.bias != nullptr ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
    const uint32_t alignment = std::min({AlignmentOf(p.a.values), AlignmentOf(p.b.values),
                                         AlignmentOf(p.c), AlignmentOf(p.d), AlignmentOf(p.bias)});
    const Key key = {p.m,           p.n,           p.k,      p.a.stride, p.b.stride,
                     p.a.transpose, p.b.transpose, epilogue, alignment};
    if (const auto known = plans_.find(key); known != plans_.end()) return known->second.get();
    auto plan = std::make_unique<Plan>();
    OARLOCK_TRY(DescribeProduct(p, epilogue, *plan));
    OARLOCK_TRY(Choose(alignment, *plan));
    if (plans_.size() == kMostPlans) plans_.clear();
    return (plans_[key] = std::move(plan)).get();
  }

  Status DescribeProduct(const RowMajorProduct& p, uint32_t epilogue, Plan& plan) const {
    const Precision precision = device_->precision();
    OARLOCK_TRY(
        Check(cublasLtMatmulDescCreate(
                  plan.product.out(),
                  precision == Precision::kTf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F,
                  CUDA_R_32F),
              "describing a product"));
    const auto operation = [](bool transpose) -> int32_t {
      return transpose ? CUBLAS_OP_T : CUBLAS_OP_N;
    };
    OARLOCK_TRY(plan.Set(CUBLASLT_MATMUL_DESC_TRANSA, operation(p.b.transpose)));
    OARLOCK_TRY(plan.Set(CUBLASLT_MATMUL_DESC_TRANSB, operation(p.a.transpose)));
    OARLOCK_TRY(plan.Set(CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue));
    // The heuristic looks at the bias's alignment.
    OARLOCK_TRY(p.bias != nullptr ? plan.Set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, p.bias)
                                  : OkStatus());
    const cudaDataType type = precision == Precision::kBf16 ? CUDA_R_16BF : CUDA_R_32F;
    OARLOCK_TRY(Describe(plan.a, type, p.m, p.k, p.a.stride, p.a.transpose));
    OARLOCK_TRY(Describe(plan.b, type, p.k, p.n, p.b.stride, p.b.transpose));
    return Describe(plan.d, CUDA_R_32F, p.m, p.n, p.n, false);
  }

  Status Choose(uint32_t alignment, Plan& plan) const {
    Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> preference;
    OARLOCK_TRY(Check(cublasLtMatmulPreferenceCreate(preference.out()), "a preference"));
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
      return Check(
          cublasLtMatmulPreferenceSetAttribute(preference.get(), attribute, &value, sizeof(value)),
          "a preference");
    };
    OARLOCK_TRY(prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{kWorkspaceBytes}));
    for (const auto matrix :
         {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
          CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
      OARLOCK_TRY(prefer(matrix, alignment));
    }
    int choices = 0;
    const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
        handle_.get(), plan.product.get(), plan.b.get(), plan.a.get(), plan.d.get(), plan.d.get(),
        preference.get(), 1, &plan.choice, &choices);
    // It has three ways of saying that it has none.
    if (status == CUBLAS_STATUS_NOT_SUPPORTED) return OkStatus();
    OARLOCK_TRY(Check(status, "choosing an algorithm"));
    plan.supported = choices > 0 && plan.choice.state == CUBLAS_STATUS_SUCCESS;
    return OkStatus();
  }

  CudaDevice* device_;
  Arena memory_{device_};
  void* workspace_ = nullptr;
  Owned<cublasLtHandle_t, cublasLtDestroy> handle_;
  std::map<Key, std::unique_ptr<Plan>> plans_;
  bool warned_ = false;
};

}  // namespace

StatusOr<std::unique_ptr<Blas>> Blas::Start(CudaDevice* device) {
  auto blas = std::make_unique<LtBlas>(device);
  OARLOCK_TRY(blas->Start());
  return blas;
}

}  // namespace oarlock::cuda
