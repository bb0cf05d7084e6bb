#include "init/survey.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/any_storage.h"
#include "data/files/files.h"
#include "data/formats/folder_columns.h"
#include "data/formats/unicode.h"
#include "data/guesses/names.h"

namespace oarlock {
namespace {

using Paths = std::vector<std::string>;

constexpr int64_t kMostRows = 50'000;

struct FileSample {
  std::string path;
  Sample sample;
};

// Adds to `files` those of `argument` that are not yet `seen`, and to `entries` what names them.
Status Expand(FileFinder& finder, const std::string& argument, std::set<std::string>& seen,
              Paths& entries, Paths& files) {
  if (argument.empty()) return Mistake("a FILE cannot be an empty path");
  const std::string entry = FullPath(argument);
  OARLOCK_ASSIGN(Paths found, finder.Expand(entry));
  // After `oarlock init logs > logs/job.yaml`, the folder would train on the job file too.
  const auto is_output = [&](const auto& file) {
    return AnyStorage().AreSame(file, "/dev/stdout");
  };
  const Paths named = std::erase_if(found, is_output) > 0 ? found : Paths{entry};
  entries.insert(entries.end(), named.begin(), named.end());
  for (const std::string& file : found) {
    if (seen.insert(RealPath(file)).second) files.push_back(file);
  }
  return OkStatus();
}

double BytesOf(Storage& storage, const Paths& files) {
  double bytes = 0;
  for (const std::string& file : files) bytes += storage.Stat(file).value_or(FileInfo()).bytes;
  return bytes;
}

// More of them if they are small, or there would be too few rows to judge by.
size_t FilesToSample(Storage& storage, const Paths& files) {
  constexpr double kWantedBytes = 2 << 20;
  const double wanted = kWantedBytes * files.size() / (BytesOf(storage, files) + 1);
  return std::min(files.size(), static_cast<size_t>(std::clamp(wanted, 16.0, 1000.0)));
}

// Samples files from all over the list, passing over empty ones.
Status SampleSome(Storage& storage, const Paths& files, std::vector<FileSample>& samples) {
  const size_t parts = FilesToSample(storage, files);
  for (size_t part = 0; part < parts; ++part) {
    SampleLimits limits{.rows = kMostRows};
    for (int64_t* limit : {&limits.rows, &limits.memory_bytes, &limits.read_bytes}) *limit /= parts;
    for (size_t i = part * files.size() / parts; i < (part + 1) * files.size() / parts; ++i) {
      OARLOCK_ASSIGN(Sample sample, SampleAcrossFile(storage, files[i], limits));
      if (sample.bad_share > 0.5) {
        return Mistake("most rows of ", Escape(files[i]),
                       " do not fit its format, which looks like ", sample.format->traits().name,
                       " with ", Count(std::ssize(sample.names), "column"));
      }
      if (sample.rows.empty()) continue;
      samples.push_back({files[i], std::move(sample)});
      break;
    }
  }
  return OkStatus();
}

// Files that were not sampled are taken to have as many rows to the byte as those that were.
Status CountTrainingRows(Storage& storage, const Paths& files,
                         const std::vector<FileSample>& samples, Survey& survey) {
  double rows = 0;
  double sampled_bytes = 0;
  for (const auto& [path, sample] : samples) {
    OARLOCK_ASSIGN(const FileInfo info, storage.Stat(path));
    sampled_bytes += info.bytes;
    rows += std::max<int64_t>(sample.file_rows, std::ssize(sample.rows));
    survey.is_counted = survey.is_counted && sample.is_counted;
    const int64_t first_run = survey.runs.empty() ? 0 : survey.runs.back() + 1;
    for (const int64_t run : sample.runs) survey.runs.push_back(first_run + run);
  }
  if (files.size() > FilesToSample(storage, files)) {
    rows *= BytesOf(storage, files) / sampled_bytes;
    survey.is_counted = false;
  }
  survey.training_rows = static_cast<int64_t>(rows);
  return OkStatus();
}

// A file with types is known by its content, whatever the job's format is.
bool IsText(const Sample& sample) { return !sample.format->traits().has_types; }
bool HasSchema(const Sample& sample) { return sample.format->traits().has_schema; }
bool HasDialect(const Sample& sample) { return sample.format->traits().has_dialects; }

Status ChooseFormat(const std::vector<FileSample>& samples, Survey& survey) {
  const auto text = std::ranges::find_if(samples, IsText, &FileSample::sample);
  const FileSample& first = text == samples.end() ? samples[0] : *text;
  survey.format = &first.sample.format->traits();
  const Delimiter delimiter = first.sample.dialect.delimiter;
  survey.is_comma_separated = delimiter == ',';
  bool have_one_delimiter = true;
  for (const auto& [path, sample] : samples) {
    if (!IsText(sample)) continue;
    if (sample.format != first.sample.format) {
      return Mistake(Escape(first.path), " is ", survey.format->name, " but ", Escape(path), " is ",
                     sample.format->traits().name, "; a job's text files must have one format");
    }
    if (!HasDialect(sample)) continue;
    survey.quoting = survey.quoting && sample.dialect.quoting;
    have_one_delimiter = have_one_delimiter && sample.dialect.delimiter == delimiter;
    if (sample.is_headerless || delimiter == ' ') survey.delimiter = delimiter;
  }
  if (!have_one_delimiter) survey.delimiter.reset();
  return OkStatus();
}

// A file that was cut in pieces has its header in only one of them.
Status NameHeaderlessFiles(std::vector<FileSample>& samples, Survey& survey) {
  const auto has_header = [](const Sample& s) { return HasDialect(s) && !s.is_headerless; };
  auto model = std::ranges::find_if(samples, has_header, &FileSample::sample);
  if (model == samples.end()) {
    model = std::ranges::find_if(samples, &Sample::is_headerless, &FileSample::sample);
    survey.has_made_up_names = model != samples.end();
  }
  for (auto& [path, sample] : samples) {
    if (!sample.is_headerless) continue;
    if (sample.names.size() != model->sample.names.size()) {
      return Mistake(Escape(path), " has no header and ", Count(std::ssize(sample.names), "column"),
                     ", but ", Escape(model->path), " has ", model->sample.names.size());
    }
    survey.declared_columns = model->sample.names;
    sample.names = survey.declared_columns;
  }
  return OkStatus();
}

// Where rows name their columns, a new job refuses a feature that its first rows do not have.
Status DeclareLateColumns(Storage& storage, const std::string& first_file, Survey& survey) {
  constexpr int64_t kRowsThatJobsCheck = 10'000;
  OARLOCK_ASSIGN(const Sample first, SampleFile(storage, first_file, "", kRowsThatJobsCheck));
  std::set<std::string> seen;
  for (const std::string& name : first.names) seen.insert(NameKey(name));
  for (const FolderColumn& folder : FolderColumnsOf(first_file)) seen.insert(NameKey(folder.name));
  const auto is_seen = [&](const SurveyColumn& column) {
    return seen.contains(NameKey(column.name));
  };
  if (std::ranges::all_of(survey.columns, is_seen)) return OkStatus();
  for (const SurveyColumn& column : survey.columns) survey.declared_columns.push_back(column.name);
  return OkStatus();
}

// Parquet's reader has added its own.
void AddFolderColumns(FileSample& file) {
  Sample& sample = file.sample;
  if (sample.format->traits().IsColumnar()) return;
  for (FolderColumn& folder : FolderColumnsOf(file.path)) {
    const auto is_it = [&](const std::string& name) {
      return NameKey(name) == NameKey(folder.name);
    };
    if (std::ranges::any_of(sample.names, is_it)) continue;
    sample.names.push_back(std::move(folder.name));
    sample.is_list.push_back(false);
    for (SampleRow& row : sample.rows)
      row.push_back(folder.value.empty() ? SampleCell() : SampleCell{folder.value});
  }
}

// A nested value comes both as a map and as its fields, of which a job needs one. It is a map if
// its rows differ much in their keys. A vector of Spark's is one if it has indices.
void ChooseMapsOrFields(Survey& survey) {
  std::map<std::string, std::vector<const SurveyColumn*>> fields;
  for (const SurveyColumn& column : survey.columns) {
    const std::string& name = column.name;
    for (size_t dot = name.find('.'); dot != std::string::npos; dot = name.find('.', dot + 1))
      fields[name.substr(0, dot)].push_back(&column);
  }
  const auto filled = [](const SurveyColumn& column) {
    return std::ranges::count_if(column.cells, std::not_fn(&SampleCell::empty));
  };
  const auto is_entry = [](const SampleCell& cell) {
    return !cell.empty() && cell[0].find(kMapMark) != std::string::npos;
  };
  std::set<std::string> dropped;
  for (SurveyColumn& map : survey.columns) {
    const std::vector<const SurveyColumn*>& own = fields[map.name];
    if (own.empty() || std::ranges::none_of(map.cells, is_entry)) continue;
    map.is_list = true;  // Even if no row has a second entry.
    int64_t cells = 0;
    bool is_vector = false;
    bool has_indices = false;
    for (const SurveyColumn* field : own) {
      cells += filled(*field);
      is_vector |= field->name == map.name + ".values" && field->is_list;
      has_indices |= field->name == map.name + ".indices" && filled(*field) > 0;
    }
    if (is_vector ? !has_indices : 2 * cells >= filled(map) * std::ssize(own)) {
      dropped.insert(map.name);
    } else {
      for (const SurveyColumn* field : own) dropped.insert(field->name);
    }
  }
  std::erase_if(survey.columns,
                [&](const SurveyColumn& column) { return dropped.contains(column.name); });
}

// Every row gets a cell for the columns of every file.
Status CheckJoinedSize(const std::vector<FileSample>& samples) {
  constexpr size_t kMostCells = size_t{32} << 20;
  std::set<std::string> keys;
  size_t rows = 0;
  for (const auto& [path, sample] : samples) {
    for (const std::string& name : sample.names) keys.insert(NameKey(name));
    rows += sample.rows.size();
  }
  if (keys.size() * rows <= kMostCells) return OkStatus();
  return Mistake("the files have ", Count(std::ssize(keys), "column"), ", and few in common");
}

// Matches the files' columns by name, as training does.
class ColumnJoiner {
 public:
  explicit ColumnJoiner(Survey& survey) : survey_(survey) {}

