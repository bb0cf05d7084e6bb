#pragma once

#include <cstdint>
#include <cstring>

namespace oarlock {

// A row as it lies in memory and in a checkpoint: key, feature id, and what RowLayout says.
struct RowRecord {
  static constexpr size_t kHeaderBytes = sizeof(uint64_t) + sizeof(uint32_t);

  static uint64_t Key(const char* record) {
    uint64_t key = 0;
    std::memcpy(&key, record, sizeof(key));
    return key;
  }
  static uint32_t Feature(const char* record) {
    uint32_t feature = 0;
    std::memcpy(&feature, record + sizeof(uint64_t), sizeof(feature));
    return feature;
  }
  static void WriteHeader(uint64_t key, uint32_t feature, char* record) {
    std::memcpy(record, &key, sizeof(key));
    std::memcpy(record + sizeof(key), &feature, sizeof(feature));
  }

  // The weights, if they are 32-bit, and the way back.
  static char* Of(float* values) { return reinterpret_cast<char*>(values) - kHeaderBytes; }
  static float* Values(char* record) { return reinterpret_cast<float*>(record + kHeaderBytes); }
  static const float* Values(const char* record) { return Values(const_cast<char*>(record)); }
};

}  // namespace oarlock
