// The tokens of Wall-X, and the fixed words of its prompt.
#ifndef VLA_WORKER_MODELS_WALL_X_VOCABULARY_H_
#define VLA_WORKER_MODELS_WALL_X_VOCABULARY_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "worker/models/model.h"
#include "worker/models/qwen/chat.h"
#include "worker/models/wall_x/config.h"
#include "worker/text/fast_tokenizer.h"

namespace vla::wall_x {

// Among a model's assets in FAST mode, beside kTokenizerFile.
inline constexpr char kFastTokenizerFile[] = "action_tokenizer.json";
inline constexpr char kFastConfigFile[] = "action_tokenizer_config.json";

inline constexpr char kObservationWords[] = "user\nObservation:";
inline constexpr char kInstructionWords[] = "\nInstruction:";
inline constexpr char kRequestWords[] =
    "\nPredict the next action in robot action.\nProprioception: ";
std::string CameraWords(const Camera& camera);

std::string FastTokenName(int64_t number);
// Those that Wall-X appends to Qwen's, in their order.
std::vector<std::string> AddedTokens(int64_t fast_tokens);

struct Vocabulary {
  static absl::StatusOr<Vocabulary> FromAssets(const Assets& assets,
                                               const Config& config);

  qwen::Chat chat;
  int64_t state_id = 0;
  // In FAST mode. Its token i has the id first_fast_id + i.
  std::optional<FastTokenizer> fast = {};
  int64_t first_fast_id = 0;
};

// The configuration that a model's assets and its job give.
absl::StatusOr<Config> ConfigFromAssets(const v1::Job& job,
                                        const v1::DataProfile& data,
                                        const Assets& assets);

}  // namespace vla::wall_x

#endif  // VLA_WORKER_MODELS_WALL_X_VOCABULARY_H_
