#include "job/join_rules.h"

#include <algorithm>
#include <set>

#include "data/features/side_file.h"
#include "data/files/files.h"
#include "data/formats/columns.h"
#include "data/formats/sample.h"
#include "job/job_files.h"
#include "proto/features.h"
#include "settings/given.h"

namespace oarlock {
namespace {

constexpr int kMostJoins = 16;

Status CompleteNames(pb::Join& join) {
  if (join.key().empty()) return Mistake("data.join needs a key: the column to look up");
  if (join.file_key().empty()) join.set_file_key(join.key());
  return join.has_delimiter() ? CompleteDelimiter("data.join: delimiter", *join.mutable_delimiter())
                              : OkStatus();
}

// The columns of the first training file, as far as they can be told.
std::set<std::string> OwnColumns(Storage& storage, const JobContext& context,
                                 const pb::DataConfig& data) {
  constexpr int64_t kSampledRows = 1000;
  std::vector<std::string> names(data.columns().begin(), data.columns().end());
  const StatusOr<Paths> files = JobFiles(data, context.job_dir).First();
  if (names.empty() && files.ok())
    names = SampleFile(storage, files->front(), "", kSampledRows).value_or(Sample()).names;
  std::set<std::string> keys;
  for (const std::string& name : names) keys.insert(NameKey(name));
  return keys;
}

// Those that the job reads, and that the later joins do not give.
std::set<std::string> ColumnsToFind(const pb::DataConfig& data, int index) {
  pb::DataConfig later = data;
  later.mutable_join()->DeleteSubrange(0, index + 1);
  std::set<std::string> names;
  for (const InputColumn& column : InputColumns(later)) names.insert(*column.name);
  return names;
}

Status ChooseColumns(Storage& storage, const std::set<std::string>& own, int index,
                     pb::DataConfig& data) {
  pb::Join& join = *data.mutable_join(index);
  OARLOCK_ASSIGN(const std::vector<std::string> offered, ColumnsOfSideFile(storage, join));
  if (const Status found = PositionOf(join.file_key(), offered).status(); !found.ok()) {
    return Mistake(join.file(), " has ", Message(found),
                   ". Name its key in file_key, and if it has ",
                   "no header, its columns in columns");
  }
  for (const std::string& name : ColumnsToFind(data, index)) {
    if (!name.starts_with(join.prefix()) || name == join.key()) continue;
    const std::string column = name.substr(join.prefix().size());
    if (std::ranges::count(offered, NameKey(column)) == 0) continue;
    if (own.contains(NameKey(name))) {
      return Mistake("both ", join.file(), " and the training files have the column ", Quote(name),
                     ". Give the table a prefix, or list its columns in take");
    }
    join.add_take(column);
  }
  if (!join.take().empty()) return OkStatus();
  return Mistake("no feature reads a column of ", join.file(),
                 "; list one in data.dense or data.sparse");
}

// A column has one source, and a key comes from the rows or from an earlier table.
Status CheckSources(const pb::DataConfig& data) {
  std::set<std::string> names;
  std::set<std::string> keys;
  std::set<std::string> given;
  for (const pb::Join& join : data.join()) {
    if (!names.insert(join.name()).second)
      return Mistake("data.join has two tables named ", Quote(join.name()), "; give one a name");
    keys.insert(join.key());
    for (const std::string& column : join.take()) {
      const std::string name = join.prefix() + column;
      if (keys.contains(name))
        return Mistake("data.join: the key ", Quote(name), " is needed before its table is joined");
      if (!given.insert(name).second)
        return Mistake("data.join takes the column ", Quote(name), " twice; give a table a prefix");
      if (std::ranges::count(data.label(), name) > 0 || name == data.weight() ||
          name == data.group() || name == data.eval_time()) {
        return Mistake("data.join takes ", Quote(name),
                       ", but only features can read a side table");
      }
    }
  }
  return OkStatus();
}

// Where an earlier table has the same column, the choice of the later one was a guess.
Status CheckOffersDiffer(Storage& storage, const pb::DataConfig& data,
                         const std::vector<bool>& chose) {
  for (int i = 0; i < data.join_size(); ++i) {
    const pb::Join& join = data.join(i);
    if (!chose[i]) continue;
    OARLOCK_ASSIGN(const std::vector<std::string> offered, ColumnsOfSideFile(storage, join));
    for (int later = i + 1; later < data.join_size(); ++later) {
      const pb::Join& other = data.join(later);
      for (const std::string& column : offered) {
        const auto is_it = [&](const auto& own) {
          return other.prefix() + own == join.prefix() + column;
        };
        if (!chose[later] || std::ranges::none_of(other.take(), is_it)) continue;
        return Mistake("data.join: both ", join.file(), " and ", other.file(), " have the column ",
                       Quote(column), ". Give one a prefix, or list its columns in take");
      }
    }
  }
  return OkStatus();
}

}  // namespace

Status CompleteJoins(Storage& storage, const JobContext& context, const StoredJob* stored,
                     pb::DataConfig& data) {
  const bool is_resumed = stored != nullptr && stored->is_resumed;
  if (is_resumed && data.join().empty() && HowGiven(data, "join") == Given::kOmitted)
    *data.mutable_join() = stored->job.data().join();
  if (data.join().empty()) return OkStatus();
  if (data.join_size() > kMostJoins) return Mistake("data.join may have ", kMostJoins, " tables");
  for (pb::Join& join : *data.mutable_join()) {
    if (join.name().empty()) join.set_name(join.key());
  }
  if (is_resumed) InheritJoins(*stored, data);
  for (pb::Join& join : *data.mutable_join()) OARLOCK_TRY(CompleteNames(join));
  const std::set<std::string> own =
      is_resumed ? std::set<std::string>() : OwnColumns(storage, context, data);
  std::vector<bool> chose(data.join_size());
  for (int i = data.join_size() - 1; i >= 0; --i) {
    const std::string name = "data.join, " + Quote(data.join(i).name());
    if (!data.join(i).has_file()) return Mistake(name, ": file is required");
    chose[i] = data.join(i).take().empty();
    OARLOCK_TRY(chose[i] ? Annotate(ChooseColumns(storage, own, i, data), name) : OkStatus());
  }
  OARLOCK_TRY(CheckOffersDiffer(storage, data, chose));
  return CheckSources(data);
}

Status RenewSideTables(Storage& storage, const JobContext& context, const pb::DataConfig& saved,
                       pb::DataConfig& data) {
  for (int i = 0; i < std::min(data.join_size(), saved.join_size()); ++i) {
    pb::Join& join = *data.mutable_join(i);
    if (context.is_restart && join.has_digest()) continue;
    join.set_digest(saved.join(i).digest());
    if (context.is_restart) continue;
    FileFinder finder(&storage);
    if (!IsTransient(finder.Expand(join.file()).status()) && !finder.NamesAnything(join.file())) {
      context.Note(Cat("warning: ", Escape(join.file()), " is gone, so the job uses its own copy"));
      continue;
    }
    OARLOCK_ASSIGN(const BuiltSideTable built, BuildSideTable(storage, data, join));
    join.set_digest(built.table->digest());
  }
  return OkStatus();
}

}  // namespace oarlock
