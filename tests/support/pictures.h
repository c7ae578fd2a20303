// Private to this folder: encoding the pictures of a Recording.
#ifndef VLA_TESTS_SUPPORT_PICTURES_H_
#define VLA_TESTS_SUPPORT_PICTURES_H_

#include <string>
#include <vector>

#include "common/base/files.h"

namespace vla::test {

// With rare key frames, and frames out of order where the encoder can.
void WriteVideo(const fs::path& path, const std::string& encoder,
                const std::vector<int>& stamps);
std::string EncodePng(int stamp);

}  // namespace vla::test

#endif  // VLA_TESTS_SUPPORT_PICTURES_H_
