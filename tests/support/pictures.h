// Encoding pictures that show a stamp.
#ifndef VLA_TESTS_SUPPORT_PICTURES_H_
#define VLA_TESTS_SUPPORT_PICTURES_H_

#include <string>
#include <vector>

#include "common/base/files.h"

namespace vla::test {

// With rare key frames, and frames out of order where the encoder can. An
// edit list hides the first `cut` frames, as after trimming without encoding.
// `times` are those of the frames, in periods, if they are uneven.
void WriteVideo(const fs::path& path, const std::string& encoder,
                const std::vector<int>& stamps, int cut = 0,
                const std::vector<int64_t>& times = {});
// `encoder` is "png" or "mjpeg".
std::string EncodePicture(const std::string& encoder, int stamp);

}  // namespace vla::test

#endif  // VLA_TESTS_SUPPORT_PICTURES_H_
