#include "engine/plan/columns.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "framework/blocks.h"
#include "framework/var_index.h"
#include "models/conventions.h"
#include "proto/features.h"

namespace oarlock {
namespace {

using Kind = FeedSource::Kind;

// What the data offers under one name: a batch's array, or some columns of it.
struct Offer {
  FeedSource source;
  Tensor like;
  std::vector<int32_t> columns;  // Empty for the whole array.
};

Tensor LikeKeys() { return {.type = DataType::kInt64, .shape = {kUnknown}, .lod = {LodLevel()}}; }
Tensor LikeMatrix(int64_t columns) { return {.shape = {kUnknown, columns}}; }

std::map<std::string, Offer> OffersOf(const pb::DataConfig& data) {
  std::map<std::string, Offer> offers;
  const auto add_columns = [&](const std::string& name, Kind kind, int32_t first, int count) {
    Offer& offer = offers[name] = {{kind}, LikeMatrix(count), std::vector<int32_t>(count)};
    std::iota(offer.columns.begin(), offer.columns.end(), first);
    return first + count;
  };
  int32_t labels = 0;
  for (const std::string& name : LabelNames(data))
    labels =
        add_columns(LabelFeed(name), Kind::kLabel, labels, PredictedCount(data) / LabelCount(data));
  offers[std::string(kLabelFeed)] = {{Kind::kLabel}, LikeMatrix(labels)};
  int32_t numbers = 0;
  for (const pb::DenseColumn& feature : data.dense())
    numbers = add_columns(DenseFeed(feature.name()), Kind::kDense, numbers, WidthOf(feature));
  offers[std::string(kDenseFeed)] = {{Kind::kDense}, LikeMatrix(numbers)};
  if (data.has_weight()) offers[std::string(kWeightFeed)] = {{Kind::kWeight}, LikeMatrix(1)};
  for (int i = 0; i < data.sparse_size(); ++i) {
    offers[SparseFeed(data.sparse(i).name())] = {{Kind::kSparse, i}, LikeKeys()};
    if (!data.sparse(i).weighted()) continue;
    offers[ValuesFeed(data.sparse(i).name())] = {{Kind::kValues, i},
                                                 {.shape = {kUnknown, 1}, .lod = {LodLevel()}}};
  }
  return offers;
}

Status CheckFeed(const VarIndex& vars, const std::string& feed, const Tensor& given) {
  OARLOCK_ASSIGN(const Tensor declared, Describe(*vars.FindIn(0, feed)));
  if (declared.kind == given.kind && declared.type == given.type &&
      Agree(declared.shape, given.shape) && declared.lod.size() <= given.lod.size()) {
    return OkStatus();
  }
  return Mistake("the program's input ", Quote(feed), " is ", NameOf(declared.type),
                 ToString(declared.shape), " with LoD level ", declared.lod.size(),
                 ", but the data gives ", NameOf(given.type), ToString(given.shape),
                 " with LoD level ", given.lod.size());
}

Status NoSuchColumn(const std::map<std::string, Offer>& offers, const std::string& feed) {
  const std::string input = "the program's input " + Quote(feed);
  if (feed == kWeightFeed) return Mistake(input, " needs data.weight");
  if (feed.starts_with(ValuesFeed("")))
    return Mistake(input, " needs a weighted feature of that name");
  Names known;
  for (const auto& [name, offer] : offers) known.push_back(name);
  return Mistake(input, " is no column of the job's data; the nearest is ",
                 Quote(Nearest(feed, known)),
                 ". List its column in data.dense, data.sparse or data.label");
}

using ColumnsOfFeeds = std::map<std::string, std::vector<int32_t>>;

// Turns those feeds, and each concat of them, into a selection from `all`.
void SelectColumns(const ColumnsOfFeeds& feeds, const std::string& all, pb::BlockDesc& block) {
  for (pb::OpDesc& op : *block.mutable_ops()) {
    const bool joins = op.type() == "concat" && std::abs(int64_t{AttrOr(op, "axis", 0)}) == 1;
    if (!joins && op.type() != "feed") continue;
    const Names names = Arguments(op, joins ? "X" : "Out");
    if (!std::ranges::all_of(names, [&](const auto& name) { return feeds.contains(name); }))
      continue;
    std::vector<int32_t> columns;
    for (const std::string& name : names)
      std::ranges::copy(feeds.at(name), std::back_inserter(columns));
    op = MakeOp("select_columns", {{"X", {all}}}, {{"Out", OutputNames(op)}},
                {{"columns", columns}});
  }
}

Status BindKeys(const pb::DataConfig& data, const Placement& placement, pb::ProgramDesc& program,
                ColumnBinding& columns) {
  pb::BlockDesc& block = *program.mutable_blocks(0);
  std::set<int> taken;
  for (const pb::OpDesc& op : block.ops()) {
    if (IsTableLookup(op)) continue;
    for (const std::string& name : UsesOf(program, op).reads) {
      const auto feed = columns.feeds.find(name);
      if (feed != columns.feeds.end() && feed->second.kind == Kind::kSparse)
        taken.insert(feed->second.feature);
    }
  }
  for (const TablePlacement& table : placement.tables) {
    std::vector<int>& features = columns.table_features.emplace_back();
    for (const std::string& feed : table.key_feeds) {
      const auto source = columns.feeds.find(feed);
      if (source == columns.feeds.end() || source->second.kind != Kind::kSparse) {
        return Mistake(Quote(feed), " holds no keys");
      }
      if (taken.insert(features.emplace_back(source->second.feature)).second) continue;
      columns.copied_features.push_back(features.back());
      features.back() = data.sparse_size() + static_cast<int>(columns.copied_features.size()) - 1;
      const std::string copy = AddFeed(feed, LikeKeys(), block);
      columns.feeds[copy] = {Kind::kSparse, features.back()};
      for (pb::OpDesc& op : *block.mutable_ops()) {
        if (IsTableLookup(op) && Arguments(op, "W")[0] == table.name &&
            Arguments(op, "Ids")[0] == feed) {
          SetInput(op, "Ids", {copy});
        }
      }
    }
  }
  return OkStatus();
}

}  // namespace

std::string AddFeed(std::string name, const Tensor& like, pb::BlockDesc& block) {
  while (FindVar(block, name) != nullptr) name += "@";
  AppendFeed(name, like, block);
  // Passes expect a value to be written before it is read.
  auto& ops = *block.mutable_ops();
  std::rotate(ops.pointer_begin(), ops.pointer_end() - 1, ops.pointer_end());
  return name;
}

StatusOr<ColumnBinding> BindColumns(const pb::DataConfig& data, const Placement& placement,
                                    pb::ProgramDesc& program) {
  pb::BlockDesc& block = *program.mutable_blocks(0);
  ColumnBinding columns;
  const std::map<std::string, Offer> offers = OffersOf(data);
  std::map<std::string, ColumnsOfFeeds> selections;  // By the feed of the whole array.
  const VarIndex vars(program);
  for (const std::string& feed : FeedNames(block)) {
    const auto found = offers.find(feed.find('.') != std::string::npos ? FoldCase(feed) : feed);
    if (found == offers.end()) return NoSuchColumn(offers, feed);
    const Offer& offer = found->second;
    OARLOCK_TRY(CheckFeed(vars, feed, offer.like));
    if (offer.columns.empty()) {
      columns.feeds[feed] = offer.source;
    } else {
      selections[std::string(offer.source.kind == Kind::kLabel ? kLabelFeed : kDenseFeed)][feed] =
          offer.columns;
    }
  }
  for (const auto& [whole, feeds] : selections) {
    const std::string all = AddFeed(whole + "@ALL", offers.at(whole).like, block);
    columns.feeds[all] = offers.at(whole).source;
    SelectColumns(feeds, all, block);
  }
  OARLOCK_TRY(BindKeys(data, placement, program, columns));
  return columns;
}

}  // namespace oarlock
