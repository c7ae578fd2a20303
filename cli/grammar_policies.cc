// The commands for trained models.
#include "absl/strings/str_replace.h"
#include "cli/command_line.h"
#include "common/job/bounds.h"
#include "common/job/scalar.h"
#include "utf8_validity.h"

namespace vla {
namespace {

constexpr char kBestOrLatest[] =
    "Default: the best, if there is one, or else the latest";
constexpr char kPictureFlags[] = "For a model that predicts pictures";
constexpr char kTextFlags[] = "For a model that predicts text";

// A flag for each key of `sampling`, with the job file's limits.
void AddSampling(CLI::App& command, const std::string& group,
                 Message& sampling) {
  for (const Field* field : FieldsOf(*sampling.GetDescriptor())) {
    const std::string flag =
        "--" + absl::StrReplaceAll(field->name(), {{"_", "-"}});
    const auto set = [&sampling, field, flag](const std::string& text) {
      std::string problem(SetScalar(sampling, *field, 0, text).message());
      if (problem.empty())
        problem = CheckBounds(*ScalarNumber(sampling, *field), RuleOf(*field));
      if (!problem.empty()) throw CLI::ValidationError(flag, problem);
    };
    command.add_option_function<std::string>(flag, set, "Default: the job's")
        ->type_name(field->cpp_type() == Field::CPPTYPE_DOUBLE ? "X" : "N")
        ->group(group);
  }
}

std::string CheckInstruction(const std::string& text) {
  constexpr size_t kMaxBytes = 64 << 10;
  if (text.size() > kMaxBytes)
    return absl::StrCat("must have at most ", kMaxBytes, " bytes");
  return utf8_range::IsStructurallyValid(text) ? "" : "must be UTF-8";
}

}  // namespace

void CommandLine::AddPolicyCommands() {
  group_ = "Policies";
  CLI::App& eval = AddForJob(
      "eval", "Ask for an evaluation, even while the job trains", EvalCommand);
  AddCheckpoint(eval,
                "Default: latest, which a running job saves at its next step");
  eval.add_option("--suite", options_.suite,
                  "Default: that of evaluation.best, or else the first")
      ->type_name("NAME");
  eval.add_flag("--wait", options_.wait,
                "Print the result, and exit with 0 only if there is one");
  AddForJob("evals", "List a job's evaluations and their results", EvalsCommand)
      .add_option("--after", options_.after, "Only those with a higher id")
      ->type_name("ID")
      ->check(CLI::NonNegativeNumber.description(""));

  AddExport();
  AddServe();
  AddPredict();
}

void CommandLine::AddExport() {
  CLI::App& exporting = AddForJob(
      "export", "Write a policy in its upstream format", ExportCommand);
  AddDestination(exporting).required();
  AddModelChoice(exporting);
  AddChoice(exporting, "--dtype", options_.type, {"fp32", "bf16", "fp16"},
            "Default: the family's");
  exporting
      .add_option("--max-shard-size", options_.max_shard_bytes,
                  "Such as 500MB; default: the family's")
      ->type_name("SIZE")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true).description(""))
      ->check(CLI::Range(int64_t{1}, int64_t{1} << 50).description(""));
  AddChoice(exporting, "--format", options_.format, {"safetensors", "bin"},
            "Default: safetensors");
  exporting
      .add_flag("--adapter", options_.adapter,
                "Only what LoRA trained, for peft; default: merged")
      ->excludes("--dataset");
  exporting.footer(
      "JOB may also be a checkpoint's folder, which needs no cluster.");
}

void CommandLine::AddServe() {
  CLI::App& serve = AddForJob(
      "serve", "Serve a policy to robots, in openpi's protocol", ServeCommand);
  AddModelChoice(serve);
  serve
      .add_option("--host", options_.host,
                  "Default: 127.0.0.1. Any but loopback needs a key")
      ->type_name("ADDRESS");
  AddPort(serve, "--port", options_.port, "Default: 8000; 0 gives a free one");
  serve
      .add_option("--key-file", options_.key_file,
                  "Holds the key that clients must give (default: VLA_API_KEY)")
      ->type_name("FILE");
  serve
      .add_option("--map", options_.map,
                  "The client's key for a feature; may be repeated")
      ->type_name("FEATURE=KEY")
      ->allow_extra_args(false);
  AddChoice(serve, "--preset", options_.preset, {"libero", "droid", "aloha"},
            "Take the keys of this example client of openpi's");
  serve
      .add_option("--prompt", options_.text,
                  "The instruction of a request that has none")
      ->type_name("TEXT")
      ->check(CheckInstruction);
  AddInference(serve).group(kPictureFlags);
  serve.footer(
      "JOB may also be a checkpoint's folder or an exported one, which needs "
      "no cluster.\n\n"
      "Example:\n  vlactl serve JOB --map "
      "observation.images.top=observation/image");
}

void CommandLine::AddPredict() {
  CLI::App& predict = AddForJob(
      "predict", "Ask a model for pictures, an answer or a piece of furniture",
      PredictCommand);
  AddModelChoice(predict);
  predict.add_option("--text", options_.text, "The instruction or request")
      ->type_name("TEXT")
      ->check(CheckInstruction);
  AddDestination(predict).description(
      "A new or empty folder, for the pictures or the scene");
  predict
      .add_option("--image", options_.images,
                  "The present PNG or JPEG; once for each view")
      ->type_name("VIEW=FILE")
      ->allow_extra_args(false)
      ->group(kPictureFlags);
  AddInference(predict);
  predict.add_option("--scene", options_.scene, "A room to add an object to")
      ->type_name("FILE.json")
      ->group(kTextFlags);
  predict
      .add_option("--best-of", options_.best_of,
                  "Keep the best of this many objects")
      ->type_name("N")
      ->check(CLI::Range(1, 256).description(""))
      ->needs("--scene")
      ->group(kTextFlags);
  AddSampling(predict, kTextFlags, options_.words);
  predict.footer(
      "JOB may also be a checkpoint's folder or an exported one, which needs "
      "no cluster.\n\n"
      "Examples:\n"
      "  vlactl predict JOB --image primary=now.png --text \"open the drawer\" "
      "--to goal\n"
      "  vlactl predict JOB --scene room.json --text \"oak desk\" --best-of 8 "
      "--to furnished");
}

CLI::Option& CommandLine::AddInference(CLI::App& command) {
  AddChoice(command, "--device", options_.device, {"auto", "cpu", "cuda"},
            "Default: auto");
  AddSampling(command, kPictureFlags, options_.pictures);
  return *command.add_option("--seed", options_.seed, "Default: 0")
              ->type_name("S")
              ->check(CLI::NonNegativeNumber.description(""));
}

void CommandLine::AddCheckpoint(CLI::App& command,
                                const std::string& description) {
  command.add_option("--checkpoint", options_.checkpoint, description)
      ->type_name("latest|best|STEP");
}

void CommandLine::AddModelChoice(CLI::App& command) {
  AddCheckpoint(command, kBestOrLatest);
  command
      .add_option("--dataset", options_.dataset,
                  "For this data set's robot, if the job has several")
      ->type_name("NAME");
  AddChoice(command, "--weights", options_.weights, {"ema", "trained"},
            "Default: the moving average, if there is one");
}

}  // namespace vla
