// The flags of every command.
#include <arpa/inet.h>
#include <malloc.h>

#include <CLI/CLI.hpp>

#include "base/version.h"
#include "cli/commands.h"
#include "cli/model_commands.h"
#include "cli/output.h"
#include "launch/process.h"

namespace oarlock {
namespace {

bool IsLoopback(const std::string& host) {
  in_addr address{};
  if (inet_pton(AF_INET, host.c_str(), &address) == 1) return ntohl(address.s_addr) >> 24 == 127;
  return host == "localhost" || host == "[::1]" || host == "::1";
}

// Where a role listens.
struct Listen {
  std::string address;
  bool insecure = false;
  bool has_port = true;

  void AddTo(CLI::App& command) {
    command
        .add_option("--listen", address,
                    has_port ? "HOST:PORT; port 0 takes a free one"
                             : "The HOST that other trainers reach this one at")
        ->capture_default_str();
    command.add_flag("--insecure", insecure,
                     "Allow --listen beyond loopback, with no authentication");
  }

  Status Check() const {
    const size_t colon = has_port ? address.rfind(':') : address.size();
    if (colon == std::string::npos)
      return Mistake("--listen takes HOST:PORT, not ", Quote(address));
    if (insecure || IsLoopback(address.substr(0, colon))) return OkStatus();
    return Mistake("--listen ", address,
                   " is beyond loopback, and traffic is neither authenticated ",
                   "nor encrypted; on a network that you trust, add --insecure");
  }
};

class Program {
 public:
  Program() {
    app_.set_version_flag("--version", Cat("oarlock ", kVersion));
    app_.require_subcommand(0, 1);
    AddInit();
    AddTraining();
    AddMembers();
    AddScale();
    AddReaders();
    AddServing();
  }

  StatusOr<int> Run(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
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
        ->required()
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
    command.add_option("--device", member_.compute.device, "auto takes GPUs if there are any")
        ->check(CLI::IsMember({"auto", "cpu", "cuda"}))
        ->capture_default_str();
    command.add_option("--gpus-per-trainer", member_.compute.gpus)
        ->check(CLI::Range(1, 64))
        ->capture_default_str();
  }

  void AddInit() {
    CLI::App& init = Command("init", "Print a job file that fits the data",
                             [this] { return InitCommand(init_); });
    init.add_option("FILE", init_.files, "Files, folders or globs")->required();
    init.add_option("--label", init_.label, "The column to predict; default: guessed");
    init.add_option("--positive", init_.positive, "A label value that counts as 1; may be repeated")
        ->allow_extra_args(false);
  }

  void AddTraining() {
    CLI::App& train = Command("train", "Run a job on this machine", [this]() -> StatusOr<int> {
      OARLOCK_TRY(parent_ > 0 ? StopWithParent(parent_) : OkStatus());
      return TrainCommand(job_, member_.compute);
    });
    AddJob(train);
    train
        .add_option("--stop-with", parent_, "The PID of its parent: when that ends, save and stop")
        ->check(CLI::PositiveNumber);
    AddThreads(train, member_.compute.threads,
               "Of each trainer; default: the cores, shared among the trainers");
    AddDevice(train);

    CLI::App& master = Command("master", "Run a job's master", [this]() -> StatusOr<int> {
      OARLOCK_TRY(listen_.Check());
      return MasterCommand(job_, listen_.address);
    });
    AddJob(master);
    listen_.AddTo(master);
  }

  void AddMembers() {
    for (const bool is_trainer : {false, true}) {
      Listen& listen = is_trainer ? trainer_listen_ : listen_;
      const std::string role = is_trainer ? "trainer" : "pserver";
      CLI::App& command =
          Command(role, "Run one " + role, [this, &listen, is_trainer]() -> StatusOr<int> {
            OARLOCK_TRY(listen.Check());
            member_.listen = listen.address;
            HoldSignals();
            return is_trainer ? RunTrainer(member_) : RunPserver(member_);
          });
      command.add_option("--master", member_.master, "The master's HOST:PORT, or the job's folder")
          ->required();
      command
          .add_option("--index", member_.index,
                      "The place to take, even if it is held; default: a free one")
          ->check(CLI::Range(0, 65535));
      AddThreads(command, member_.compute.threads, "Default: every core");
      listen.AddTo(command);
      if (is_trainer) AddDevice(command);
    }
  }

  void AddScale() {
    CLI::App& scale =
        Command("scale", "Resize a running job", [this] { return ScaleCommand(scale_); });
    scale.add_option("DIR", scale_.dir, "The job's folder");
    scale.add_option("--master", scale_.master, "The master's HOST:PORT, in place of DIR");
    scale
        .add_option_function<int>("--trainers",
                                  [this](int count) { scale_.request.set_trainers(count); })
        ->check(CLI::Range(1, 65536));
    scale
        .add_option_function<int>("--pservers",
                                  [this](int count) { scale_.request.set_pservers(count); })
        ->check(CLI::Range(0, 1024));
    scale.add_flag("--no-wait", scale_.no_wait, "Return once the master has taken the request");
  }

  void AddReaders() {
    CLI::App& status =
        Command("status", "Show a job now", [this] { return StatusCommand(status_); });
    status.add_option("DIR", status_.dir, "The job's folder");
    status.add_option("--master", status_.master, "The master's HOST:PORT, in place of DIR");
    status.add_flag("--json", status_.json);

    CLI::App& predict = Command("predict", "Print a prediction for each row",
                                [this] { return PredictCommand(score_); });
    CLI::App& eval =
        Command("eval", "Print AUC and log loss", [this] { return EvalCommand(score_); });
    for (CLI::App* command : {&predict, &eval}) {
      command->add_option("DIR", score_.dir, "A job's folder, or an export")->required();
      command->add_option("FILE", score_.files, "Files, folders or globs")->required();
      AddThreads(*command, score_.threads, "Default: every core");
      command->add_option("--device", score_.device, "cpu, cuda or cuda:N")->capture_default_str();
      command->add_option("--skip-pass", score_.skipped_passes, "See `oarlock passes`")
          ->allow_extra_args(false);
    }
    eval.add_flag("--json", score_.json);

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
    exporter.add_flag("--overwrite", export_.overwrite, "Replace an earlier export");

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
  JobRequest job_;
  int parent_ = 0;
  MemberOptions member_;
  Listen listen_{.address = "127.0.0.1:0"};
  Listen trainer_listen_{.address = "127.0.0.1", .has_port = false};
  ScaleOptions scale_;
  StatusOptions status_;
  ScoreOptions score_;
  InspectOptions inspect_;
  ExportCommandOptions export_;
  PassesOptions passes_;
};

}  // namespace
}  // namespace oarlock

int main(int argc, char** argv) {
  // gRPC and oneDNN allocate and free large buffers in every step. By default, each would go back
  // to the kernel and be faulted in again.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 64 << 20);
  try {
    const oarlock::StatusOr<int> result = oarlock::Program().Run(argc, argv);
    if (result.ok()) return *result;
    oarlock::Tell("oarlock: ", oarlock::Message(result.status()));
    return oarlock::ExitStatus(result.status());
  } catch (const std::exception& error) {
    std::fprintf(stderr, "oarlock: %s\n", error.what());
    return 1;
  }
}
