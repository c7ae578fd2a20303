// Samples as the input of LingBot-VLA.
#ifndef VLA_WORKER_MODELS_LINGBOT_BATCHER_H_
#define VLA_WORKER_MODELS_LINGBOT_BATCHER_H_

#include <cstdint>
#include <span>

#include "worker/models/lingbot/config.h"
#include "worker/models/qwen/chat.h"
#include "worker/models/two_towers/batch.h"

namespace vla::lingbot {

// Starts every instruction. For Qwen's tokenizer it is ordinary text.
inline constexpr char kOpening[] = "<bos>";

// Beside the keys of two_towers. Its pictures are [pictures, side, side, 3].
// For the depth loss: [taught, tokens, width], and [taught], the slots.
inline constexpr char kTeacher[] = "teacher";
inline constexpr char kTeacherSlots[] = "teacher_slots";

// As Model::Arrange(). REQUIRES: complete settings.
Batch MakeBatch(const Settings& settings, const qwen::Chat& chat,
                const Samples& samples, std::span<const uint64_t> seeds);

}  // namespace vla::lingbot

#endif  // VLA_WORKER_MODELS_LINGBOT_BATCHER_H_