  void Add(FileSample& file) {
    Sample& sample = file.sample;
    const std::string last_name = sample.names.empty() ? "" : sample.names.back();
    AddFolderColumns(file);
    std::set<std::string> keys;
    for (size_t i = 0; i < sample.names.size(); ++i) {
      SurveyColumn& column = ColumnNamed(sample.names[i]);
      if (!keys.insert(NameKey(sample.names[i])).second) {
        column.unusable = Cat("it comes twice in ", Escape(file.path));
        continue;
      }
      column.is_list = column.is_list || sample.is_list[i];
      column.cells.resize(survey_.rows);
      for (SampleRow& row : sample.rows) column.cells.push_back(std::move(row[i]));
    }
    for (const std::string& name : sample.unreadable) {
      ColumnNamed(name).unusable = "no feature can be made from its type";
    }
    if (HasSchema(sample)) schemas_.emplace(file.path, std::move(keys));
    SurveyedFile& surveyed = survey_.files.emplace_back(
        SurveyedFile{file.path, survey_.rows, sample.rows.size(), sample.bad_share,
                     sample.file_rows, std::move(sample.misfits)});
    surveyed.first_column = sample.format->traits().label;
    if (IsText(sample) && HasSchema(sample)) {
      surveyed.first_column = NameKey(sample.names.front());
      surveyed.last_column = NameKey(last_name);
    }
    survey_.rows += sample.rows.size();
  }

