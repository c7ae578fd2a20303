// predict.
#include <iostream>
#include <string>

#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "cli/checkpoint_choice.h"
#include "cli/json.h"
#include "cli/policy_process.h"
#include "common/base/process.h"
#include "common/base/text.h"

namespace vla {
namespace {

std::string FromHere(std::string_view path) {
  return AbsolutePath(path, fs::current_path());
}

// VIEW=FILE, or else FILE, which may have an "=" too.
void AddImage(std::string_view argument, v1::PredictOrders& orders) {
  v1::PredictOrders::Image& image = *orders.add_images();
  if (const size_t sign = argument.find('=');
      sign != std::string_view::npos && !Exists(argument)) {
    image.set_view(argument.substr(0, sign));
    argument.remove_prefix(sign + 1);
  }
  image.set_file(FromHere(argument));
}

absl::StatusOr<v1::PredictOrders> ReadPredictOrders(const Options& options) {
  auto orders = PolicyOrders<v1::PredictOrders>(options);
  if (options.text) orders.set_text(*options.text);
  if (!options.to.empty()) orders.set_to(FromHere(options.to));
  if (options.scene) orders.set_scene(FromHere(*options.scene));
  for (const std::string& image : options.images) AddImage(image, orders);
  *orders.mutable_words() = options.words;
  orders.set_best_of(options.best_of);
  if (options.best_of > 1 &&
      (options.words.temperature() == 0 || options.words.top_k() == 1)) {
    return absl::InvalidArgumentError(
        "with --temperature 0 or --top-k 1 all answers are the same; leave out "
        "--best-of");
  }
  return orders;
}

void PrintWritten(const Json& path) {
  if (path.is_string())
    std::cout << "Wrote " << Printable(path.get<std::string>()) << '\n';
}

void PrintObject(const Json& prediction) {
  std::cout << Printable(prediction["object"].dump()) << '\n'
            << absl::StrFormat(
                   "Measured as %s, it has %.3f m³ outside the room, and %.3f "
                   "m³ in other objects.\n",
                   prediction["geometry_is_boxes"] ? "a box" : "a mesh",
                   prediction["delta_oob"].get<double>(),
                   prediction["delta_mbl"].get<double>());
  if (prediction["answers"] > 1) {
    std::cout << "It is the best of " << prediction["answers"]
              << " answers, of which " << prediction["parsed"] << " parsed.\n";
  }
  PrintWritten(prediction["scene"]);
  PrintWritten(prediction["drawing"]);
}

void PrintPrediction(const Json& prediction) {
  if (prediction.contains("images")) {
    for (const Json& path : prediction["images"]) PrintWritten(path);
  } else if (prediction.contains("object")) {
    PrintObject(prediction);
  } else {
    const std::string answer = prediction["answer"];
    for (const std::string_view line : absl::StrSplit(answer, '\n'))
      std::cout << Printable(line) << '\n';
  }
}

}  // namespace

absl::Status PredictCommand(Client& client, const Options& options) {
  VLA_ASSIGN_OR_RETURN(v1::PredictOrders orders, ReadPredictOrders(options));
  return WithCheckpoint(
      client, options, [&](const fs::path& checkpoint) -> absl::Status {
        orders.set_checkpoint(checkpoint);
        VLA_ASSIGN_OR_RETURN(const PolicyProcess process,
                             StartPolicyProcess("predict", orders));
        WaitForExit(process.pid);
        Json prediction = {{"checkpoint", checkpoint.string()},
                           {"step", process.report.step()},
                           {"warnings", Json::array()}};
        prediction.update(Json::parse(process.report.prediction()));
        for (const Json& line : prediction["warnings"])
          std::cerr << "Warning: " << Printable(line.get<std::string>())
                    << '\n';
        options.json ? PrintJson(prediction) : PrintPrediction(prediction);
        return absl::OkStatus();
      });
}

}  // namespace vla
