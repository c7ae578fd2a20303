// What the model reads and writes.
#ifndef VLA_WORKER_ROOMS_PROMPT_H_
#define VLA_WORKER_ROOMS_PROMPT_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "worker/rooms/scene.h"

namespace vla::rooms {

// The request, and the scene with its objects as desc, size, pos, rot.
std::string UserText(const Example& example);

// As desc, pos, rot, size.
std::string AnswerText(const Object& object);

// Takes any bytes. An answer is one JSON object, with nothing but white space
// around it, that has a `desc` that is not blank, sizes from 1 mm to
// kMaxMetres, a `pos` within kMaxMetres, and a `rot` of length 0.5 to 2. Other
// keys, `jid` among them, are ignored. The error says what is wrong.
absl::StatusOr<Object> ParseAnswer(std::string_view text);

}  // namespace vla::rooms

#endif  // VLA_WORKER_ROOMS_PROMPT_H_