  void Finish() {
    for (const auto& [key, position] : positions_) {
      SurveyColumn& column = survey_.columns[position];
      column.cells.resize(survey_.rows);
      if (key.empty()) column.unusable = "it has no name";
      for (const auto& [path, keys] : schemas_) {
        if (column.unusable.empty() && !keys.contains(key))
          column.unusable = Cat("it is not in ", Escape(path));
      }
    }
  }

 private:
  SurveyColumn& ColumnNamed(const std::string& name) {
    const auto [entry, is_new] = positions_.emplace(NameKey(name), survey_.columns.size());
    if (is_new) survey_.columns.push_back({.name = InUtf8(name)});
    return survey_.columns[entry->second];
  }

  Survey& survey_;
  std::map<std::string, size_t> positions_;               // By NameKey.
  std::map<std::string, std::set<std::string>> schemas_;  // The NameKeys, by file.
};

}  // namespace

StatusOr<Survey> SurveyFiles(Storage& storage, const std::vector<std::string>& arguments) {
  Survey survey;
  Paths train_files;
  Paths eval_files;
  FileFinder finder;
  std::set<std::string> seen;
  const bool has_training_files = !std::ranges::all_of(arguments, IsNamedForEvaluation);
  for (const std::string& argument : arguments) {
    OARLOCK_TRY(has_training_files && IsNamedForEvaluation(argument)
                    ? Expand(finder, argument, seen, survey.eval, eval_files)
                    : Expand(finder, argument, seen, survey.train, train_files));
  }
  std::vector<FileSample> samples;
  OARLOCK_TRY(SampleSome(storage, train_files, samples));
  if (samples.empty()) {
    return Mistake("there are no rows in ",
                   train_files.size() == 1 ? Escape(train_files[0]) : "the files to train on");
  }
  OARLOCK_TRY(CountTrainingRows(storage, train_files, samples, survey));
  const size_t training_samples = samples.size();
  OARLOCK_TRY(SampleSome(storage, eval_files, samples));
  if (samples.size() == training_samples) survey.eval.clear();
  OARLOCK_TRY(ChooseFormat(samples, survey));
  OARLOCK_TRY(NameHeaderlessFiles(samples, survey));
  OARLOCK_TRY(CheckJoinedSize(samples));
  ColumnJoiner joiner(survey);
  for (FileSample& sample : samples) joiner.Add(sample);
  joiner.Finish();
  ChooseMapsOrFields(survey);
  if (std::ranges::none_of(samples, HasSchema, &FileSample::sample)) {
    OARLOCK_TRY(DeclareLateColumns(storage, samples[0].path, survey));
  }
  return survey;
}

}  // namespace oarlock
