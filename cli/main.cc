// The flags of every command.

#include <malloc.h>
#include <unistd.h>

#include <CLI/CLI.hpp>

#include "base/version.h"
#include "cli/commands.h"
#include "cli/history.h"
#include "cli/insight_commands.h"
#include "cli/job_commands.h"
#include "cli/model_commands.h"
#include "cli/output.h"
#include "cli/shortage.h"
#include "job/reference.h"
#include "launch/last_words.h"

namespace oarlock {
namespace {

class Program {
 public:
  // `tls` is from a launcher, if this process is tethered to one.
  explicit Program(std::optional<TlsIdentity> tls = std::nullopt) {
    process_.security.tls = std::move(tls);
    app_.set_version_flag("--version", Cat("oarlock ", kVersion));
    app_.require_subcommand(0, 1);
    AddInit();
    AddSchema();
    AddTraining();
    AddRoles();
    AddSteering();
    AddReaders();
    AddInsight();
    AddHistory();
    AddServing();
  }

  StatusOr<int> Run(const std::vector<std::string>& arguments) {
    try {
      app_.parse(std::vector(arguments.rbegin(), arguments.rend()));
    } catch (const CLI::Success& request) {
      return app_.exit(request);
    } catch (const CLI::ParseError& error) {
      return Mistake(error.what(), "; see --help");
    }
    if (!app_.get_subcommands().empty()) return actions_.at(app_.get_subcommands()[0])();
    Tell(app_.help());
    return 2;
  }

 private:
  CLI::App& Command(const std::string& name, const std::string& help,
                    std::function<StatusOr<int>()> action) {
    CLI::App* command = app_.add_subcommand(name, help);
    actions_[command] = std::move(action);
    return *command;
  }

  void AddJob(CLI::App& command) {
    command.add_option("JOB", job_.job_file, "The job file")->required();
    command.add_option("--out", job_.out, "The job's folder; a job that is there resumes")
        ->required(command.get_name() == "train")
        ->check([](const std::string& dir) { return dir.empty() ? "it is empty" : ""; });
    command.add_option("--trainers", job_.trainers)
        ->check(CLI::Range(1, 65536))
        ->capture_default_str();
    command
        .add_option("--pservers", job_.pservers, "With 0, the master's process holds the tables")
        ->check(CLI::Range(0, 1024))
        ->capture_default_str();
    command.add_option("--set", job_.overrides, "KEY=VALUE: overrides a key of the job file")
        ->allow_extra_args(false);
    command.add_flag("--trace", job_.trace, "Write trace.json, a timeline that Perfetto opens");
  }

  static void AddThreads(CLI::App& command, int& threads, const std::string& help) {
    command.add_option("--threads", threads, help)->check(CLI::Range(1, 1024));
  }

  void AddDevice(CLI::App& command) {
    command.add_option("--device", process_.compute.device, "auto takes GPUs if there are any")
        ->check(CLI::IsMember({"auto", "cpu", "cuda"}))
        ->capture_default_str();
    command.add_option("--gpus-per-trainer", process_.compute.gpus)
        ->check(CLI::Range(1, 64))
        ->capture_default_str();
  }

  void AddInit() {
    CLI::App& init = Command("init", "Print a job file that fits the data",
                             [this] { return InitCommand(init_); });
    init.add_option("FILE", init_.files, "Files, folders or globs")->required();
    init.add_option("--label", init_.label, "The column to predict; default: guessed");
    init.add_option("--objective", init_.objective, "What kind of value it is; default: guessed")
        ->check(CLI::IsMember({"binary", "regression", "multiclass"}));
    init.add_option("--positive", init_.positive, "A label value that counts as 1; may be repeated")
        ->allow_extra_args(false);
    init.add_option("--date-order", init_.date_order,
                    "Of dates such as 03/04/2026; default: detected")
        ->check(CLI::IsMember({"day_first", "month_first"}));
    init.add_option("--max-bad-rows", init_.max_bad_rows,
                    "Accept the bad rows, and write this as data.max_bad_rows");
  }

