#pragma once

#include <string>

#include "framework/program.h"
#include "framework/var_index.h"
#include "proto/checkpoint.pb.h"

namespace oarlock {

// Builds a model's main and startup programs, layer by layer. Methods take and return variable
// names. After an error they do nothing, and Finish returns the first one.
class Layers {
 public:
  Layers(const OpRegistry& registry, uint64_t seed);
  // The copy makes indexes of its own.
  Layers(const Layers& other)
      : registry_(other.registry_),
        seed_(other.seed_),
        model_(other.model_),
        feeds_(other.feeds_),
        status_(other.status_) {}
  Layers& operator=(const Layers&) = delete;

  std::string Feed(std::string_view name, const Tensor& like);
  std::string Table(const std::string& name, int64_t width);
  // Drawn from [-bound, bound) by the seed and the name alone.
  std::string Parameter(const std::string& name, const Shape& shape, float bound);
  std::string FilledParameter(const std::string& name, const Shape& shape, float value);
  // Numbers that are never trained.
  std::string Constant(const std::string& name, const std::vector<float>& values);

  // Appends an op whose one output is `out`.
  std::string Op(std::string_view type, const Slots& inputs, const std::string& out,
                 const Attrs& attrs = {});
  Names SplitColumns(const std::string& x, const std::vector<int32_t>& sections);
  std::string ConcatColumns(const Names& pieces, const std::string& out);
  // A lone term is returned as it is.
  std::string Sum(const Names& terms, const std::string& out);
  std::string SumColumns(const std::string& x, const std::string& out);
  // An elementwise op whose `y` has one number for each row of `x`.
  std::string ByRow(std::string_view type, const std::string& x, const std::string& y,
                    const std::string& out);
  std::string Lookup(const std::string& table, const std::string& keys);
  std::string Pool(const std::string& x, const std::string& pool_type, const std::string& out);
  // The mean of the rows of `table` for each sequence of `keys`.
  std::string Embed(const std::string& table, const std::string& keys);
  // A fully connected layer over the columns of all `inputs`. Each input has its own weights,
  // named after it.
  std::string Dense(const std::string& name, const Names& inputs, int64_t width, bool relu);
  // The same with no ReLU and a result named `out`; and with no bias either.
  std::string Affine(const std::string& name, const Names& inputs, int64_t width,
                     const std::string& out);
  std::string Product(const std::string& name, const Names& inputs, int64_t width);
  // Both are in training mode. Dropout scales up what it keeps.
  std::string BatchNorm(const std::string& name, const std::string& x);
  std::string Dropout(const std::string& x, float share, const std::string& out, int run = 1);

  bool Has(const std::string& name) { return main_vars_.FindIn(0, name) != nullptr; }
  int64_t Columns(const std::string& x);

  StatusOr<pb::Model> Finish(const Names& fetches);

 private:
  pb::BlockDesc& main() { return *model_.mutable_main()->mutable_blocks(0); }
  pb::BlockDesc& startup() { return *model_.mutable_startup()->mutable_blocks(0); }
  void Append(const pb::OpDesc& op);
  std::string NewParameter(const std::string& name, const Shape& shape, std::string_view filler,
                           Attrs attrs);
  int32_t SeedOf(const std::string& name) const;
  float BoundFor(const Names& inputs);

  const OpRegistry& registry_;
  uint64_t seed_;
  pb::Model model_;
  VarIndex main_vars_{*model_.mutable_main()};
  VarIndex startup_vars_{*model_.mutable_startup()};
  int32_t feeds_ = 0;
  Status status_;
};

}  // namespace oarlock
