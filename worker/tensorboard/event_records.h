// The bytes of TensorBoard's event files.
#ifndef VLA_WORKER_TENSORBOARD_EVENT_RECORDS_H_
#define VLA_WORKER_TENSORBOARD_EVENT_RECORDS_H_

#include <cstdint>
#include <string>

#include "absl/time/time.h"
#include "proto/tensorboard.pb.h"

namespace vla::tensorboard {

// What a file begins with. It makes TensorBoard's Python loader forget what
// the run's earlier files have from `first_step` on. The Rust loader ignores
// that, but forgets a tag's values from each step on that the tag gets anew.
std::string OpeningRecords(int64_t first_step, absl::Time time);

std::string SummaryRecord(Summary summary, int64_t step, absl::Time time);

// TensorBoard keeps 32 bits of it.
void AddScalar(std::string tag, double value, Summary& summary);

// `file` is the content of a PNG, JPEG or GIF file.
void AddPicture(std::string tag, std::string file, Summary& summary);

}  // namespace vla::tensorboard

#endif  // VLA_WORKER_TENSORBOARD_EVENT_RECORDS_H_