  void AddSchema() {
    Command("schema", "Print the job file's keys as a JSON Schema", [this]() -> StatusOr<int> {
      OARLOCK_TRY(Print(as_markdown_ ? JobFileReference() : JobFileSchema()));
      return 0;
    }).add_flag("--markdown", as_markdown_, "Print them as the reference page instead");
  }

  static void AddTls(CLI::App& command, std::string& folder) {
    command.add_option("--tls", folder, "A folder with the job's ca.crt, tls.crt and tls.key");
  }

  void AddProcess(CLI::App& command) {
    AddTls(command, process_.security.tls_folder);
    command.add_option("--monitor", process_.monitor,
                       "HOST:PORT for Prometheus metrics and probes");
    const auto set_format = [](const std::string& format) {
      setenv("OARLOCK_LOG_FORMAT", format.c_str(), 1);
    };
    command.add_option_function<std::string>("--log-format", set_format)
        ->check(CLI::IsMember({"text", "json"}));
  }

  void AddTraining() {
    CLI::App& train =
        Command("train", "Run a job", [this] { return TrainCommand(job_, train_, process_); });
    AddJob(train);
    train.add_option("--on", train_.on, "This machine, several over SSH, or Kubernetes")
        ->check(CLI::IsMember({"local", "ssh", "k8s"}))
        ->capture_default_str();
    train.add_option("--hosts", train_.hosts_file, "For --on ssh: a file with a host on each line");
    train.add_flag("--overwrite", job_.overwrite, "Replace the job in --out, unless it is running");
    train.add_flag("--dry-run", train_.dry_run, "For --on k8s: only print the manifests");
    train.add_flag("--detach", train_.detach, "For --on k8s: return once the job is installed");
    train
        .add_option("--stop-with", train_.parent,
                    "The PID of its parent: when that ends, save and stop")
        ->check(CLI::PositiveNumber);
    AddThreads(train, process_.compute.threads,
               "Of each trainer; default: the cores, shared among the trainers");
    AddDevice(train);
    AddProcess(train);
  }

  void AddRole(CLI::App& command, bool has_port) {
    command.add_option("--listen", role_.listen,
                       has_port
                           ? "HOST:PORT; port 0 takes a free one. Default: 127.0.0.1:0"
                           : "The HOST that other trainers reach this one at. Default: 127.0.0.1");
    command.add_flag("--insecure", process_.security.insecure,
                     "Let anyone call it, also beyond loopback");
    command.add_option("--control", role_.control_file,
                       "A file through which a scheduler steers the job");
    AddProcess(command);
  }

  void AddRoles() {
    CLI::App& master = Command("master", "Run a job's master",
                               [this] { return MasterCommand(job_, role_, process_); });
    AddJob(master);
    AddRole(master, /*has_port=*/true);
    for (const pb::Role role : {pb::PSERVER, pb::TRAINER}) {
      CLI::App& command = Command(RoleName(role), "Run one " + RoleName(role),
                                  [this, role] { return MemberCommand(role, role_, process_); });
      command.add_option("--master", role_.master, "The master's HOST:PORT, or the job's folder")
          ->required();
      command
          .add_option("--index", role_.index,
                      "The place to take, even if it is held; default: a free one")
          ->check(CLI::Range(0, 65535));
      AddThreads(command, process_.compute.threads, "Default: every core");
      AddRole(command, /*has_port=*/role == pb::PSERVER);
      if (role == pb::TRAINER) AddDevice(command);
    }

    const auto run = [](const std::vector<std::string>& arguments, TlsIdentity tls) {
      return Program(std::move(tls)).Run(arguments);
    };
    // It is hidden, and its argument is only for ps.
    Command("tethered", "", [run] { return TetheredCommand(run); }).group("")->add_option("NAME");
    Command("certs", "Make certificates for one job",
            [this] { return CertsCommand(certs_folder_); })
        .add_option("FOLDER", certs_folder_)
        ->required();
  }

