// Reads a job's training files into hashed batches on one thread, and trains nothing. It prints one
// line of JSON, for bench/readers.py.
#include <chrono>
#include <cstdio>
#include <numeric>

#include "data/order/index.h"
#include "data/order/lane_reader.h"
#include "job/job_file.h"
#include "job/job_files.h"

namespace oarlock {
namespace {

constexpr const char* kUsage =
    "usage: oarlock_read_rows JOB [SPOOL_DIR]\n"
    "Reads in file order, as predict does. With SPOOL_DIR, indexes and reads an epoch, as a "
    "trainer does.";

class Reading {
 public:
  explicit Reading(pb::Job job) : job_(std::move(job)) {}

  Status InFileOrder(const std::vector<std::string>& paths) {
    for (const std::string& path : paths) {
      OARLOCK_ASSIGN(const Layout layout,
                     FindLayout(storage_, path, job_.data(), Labels::kRequired));
      OARLOCK_ASSIGN(const auto source, OpenRecords(storage_, path, layout));
      RowParser parser(job_.data(), layout);
      for (bool more = true; more;) {
        OARLOCK_ASSIGN(more, Fill(*source, parser));
        OARLOCK_TRY(Tally());
      }
    }
    return OkStatus();
  }

  Status AsATrainer(const std::vector<std::string>& paths, const std::string& spool_dir) {
    std::vector<pb::FileIndex> files;
    for (int32_t i = 0; i < std::ssize(paths); ++i) {
      const IndexOptions options = {.spool_dir = spool_dir, .spool_name = Cat(i), .file = i};
      OARLOCK_ASSIGN(files.emplace_back(), IndexFile(storage_, paths[i], job_.data(), options));
    }
    index_seconds_ = Seconds();
    Dealer dealer(std::move(files), job_.train());
    std::vector<int> lanes(job_.train().lanes());
    std::iota(lanes.begin(), lanes.end(), 0);
    const auto deal = [&](int64_t epoch, int lane, int64_t from_row) {
      return dealer.Deal(epoch, lane, from_row, /*most=*/16);
    };
    LaneReader reader({job_.data(), {}, job_.train(), dealer.rows(), lanes}, &storage_, deal);
    for (int64_t steps = EpochSteps(job_.train(), dealer.rows()); steps > 0; --steps) {
      OARLOCK_TRY(reader.Next(batch_));
      OARLOCK_TRY(Tally());
    }
    return OkStatus();
  }

  std::string Json() const {
    return Cat(R"({"rows": )", rows_, R"(, "key_sum": )", key_sum_, R"(, "seconds": )", Seconds(),
               R"(, "index_seconds": )", index_seconds_, "}");
  }

 private:
  // False at the file's end.
  StatusOr<bool> Fill(RecordSource& source, RowParser& parser) {
    batch_.Clear(job_.data().sparse_size());
    for (int64_t left = job_.train().batch_size(); left > 0; --left) {
      OARLOCK_ASSIGN(const std::optional<Record> record, source.Next());
      if (!record) return false;
      parser.Append(*record, 0, batch_);
    }
    return true;
  }

  Status Tally() {
    if (!batch_.bad_rows.empty()) return Mistake("a row is bad: ", batch_.bad_rows[0].reason);
    rows_ += batch_.rows();
    for (const SparseValues& values : batch_.sparse) {
      key_sum_ = std::accumulate(values.keys.begin(), values.keys.end(), key_sum_);
    }
    return OkStatus();
  }

  double Seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

  pb::Job job_;
  LocalStorage storage_;
  Batch batch_;
  size_t rows_ = 0;
  uint64_t key_sum_ = 0;  // The same for the same rows, in any format and order.
  double index_seconds_ = 0;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

Status Run(const std::vector<std::string>& arguments) {
  if (arguments.empty() || arguments.size() > 2) return Mistake(kUsage);
  LocalStorage storage;
  OARLOCK_ASSIGN(const pb::Job job, LoadJobFile(storage, arguments[0], {}));
  OARLOCK_ASSIGN(const auto paths, JobFiles(job.data(), "").First());
  Reading reading(job);
  OARLOCK_TRY(arguments.size() == 1 ? reading.InFileOrder(paths)
                                    : reading.AsATrainer(paths, arguments[1]));
  std::puts(reading.Json().c_str());
  return OkStatus();
}

}  // namespace
}  // namespace oarlock

int main(int argc, char** argv) {
  const oarlock::Status status = oarlock::Run({argv + 1, argv + argc});
  if (!status.ok()) std::fprintf(stderr, "%s\n", oarlock::Message(status).c_str());
  return oarlock::ExitStatus(status);
}
