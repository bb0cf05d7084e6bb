#pragma once

#include <span>
#include <string>
#include <vector>

#include "data/batch.h"
#include "data/features/derived_cells.h"
#include "data/features/key_encoder.h"
#include "data/features/label.h"
#include "data/features/plain_rows.h"
#include "data/formats/cells.h"
#include "data/formats/layout.h"

namespace oarlock {

// Applies a job's recipe to rows of cells. A bad row leaves nothing in the batch once EndRow has
// run. Not thread-safe.
class RowEncoder {
 public:
  // `data` must outlive the encoder.
  RowEncoder(const pb::DataConfig& data, const Layout& layout, const SideTables& tables = {});

  // From now on, `ids` gets the texts of the features with keep_ids. It must outlive the encoder.
  void GatherIds(IdSet* ids);

  // Adds a row that comes as one text for each of the layout's cells to the batch's rows, or to its
  // bad rows.
  void Append(Values texts, Batch& batch);

  // Both add a row's values to `batch`, and return why the row is bad, or nothing.
  std::string Encode(const CellSplitter& cells, Batch& batch);
  std::string Encode(const Cells& cells, Batch& batch);
  // Must follow each Encode, and any row that is bad before it gets there.
  void EndRow(RowOrigin origin, std::string reason, Batch& batch) const;

  // None unless a PlainRowEncoder can follow the whole recipe, as it now is.
  std::optional<PlainColumns> plain_columns() const;

  // The cell of the first label, if that is read and is binary.
  std::optional<size_t> class_cell() const;
  // None unless `cell` is a value of that label.
  std::optional<bool> ClassOf(std::string_view cell);

  // The last good row's numbers of the features that are not fitted yet: the dense ones, and then
  // the bucketed. A missing one is NaN.
  std::span<const double> unfitted() const { return unfitted_; }

 private:
  struct Dense {
    int cell;
    pb::Transform transform;
    bool simple;  // One number, with log1p.
    const pb::DenseColumn* column;
  };
  struct Sparse {
    int cell;
    int slot;     // In the batch's features, or past them in `members_`.
    bool simple;  // One hashed value a cell.
    uint64_t seed;
    const pb::SparseColumn* column;
    IdSet* ids = nullptr;
  };
  struct Cross {
    int slot;
    std::vector<int> members;  // Their slots.
    const pb::SparseColumn* column;
  };

  void CountWords();
  // The usual cases. Both stop at the first feature that needs more,
  // and return how many they took.
  size_t EncodeCounts(const CellSplitter& cells, std::vector<float>& numbers) const;
  size_t EncodeWords(const CellSplitter& cells, Batch& batch) const;
  template <typename Row>
  std::string WidenAndEncode(const Row& row, Batch& batch);
  template <typename Row>
  std::string EncodeRow(const Row& row, Batch& batch);
  template <typename Row>
  std::string EncodeTargets(const Row& row, Batch& batch);
  template <typename Row>
  std::string EncodeLabels(const Row& row, Batch& batch);
  std::string EncodeWeight(Values values, Batch& batch) const;
  template <typename Row>
  void CountMissing(const Row& row, Batch& batch) const;
  std::string EncodeDense(const Dense& feature, Values values, std::vector<float>& numbers);
  std::string EncodeSparse(const Sparse& feature, Values values, SparseValues& out);
  std::string EncodeCrosses(Batch& batch);
  // A missing number is NaN.
  template <typename Feature>
  std::string ReadNumber(const Feature& feature, int cell, std::string_view text,
                         double& number) const;
  bool IsDerived(int cell) const { return derived_ && cell >= derived_->first_cell(); }
  Decimal DecimalAt(int cell) const { return IsDerived(cell) ? Decimal::kUnknown : decimal_; }
  SparseValues& Slot(int slot, Batch& batch);

  const pb::DataConfig& data_;
  Decimal decimal_;
  KeyEncoder keys_;
  KeyEncoder derived_keys_;
  LabelParser labels_;
  std::optional<DerivedCells> derived_;  // If there are any.
  std::vector<int> label_cells_;         // Empty if labels are ignored.
  int weight_cell_ = kNoCell;
  int group_cell_ = kNoCell;
  std::vector<Dense> dense_;
  std::vector<Sparse> sparse_;
  size_t words_ = 0;  // How many of the first of those EncodeWords may take.
  std::vector<Cross> crosses_;
  // The columns that only crosses read, and their keys in this row.
  std::vector<pb::SparseColumn> member_columns_;
  std::vector<SparseValues> members_;
  std::vector<double> unfitted_;
  Cells given_;
  Cells widened_;
  std::vector<std::string_view> items_;
  std::vector<std::span<const uint64_t>> member_keys_;
};

}  // namespace oarlock