  void AddHistory() {
    CLI::App& tag = Command("tag", "Keep a checkpoint under a name, or list a job's checkpoints",
                            [this] { return TagCommand(tag_); });
    tag.add_option("DIR", tag_.address, "The job's folder, or DIR@WHEN")->required();
    tag.add_option("NAME", tag_.name);
    tag.add_flag("--delete", tag_.remove, "Remove that tag");
    Command("rewind", "Take a job back to an earlier checkpoint",
            [this] { return RewindCommand(address_.dir); })
        .add_option("CHECKPOINT", address_.dir, "DIR@STEP, DIR@TAG or DIR@PARTITION")
        ->required();
  }

  // A command that reaches a job.
  CLI::App& JobCommand(const std::string& name, const std::string& help, bool by_address,
                       std::function<StatusOr<int>()> action) {
    CLI::App& command = Command(name, help, std::move(action));
    command.add_option("DIR", address_.dir, "The job's folder")->required(!by_address);
    if (by_address)
      command.add_option("--master", address_.master, "The master's HOST:PORT, in place of DIR");
    AddTls(command, address_.tls_folder);
    const auto on = [this](const std::string& /*k8s*/) { address_.on_kubernetes = true; };
    command
        .add_option_function<std::string>("--on", on, "For a job that was installed from elsewhere")
        ->check(CLI::IsMember({"k8s"}));
    command.add_option("--namespace", address_.kubernetes_namespace, "Its namespace");
    return command;
  }

  void AddSteering() {
    JobCommand("status", "Show a job now", /*by_address=*/true, [this] {
      return StatusCommand(address_, json_);
    }).add_flag("--json", json_);
    CLI::App& scale = JobCommand("scale", "Resize a running job", /*by_address=*/true,
                                 [this] { return ScaleCommand(address_, scale_, !no_wait_); });
    scale.add_option_function<int>("--trainers", [this](int count) { scale_.set_trainers(count); })
        ->check(CLI::Range(1, 65536));
    scale.add_option_function<int>("--pservers", [this](int count) { scale_.set_pservers(count); })
        ->check(CLI::Range(0, 1024));
    CLI::App& stop = JobCommand("stop", "Save a checkpoint, and end a job", /*by_address=*/true,
                                [this] { return StopCommand(address_, !no_wait_); });
    for (CLI::App* command : {&scale, &stop})
      command->add_flag("--no-wait", no_wait_, "Return once the request is taken");
    JobCommand("wait", "Follow a job until it ends", /*by_address=*/false,
               [this] { return WaitCommand(address_); });
    JobCommand("logs", "Print a job's logs", /*by_address=*/false, [this] {
      return LogsCommand(address_, logged_process_);
    }).add_option("PROCESS", logged_process_, "Such as master or trainer-0; default: all");
  }

  // An unset variable of a script must not switch a flag off.
  static std::string NotEmpty(const std::string& text) { return text.empty() ? "it is empty" : ""; }

  void AddScoring(CLI::App& command) {
    AddThreads(command, score_.threads, "Default: every core");
    command.add_option("--device", score_.device, "cpu, cuda or cuda:N")->capture_default_str();
    command.add_option("--skip-pass", score_.skipped_passes, "See `oarlock passes`")
        ->allow_extra_args(false);
    command.add_flag("--cold-start", score_.cold_start,
                     "Score the rows although the model knows almost none of a feature's values");
    command.add_option("--max-bad-rows", score_.max_bad_rows,
                       "Of each file: a count or a percentage. Default: data.max_bad_rows");
  }

  void AddBatchScoring(CLI::App& predict) {
    predict
        .add_option("--keep", score_.kept, "Columns to copy from the files, with commas between")
        ->delimiter(',')
        ->allow_extra_args(false)
        ->check(NotEmpty);
    predict
        .add_option("--outputs", score_.outputs, "Variables of the program; default: prediction")
        ->delimiter(',')
        ->allow_extra_args(false)
        ->check(NotEmpty);
    predict.add_option("--out", score_.out, "A TSV file, or by its ending .parquet")
        ->check(NotEmpty);
    predict.add_option("--shard", score_.shard, "I/N: score only part I of N, counted from 0")
        ->check(NotEmpty);
  }

