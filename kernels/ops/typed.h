// Ops on elements of any type: conversion, comparison and counting.
#pragma once

#include "framework/op.h"

namespace oarlock {

struct CastOp {
  enum : uint8_t { kInType, kOutType };
};
struct IncrementOp {
  enum : uint8_t { kStep };
};

// The outcomes of comparing X with Y.
enum Order : uint8_t { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8 };

struct ComparisonRule {
  const char* type;
  const char* sign;
  int orders;  // Those for which it is true.
};
inline constexpr ComparisonRule kComparisons[] = {
    {"less_than", "<", kLess},       {"less_equal", "<=", kLess | kEqual},
    {"greater_than", ">", kGreater}, {"greater_equal", ">=", kGreater | kEqual},
    {"equal", "==", kEqual},         {"not_equal", "!=", kLess | kGreater | kUnordered}};

void AddTypedOps(OpRegistry& registry);

}  // namespace oarlock
