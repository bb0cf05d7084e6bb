#include "framework/passes.h"

#include <optional>

#include "framework/graph.h"

namespace oarlock {
namespace {

using Node = Graph::Node;

std::string Argument(Node op, std::string_view slot) { return Arguments(*op, slot).at(0); }

// Whether `op` works on the columns of matrix `name`.
bool IsAlongColumns(const Graph& graph, Node op, const std::string& name) {
  const int32_t axis = AttrOr(*op, "axis", 0);
  return graph.ShapeOf(name).size() == 2 && (axis == 1 || axis == -1);
}

// One feature's way from its ids to the concats.
struct Pooled {
  Node lookup;
  Node pool;
  Node split;    // May be null.
  Names pieces;  // The split's outputs, or the pool's.
};

std::optional<Pooled> MatchPooled(const Graph& graph, const std::string& piece) {
  Node split = graph.PrivateWriter(piece, "split");
  const std::string pooled = split != nullptr ? Argument(split, "X") : piece;
  Node pool = graph.PrivateWriter(pooled, "sequence_pool");
  if (pool == nullptr || (split != nullptr && !IsAlongColumns(graph, split, pooled))) return {};
  Node lookup = graph.PrivateWriter(Argument(pool, "X"), "lookup_table_v2");
  if (lookup == nullptr || !AttrOr(*lookup, "is_sparse", false)) return {};
  return Pooled{lookup, pool, split, OutputNames(split != nullptr ? *split : *pool)};
}

void TryEmbeddingPool(Graph& graph, Node concat) {
  std::vector<Pooled> features;
  for (const std::string& piece : Arguments(*concat, "X")) {
    std::optional<Pooled> feature = MatchPooled(graph, piece);
    if (!feature) return;
    features.push_back(*std::move(feature));
  }
  const Pooled& first = features.at(0);
  const auto pool_type = [](Node pool) {
    return AttrOr<std::string>(*pool, "pooltype", "AVERAGE");
  };
  if (pool_type(first.pool) != "AVERAGE" && pool_type(first.pool) != "SUM") return;
  std::vector<Node> nodes;
  Names ids;
  for (const Pooled& feature : features) {
    if (Argument(feature.lookup, "W") != Argument(first.lookup, "W") ||
        pool_type(feature.pool) != pool_type(first.pool) ||
        feature.pieces.size() != first.pieces.size()) {
      return;
    }
    ids.push_back(Argument(feature.lookup, "Ids"));
    nodes.insert(nodes.end(), {feature.lookup, feature.pool});
    if (feature.split != nullptr) nodes.push_back(feature.split);
  }
  // Piece k of every feature must go to one concat, in the features' order.
  Names outputs;
  std::vector<int32_t> sections;
  for (size_t k = 0; k < first.pieces.size(); ++k) {
    Names pieces;
    for (const Pooled& feature : features) {
      if (graph.OnlyReader(feature.pieces[k], "concat") == nullptr ||
          graph.ShapeOf(feature.pieces[k]) != graph.ShapeOf(first.pieces[k])) {
        return;
      }
      pieces.push_back(feature.pieces[k]);
    }
    Node reader = graph.OnlyReader(pieces[0], "concat");
    if (Arguments(*reader, "X") != pieces || !IsAlongColumns(graph, reader, pieces[0])) return;
    if (graph.ShapeOf(pieces[0])[1] == kUnknown) return;
    nodes.push_back(reader);
    outputs.push_back(Argument(reader, "Out"));
    sections.push_back(static_cast<int32_t>(graph.ShapeOf(pieces[0])[1]));
  }
  graph.Replace(
      nodes,
      MakeOp("fused_embedding_pool", {{"W", {Argument(first.lookup, "W")}}, {"Ids", ids}},
             {{"Out", outputs}}, {{"pooltype", pool_type(first.pool)}, {"sections", sections}}));
}

void TryDense(Graph& graph, Node add) {
  const std::string bias = Argument(add, "Y");
  Names products = {Argument(add, "X")};
  const Shape shape = graph.ShapeOf(products[0]);
  if (shape.size() != 2 || graph.ShapeOf(bias) != Shape{shape[1]} ||
      AttrOr(*add, "axis", -1) == 0) {
    return;
  }
  std::vector<Node> nodes = {add};
  if (Node sum = graph.PrivateWriter(products[0], "sum")) {
    nodes.push_back(sum);
    products = Arguments(*sum, "X");
  }
  Names inputs;
  Names weights;
  for (const std::string& product : products) {
    Node matmul = graph.PrivateWriter(product, "matmul_v2");
    if (matmul == nullptr || AttrOr(*matmul, "trans_x", false) ||
        AttrOr(*matmul, "trans_y", false)) {
      return;
    }
    nodes.push_back(matmul);
    inputs.push_back(Argument(matmul, "X"));
    weights.push_back(Argument(matmul, "Y"));
  }
  Node relu = graph.OnlyReader(Argument(add, "Out"), "relu");
  if (relu != nullptr) nodes.push_back(relu);
  graph.Replace(nodes, MakeOp("fused_dense", {{"X", inputs}, {"W", weights}, {"Bias", {bias}}},
                              {{"Out", {Argument(relu != nullptr ? relu : add, "Out")}}},
                              {{"relu", relu != nullptr}}));
}

// A product of some variable and stored weights, on its own or as a part of a fused_dense.
struct Projection {
  Node op;
  ptrdiff_t index;  // Among the op's X.
  std::string weights;
};

std::optional<Projection> MatchProjection(const Graph& graph, Node op, const std::string& input) {
  const bool is_dense = op->type() == "fused_dense" && Arguments(*op, "Base").empty();
  const bool is_matmul =
      op->type() == "matmul_v2" && !AttrOr(*op, "trans_x", false) && !AttrOr(*op, "trans_y", false);
  if ((!is_dense && !is_matmul) || graph.IsTaken(op)) return {};
  const Names inputs = Arguments(*op, "X");
  const ptrdiff_t index = std::ranges::find(inputs, input) - inputs.begin();
  if (index == std::ssize(inputs) || std::ranges::count(InputNames(*op), input) != 1) return {};
  const std::string weights = Arguments(*op, is_dense ? "W" : "Y")[index];
  // Computed weights might not be ready where the fused op stands.
  if (!graph.IsStored(weights)) return {};
  return Projection{op, index, weights};
}

// The variable that a fused op must write the product to. `wish` is for one that has no name yet.
std::string ResultOf(const Projection& projection, const std::string& wish) {
  return projection.op->type() == "matmul_v2" ? Argument(projection.op, "Out") : wish;
}

// Takes the product out of the block, as an earlier op now writes it to `result`.
void TakeOut(Graph& graph, const Projection& projection, const std::string& result) {
  Node op = projection.op;
  if (op->type() == "matmul_v2") return graph.Drop(op);
  Slots inputs = {{"Bias", Arguments(*op, "Bias")}, {"Base", {result}}};
  for (const char* slot : {"X", "W"}) {
    Names& names = inputs[slot] = Arguments(*op, slot);
    names.erase(names.begin() + projection.index);
  }
  OARLOCK_CHECK(graph.Replace({op}, MakeOp("fused_dense", inputs, {{"Out", OutputNames(*op)}},
                                           {{"relu", AttrOr(*op, "relu", false)}})));
  graph.Declare(result, {kUnknown, graph.ShapeOf(projection.weights)[1]});
}

Attrs PoolTypeOf(Node pool) {
  return {{"pooltype", AttrOr<std::string>(*pool, "pooltype", "AVERAGE")}};
}

void TryFields(Graph& graph, Node pool) {
  const Names outputs = OutputNames(*pool);
  const Names ids = Arguments(*pool, "Ids");
  if (outputs.size() != 2 || graph.ShapeOf(outputs[1])[1] != std::ssize(ids)) return;
  const std::string& vectors = outputs[0];
  const std::vector<Node>& readers = graph.Readers(vectors);
  Node sum = graph.OnlyReader(outputs[1], "reduce_sum");
  if (readers.size() != 2 || sum == nullptr || !graph.IsTemporary(vectors)) return;
  Node pairwise = readers[0];
  const std::optional<Projection> projection = MatchProjection(graph, readers[1], vectors);
  if (pairwise->type() != "fm_pairwise" || AttrOr(*pairwise, "fields", 1) != std::ssize(ids) ||
      AttrOr(*sum, "dim", std::vector<int32_t>()) != std::vector{1} ||
      !AttrOr(*sum, "keep_dim", false) || AttrOr(*sum, "reduce_all", false) || !projection ||
      !graph.IsBefore(sum, projection->op)) {
    return;
  }
  const std::string projected = ResultOf(*projection, vectors + "@PROJECTED");
  const std::string total = vectors + "@TOTAL";
  const pb::OpDesc fused =
      MakeOp("fused_fields",
             {{"W", Arguments(*pool, "W")}, {"Ids", ids}, {"Projection", {projection->weights}}},
             {{"Projected", {projected}},
              {"Pairwise", OutputNames(*pairwise)},
              {"FirstOrder", OutputNames(*sum)},
              {"Sum", {total}}},
             PoolTypeOf(pool));
  if (!graph.Replace({pool, pairwise, sum}, fused)) return;
  TakeOut(graph, *projection, projected);
  graph.Declare(total, {kUnknown, graph.ShapeOf(projection->weights)[0] / std::ssize(ids)});
}

// Fuses the products of `joined`, which is the pool's vectors and then `others`. Returns whether
// `joined` is no longer needed.
bool FuseProductsOf(Graph& graph, Node pool, const std::string& joined, const Names& others) {
  if (!graph.IsTemporary(joined)) return false;
  std::vector<Projection> projections;
  for (Node reader : graph.Readers(joined)) {
    if (auto projection = MatchProjection(graph, reader, joined))
      projections.push_back(*std::move(projection));
  }
  if (projections.empty()) return false;
  Names weights;
  Names results;
  for (const Projection& projection : projections) {
    weights.push_back(projection.weights);
    results.push_back(ResultOf(projection, Cat(joined, "@PROJECTED", results.size())));
    TakeOut(graph, projection, results.back());
  }
  const Slots inputs = {{"W", Arguments(*pool, "W")},
                        {"Ids", Arguments(*pool, "Ids")},
                        {"Projection", weights},
                        {"X", others}};
  graph.InsertBefore(projections[0].op,
                     MakeOp("fused_projections", inputs, {{"Out", results}}, PoolTypeOf(pool)));
  return projections.size() == graph.Readers(joined).size();
}

// Whether `op` puts other columns, of a known number, after those of `vectors`.
bool Extends(const Graph& graph, Node op, const std::string& vectors) {
  if (op->type() != "concat" || graph.IsTaken(op) || !IsAlongColumns(graph, op, vectors))
    return false;
  const Names pieces = Arguments(*op, "X");
  return pieces[0] == vectors && std::ranges::count(pieces, vectors) == 1 &&
         graph.ShapeOf(Argument(op, "Out"))[1] != kUnknown;
}

void TryProjections(Graph& graph, Node pool) {
  const Names outputs = OutputNames(*pool);
  const std::string& vectors = outputs[0];
  if (outputs.size() != 1 || graph.IsTaken(pool) || !graph.IsTemporary(vectors) ||
      graph.ShapeOf(vectors)[1] < 1) {
    return;
  }
  const std::vector<Node>& readers = graph.Readers(vectors);
  if (readers.size() != 1 || !Extends(graph, readers[0], vectors)) {
    if (FuseProductsOf(graph, pool, vectors, {})) graph.Drop(pool);
    return;
  }
  const Names pieces = Arguments(*readers[0], "X");
  const Names others(pieces.begin() + 1, pieces.end());
  if (!FuseProductsOf(graph, pool, Argument(readers[0], "Out"), others)) return;
  graph.Drop(readers[0]);
  graph.Drop(pool);
}

void TryComparison(Graph& graph, Node concat) {
  const Names pieces = Arguments(*concat, "X");
  if (pieces.size() != 4 || !IsAlongColumns(graph, concat, pieces[0]) ||
      graph.ShapeOf(pieces[0]) != graph.ShapeOf(pieces[1]) ||
      graph.ShapeOf(pieces[0])[1] == kUnknown) {
    return;
  }
  Node difference = graph.PrivateWriter(pieces[2], "elementwise_sub");
  Node product = graph.PrivateWriter(pieces[3], "elementwise_mul");
  for (Node op : {difference, product}) {
    if (op == nullptr || Argument(op, "X") != pieces[0] || Argument(op, "Y") != pieces[1]) return;
  }
  graph.Replace({difference, product, concat},
                MakeOp("fused_comparison", {{"X", {pieces[0]}}, {"Y", {pieces[1]}}},
                       {{"Out", OutputNames(*concat)}}));
}

void TryMultiplyAdd(Graph& graph, Node sum) {
  const Names terms = Arguments(*sum, "X");
  Node product = terms.size() == 2 ? graph.PrivateWriter(terms[0], "elementwise_mul") : nullptr;
  if (product == nullptr) return;
  const std::string x = Argument(product, "X");
  const std::string y = Argument(product, "Y");
  // The fused op broadcasts nothing, and takes its sequences only from X.
  if (graph.ShapeOf(x).size() != 2 || graph.ShapeOf(x) != graph.ShapeOf(y) ||
      graph.ShapeOf(x)[1] == kUnknown || graph.HasSequences(y)) {
    return;
  }
  graph.Replace({product, sum},
                MakeOp("fused_multiply_add", {{"X", {x}}, {"Y", {y}}, {"Z", {terms[1]}}},
                       {{"Out", OutputNames(*sum)}}));
}

void Rewrite(pb::BlockDesc& block, std::string_view anchor, void (*attempt)(Graph&, Node)) {
  Graph graph(block);
  for (const pb::OpDesc& op : block.ops()) {
    if (op.type() == anchor) attempt(graph, &op);
  }
  block = graph.Rewritten();
}

}  // namespace

void FuseEmbeddingPool(pb::BlockDesc& block) { Rewrite(block, "concat", TryEmbeddingPool); }
void FuseDense(pb::BlockDesc& block) { Rewrite(block, "elementwise_add", TryDense); }

void FuseFields(pb::BlockDesc& block) { Rewrite(block, "fused_embedding_pool", TryFields); }

void FuseComparison(pb::BlockDesc& block) { Rewrite(block, "concat", TryComparison); }

void FuseMultiplyAdd(pb::BlockDesc& block) { Rewrite(block, "sum", TryMultiplyAdd); }

void FuseProjections(pb::BlockDesc& block) {
  Rewrite(block, "fused_embedding_pool", TryProjections);
}

}  // namespace oarlock