  void AddGate(CLI::App& eval) {
    CLI::Option* by =
        eval.add_option("--by", score_.by, "A column: also evaluate the rows of each of its values")
            ->check(NotEmpty);
    CLI::Option* baseline =
        eval.add_option("--baseline", score_.baseline, "A model to compare with")->check(NotEmpty);
    for (const auto& [metric, change] : {std::pair{"auc", "drop"},
                                         {"accuracy", "drop"},
                                         {"logloss", "rise"},
                                         {"rmse", "rise"},
                                         {"calibration", "drift"}}) {
      const auto set = [this, name = metric](double most) { score_.thresholds[name] = most; };
      eval.add_option_function<double>(Cat("--max-", metric, "-", change), set,
                                       "Exit with 3 if it is more, overall or in a slice")
          ->check(NotEmpty)
          ->needs(baseline);
    }
    eval.add_option("--min-rows", score_.least_slice_rows, "Smaller slices cannot fail")
        ->check(CLI::Range(int64_t{0}, INT64_MAX))
        ->needs(by);
  }

  void AddReaders() {
    CLI::App& predict = Command("predict", "Print a prediction for each row",
                                [this] { return PredictCommand(score_); });
    CLI::App& eval =
        Command("eval", "Print AUC and log loss", [this] { return EvalCommand(score_); });
    for (CLI::App* command : {&predict, &eval}) {
      command->add_option("DIR", score_.dir, "A job's folder, or an export")->required();
      command->add_option("FILE", score_.files, "Files, folders or globs")->required();
      AddScoring(*command);
    }
    AddBatchScoring(predict);
    eval.add_flag("--json", score_.json);
    AddGate(eval);

    CLI::App& inspect = Command("inspect", "Describe a checkpoint, an export or a program",
                                [this] { return InspectCommand(inspect_); });
    inspect
        .add_option("PATH", inspect_.path,
                    "A job's folder, a manifest, or a program's file or folder")
        ->required();
    inspect.add_flag("--verify", inspect_.verify, "Check every checksum, or every op of a program");
    inspect.add_flag("--values", inspect_.values, "Print every parameter and table row instead");
    inspect.add_flag("--graphviz", inspect_.graphviz, "Print the program as a graph instead");
  }

  void AddInsight() {
    CLI::App& importance = Command("importance", "Print what shuffling each column costs a model",
                                   [this] { return ImportanceCommand(score_, insight_); });
    importance.add_option("MODEL", score_.dir, "A job's folder, or an export")->required();
    importance.add_option("FILE", score_.files, "Files, folders or globs of held-out rows")
        ->required();
    importance.add_flag("--json", score_.json);

    CLI::App& report = Command("report", "Write a job's results as one HTML page",
                               [this] { return ReportCommand(score_, insight_); });
    report.add_option("DIR", score_.dir, "The job's folder")->required()->check(NotEmpty);
    report.add_option("FILE", score_.files, "Rows to measure on; default: the job's held-out rows");
    report.add_option("--out", score_.out, "The page's file")->required()->check(NotEmpty);
    report
        .add_option("--by", insight_.by, "A column to slice by; may be repeated. Default: chosen")
        ->allow_extra_args(false)
        ->check(NotEmpty);

    for (CLI::App* command : {&importance, &report}) {
      command
          ->add_option(
              "--max-rows", insight_.most_rows,
              "Of more rows, a sample is taken. Default: 100,000, or fewer for a wide model")
          ->check(CLI::Range(20, 100'000'000));
      command->add_option("--shuffles", insight_.shuffles, "Of each column")
          ->check(CLI::Range(2, 100))
          ->capture_default_str();
      command->add_option("--seed", insight_.seed, "Of the sample and the shuffles")
          ->capture_default_str();
      AddScoring(*command);
    }
  }

