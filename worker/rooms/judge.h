// Scoring a model's answers.
#ifndef VLA_WORKER_ROOMS_JUDGE_H_
#define VLA_WORKER_ROOMS_JUDGE_H_

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "worker/rooms/catalogue.h"
#include "worker/rooms/geometry.h"
#include "worker/rooms/retrieval.h"

namespace vla::rooms {

struct JudgeSettings {
  // An answer earns 1 if it meets all four, strictly.
  double max_delta_pbl = 1e-5;
  double min_pms = 0.85;
  double max_size_distance = 0.2;
  double min_dss = 0.9;
  // Any other that parses earns this, and the rest 0.
  double neutral_reward = 0.2;

  // A scene is valid up to this PBL.
  double max_valid_pbl = 0.1;
  // The cubic metres charged to an answer that does not parse, and the most
  // charged to one that does: about twice a double bed's box.
  double unparsed_penalty = 10;
  // A box with less than this share of the true one's volume is measured scaled
  // up to that share, so that shrinking furniture hides no violation.
  double min_volume_share = 0.5;
};

// Every number in it is finite.
struct Verdict {
  bool parsed() const { return object.has_value(); }
  // The asset's if one was retrieved, or else the generated text's.
  double best_pms() const { return asset_pms.value_or(pms); }

  // As answered, with the jid of any retrieved asset.
  std::optional<Object> object = {};
  // Why there is none.
  std::string error = {};
  bool geometry_is_boxes = true;

  double reward = 0;
  // It parsed, and missed the full reward.
  bool neutral = false;
  // For DPO the higher wins: minus delta PBL, or the lowest float there is.
  double preference = std::numeric_limits<float>::lowest();
  // What it adds to scene_delta_pbl_loss: delta PBL, or the penalty.
  double charge = 0;

  // The rest only if it parsed. `total` is of the scene with the object.
  Violation total = {};
  Violation delta = {};
  bool valid = false;
  double pms = 0;
  // With retrieval.
  std::optional<double> asset_pms = {};
  // With a true object; `dss` needs an embedder too.
  std::optional<double> size_distance = {};
  std::optional<double> dss = {};
};

// Thread-safe. The reward drops each condition that it cannot measure. Without
// retrieval it takes the generated text's PMS, which also passes if it is
// positive and as high as the true description's.
class Judge {
 public:
  // `catalogue` and `embedder` must outlive it. With a null `embedder` there is
  // no DSS and no retrieval, hence no mesh for an answer: it measures boxes.
  static absl::StatusOr<std::unique_ptr<Judge>> Create(
      const Catalogue& catalogue, const TextEmbedder* embedder,
      const JudgeSettings& settings = {});

  bool uses_boxes() const { return geometry_.uses_boxes(); }
  bool retrieves() const { return retriever_ && retriever_->has_assets(); }
  // A sentence for the user about each thing that it has to do without.
  std::vector<std::string> Caveats() const;

  // A bad answer is a verdict. Only a mesh or the embedder can fail.
  absl::StatusOr<Verdict> Score(const Example& example,
                                std::string_view answer) const;
  // The same for each, measuring the scene once.
  absl::StatusOr<std::vector<Verdict>> ScoreAll(
      const Example& example, std::span<const std::string> answers) const;

 private:
  Judge(const Catalogue& catalogue, std::unique_ptr<Retriever> retriever,
        const JudgeSettings& settings);

  absl::Status ScoreText(const Example& example, Verdict& verdict) const;
  bool EarnsFullReward(const Example& example, const Verdict& verdict) const;

  JudgeSettings settings_;
  bool has_mesh_folder_;
  std::unique_ptr<Retriever> retriever_;
  Geometry geometry_;
};

// Best of N: of those that parse, the highest best_pms(), then the lowest delta
// PBL, then the first. REQUIRES: there is a verdict.
int64_t BestOf(std::span<const Verdict> verdicts);

}  // namespace vla::rooms

#endif  // VLA_WORKER_ROOMS_JUDGE_H_
