#pragma once

#include <string_view>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "framework/program.h"

namespace oarlock {

// FindVar in constant time, for code that looks up many variables. The program must outlive the
// index. It may gain blocks and variables meanwhile, but must not lose or rename any. One thread at
// a time may use an index.
class VarIndex {
 public:
  explicit VarIndex(const pb::ProgramDesc& program) : program_(program) {}

  const pb::VarDesc* Find(int block, std::string_view name) const {
    return FindThroughBlocks(program_, block, [&](int index) { return FindIn(index, name); });
  }

  // Looks in that block alone.
  const pb::VarDesc* FindIn(int block, std::string_view name) const {
    blocks_.resize(program_.blocks_size());
    Block& index = blocks_[block];
    for (const auto& vars = program_.blocks(block).vars(); index.seen < vars.size(); ++index.seen)
      index.vars[vars[index.seen].name()] = &vars[index.seen];
    const auto found = index.vars.find(name);
    return found == index.vars.end() ? nullptr : found->second;
  }

  // The first variable that `find_in` gives, over the blocks that `block` can see.
  template <typename FindInBlock>
  static const pb::VarDesc* FindThroughBlocks(const pb::ProgramDesc& program, int block,
                                              FindInBlock find_in) {
    for (; block >= 0; block = program.blocks(block).parent_idx()) {
      for (const int index : {block, program.blocks(block).forward_block_idx()}) {
        const pb::VarDesc* var = index < 0 ? nullptr : find_in(index);
        if (var != nullptr) return var;
      }
    }
    return nullptr;
  }

 private:
  struct Block {
    int seen = 0;  // The block's variables from here on are not in `vars` yet.
    absl::flat_hash_map<std::string_view, const pb::VarDesc*> vars;
  };

  const pb::ProgramDesc& program_;
  mutable std::vector<Block> blocks_;
};

// AppendOp in a time that does not grow with the program. `vars` is the program's index.
Status AppendOp(const OpRegistry& registry, const pb::OpDesc& op, pb::ProgramDesc& program,
                int block, const VarIndex& vars);
// AppendFetch for each name, with one search of the block.
void AppendFetches(const Names& names, pb::BlockDesc& block);

}  // namespace oarlock