  void AddServing() {
    CLI::App& exporter = Command("export", "Write a job's model for serving",
                                 [this] { return ExportCommand(export_); });
    exporter.add_option("DIR", export_.dir, "The job's folder; for ONNX, an export will do too")
        ->required();
    exporter.add_option("--out", export_.out, "The model's folder, or the ONNX file")
        ->required()
        ->check([](const std::string& path) { return path.empty() ? "it is empty" : ""; });
    exporter.add_option("--format", export_.format)
        ->check(CLI::IsMember({"native", "onnx"}))
        ->capture_default_str();
    exporter.add_option("--quantize", export_.quantize, "Shrinks the tables' rows")
        ->check(CLI::IsMember({"fp16", "int8"}));
    exporter.add_option("--join", export_.joins, "NAME=FILE: a newer side table; may be repeated")
        ->allow_extra_args(false);
    exporter.add_flag("--overwrite", export_.overwrite, "Replace an earlier export");

    CLI::App& embeddings = Command("embeddings", "Write a feature's ids and vectors",
                                   [this] { return EmbeddingsCommand(embeddings_); });
    embeddings
        .add_option("DIR", embeddings_.dir, "A job's folder; with --ids, an export will do too")
        ->required();
    embeddings.add_option("--feature", embeddings_.feature, "A sparse feature")->required();
    embeddings.add_option("--ids", embeddings_.ids_file, "A file with one id a line; default: all")
        ->check(NotEmpty);
    embeddings.add_option("--out", embeddings_.out, "A TSV file, or by its ending .parquet")
        ->check(NotEmpty);
    embeddings.add_option("--table", embeddings_.table, "If your program looks it up in several");

    CLI::App& passes = Command("passes", "List the passes that prepare a model for serving",
                               [this] { return PassesCommand(passes_); });
    passes.add_option("MODEL", passes_.model, "Run them on this model, and show what each did");
    passes.add_option("--skip", passes_.skipped, "Switch one off")->allow_extra_args(false);
    passes.add_option("--dump", passes_.dump_folder,
                      "A folder for the program after each, as Graphviz");
  }

  CLI::App app_{"Oarlock trains click and recommendation models on parameter servers.", "oarlock"};
  std::map<const CLI::App*, std::function<StatusOr<int>()>> actions_;
  InitOptions init_;
  bool as_markdown_ = false;
  JobRequest job_;
  TrainOptions train_;
  RoleOptions role_;
  ProcessOptions process_;
  std::string certs_folder_;
  JobAddress address_;
  TagOptions tag_;
  pb::ScaleRequest scale_;
  bool no_wait_ = false;
  bool json_ = false;
  std::string logged_process_;
  ScoreOptions score_;
  InsightOptions insight_;
  InspectOptions inspect_;
  ExportCommandOptions export_;
  EmbeddingsOptions embeddings_;
  PassesOptions passes_;
};

bool IsRole(const std::string& command) {
  return std::set<std::string>{"master", "pserver", "trainer", "tethered"}.contains(command);
}

}  // namespace
}  // namespace oarlock

int main(int argc, char** argv) {
  // gRPC and oneDNN allocate and free large buffers in every step. By default, each would go back
  // to the kernel and be faulted in again.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 64 << 20);
  // A wide model's program is millions of small blocks. Merging those late, from the fast bins,
  // misses the cache for each.
  mallopt(M_MXFAST, 0);
  oarlock::EndOnShortage();
  try {
    const oarlock::StatusOr<int> result = oarlock::Program().Run({argv + 1, argv + argc});
    // A network file system may report a failed write only now.
    if (result.ok() && close(STDOUT_FILENO) != 0 && errno != EBADF) {
      oarlock::TellError(oarlock::SystemError("write", "standard output"), /*is_role=*/false);
      return 1;
    }
    if (result.ok()) return *result;
    oarlock::TellError(result.status(), argc > 1 && oarlock::IsRole(argv[1]));
    return oarlock::ExitStatus(result.status());
  } catch (const std::exception& error) {
    std::fprintf(stderr, "oarlock: %s\n", error.what());
    return 1;
  }
}
