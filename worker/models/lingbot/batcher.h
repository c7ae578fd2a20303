// Samples as the input of LingBot-VLA.
#ifndef VLA_WORKER_MODELS_LINGBOT_BATCHER_H_
#define VLA_WORKER_MODELS_LINGBOT_BATCHER_H_

#include <cstdint>
#include <span>

#include "worker/models/lingbot/config.h"
#include "worker/models/qwen/chat.h"

namespace vla::lingbot {

// Starts every instruction. For Qwen's tokenizer it is ordinary text.
inline constexpr char kOpening[] = "<bos>";

// A batch's keys, for n samples and c cameras. A slot is an index into n * c.
// [n, c], bool: the cameras that a sample has.
inline constexpr char kSeen[] = "seen";
// Their pictures, [pictures, side, side, 3], and [pictures], the slots.
inline constexpr char kPictures[] = "pictures";
inline constexpr char kPictureSlots[] = "picture_slots";
// [n, length], padded on the right: the ids, and which are no padding.
inline constexpr char kIds[] = "ids";
inline constexpr char kWords[] = "words";
// [n], long: 1 if the instruction was cut.
inline constexpr char kTruncated[] = "truncated";
// As in FlowDraws. A prediction has one draw. Here and under kState and kAction
// the vectors are padded to the model's widths.
inline constexpr char kNoise[] = "noise";
inline constexpr char kTimes[] = "times";
// For the losses, like kAction: the entries that are neither padded nor absent.
inline constexpr char kKnown[] = "known";
// For the depth loss: [taught, tokens, width], and [taught], the slots.
inline constexpr char kTeacher[] = "teacher";
inline constexpr char kTeacherSlots[] = "teacher_slots";

// As Model::Arrange(). REQUIRES: complete settings.
Batch MakeBatch(const Settings& settings, const qwen::Chat& chat,
                const Samples& samples, std::span<const uint64_t> seeds);

}  // namespace vla::lingbot

#endif  // VLA_WORKER_MODELS_LINGBOT_BATCHER_H_
