// Assertions on statuses, and scratch folders.
#pragma once

#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <string>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/status.h"

namespace oarlock {

// Both fail the test by throwing, so that they work in helpers too.
inline void Must(const Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

template <typename T>
T Must(StatusOr<T> result) {
  Must(result.status());
  return *std::move(result);
}

inline Status StatusOf(Status status) { return status; }
template <typename T>
Status StatusOf(const StatusOr<T>& result) {
  return result.status();
}

MATCHER_P2(Fails, code, text, "") {
  const Status status = StatusOf(arg);
  *result_listener << status;
  return status.code() == code && Message(status).find(text) != std::string::npos;
}

inline auto IsMistake(const std::string& text) { return Fails(StatusCode::kInvalidArgument, text); }

class TempDir {
 public:
  TempDir() : path_(testing::TempDir() + "oarlock-XXXXXX") {
    if (mkdtemp(path_.data()) == nullptr) throw std::runtime_error("cannot make " + path_);
  }
  ~TempDir() { std::filesystem::remove_all(path_); }

  const std::string& path() const { return path_; }

  std::string Write(const std::string& name, const std::string& content) const {
    std::string path = path_ + "/" + name;
    std::filesystem::create_directories(std::filesystem::path(path).parent_path());
    std::ofstream(path, std::ios::binary) << content;
    return path;
  }

 private:
  std::string path_;
};

}  // namespace oarlock
