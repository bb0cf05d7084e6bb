#pragma once

#include "engine/step/replica.h"

namespace oarlock {

// The base of a replica that owns another, and changes only some of what that does.
class ForwardingReplica : public Replica {
 public:
  explicit ForwardingReplica(std::unique_ptr<Replica> inner) : inner_(std::move(inner)) {}

  Status Prepare(const StepInput& input) override { return inner_->Prepare(input); }
  std::span<float> rows(size_t table) override { return inner_->rows(table); }
  Status Predict(const StepInput& input, Range range, std::span<float> predictions) override {
    return inner_->Predict(input, range, predictions);
  }
  StatusOr<bool> Backward(const StepInput& input, Range range, Collective* collective) override {
    return inner_->Backward(input, range, collective);
  }
  std::span<float> row_gradients(size_t table) override { return inner_->row_gradients(table); }
  StatusOr<StepTotals> Reduce(Collective& collective, bool pause) override {
    return inner_->Reduce(collective, pause);
  }
  StatusOr<std::span<const float>> DenseSums() override { return inner_->DenseSums(); }
  Status Apply(const Update& update) override { return inner_->Apply(update); }
  StatusOr<const DenseState*> Dense() override { return inner_->Dense(); }
  Status SetWeights(std::span<const float> weights) override { return inner_->SetWeights(weights); }

 protected:
  Replica& inner() const { return *inner_; }

 private:
  std::unique_ptr<Replica> inner_;
};

}  // namespace oarlock
