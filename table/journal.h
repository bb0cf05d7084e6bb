#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace oarlock {

// What it takes to bring a set of records back to an earlier moment. Between two calls of Begin, a
// record may be updated or created once, and then removed once. Until the first Begin it keeps
// nothing. Not thread-safe, but threads may fill different parts of one room.
class Journal {
 public:
  // A lowered budget can evict much of a table in one step, and that must free memory. So past this
  // many bytes of removed records, the journal turns off until the next Begin.
  static constexpr size_t kMostRemovedBytes = size_t{8} << 20;

  // Forgets all that was noted.
  void Begin() {
    is_on_ = true;
    updated_bytes_ = 0;
    removed_.clear();
    created_.clear();
  }
  bool is_on() const { return is_on_; }

  // For the records that are about to be updated. It lasts until the next call.
  char* RoomForUpdated(size_t bytes) {
    updated_bytes_ += bytes;
    if (updated_.size() < updated_bytes_) updated_.resize(updated_bytes_);
    return updated_.data() + updated_bytes_ - bytes;
  }
  void NoteRemoved(std::string_view record) {
    if (is_on_ && removed_.size() + record.size() > kMostRemovedBytes) {
      is_on_ = false;
      std::string().swap(removed_);
    }
    if (is_on_) removed_ += record;
  }
  void NoteCreated(uint64_t key) {
    if (is_on_) created_.push_back(key);
  }

  std::string_view updated() const { return {updated_.data(), updated_bytes_}; }
  std::string_view removed() const { return removed_; }
  const std::vector<uint64_t>& created() const { return created_; }

 private:
  bool is_on_ = false;
  std::vector<char> updated_;
  size_t updated_bytes_ = 0;
  std::string removed_;
  std::vector<uint64_t> created_;
};

}  // namespace oarlock
