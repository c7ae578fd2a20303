#include "worker/data/jpeg_decoder.h"

#include <turbojpeg.h>

#include "absl/strings/str_cat.h"

namespace vla {

JpegDecoder::JpegDecoder() : handle_(tj3Init(TJINIT_DECOMPRESS), tj3Destroy) {
  tj3Set(handle_.get(), TJPARAM_STOPONWARNING, 1);
}

absl::StatusOr<ImageView> JpegDecoder::Decode(std::string_view file) {
  const auto damaged = [&] {
    return absl::DataLossError(absl::StrCat("it is not a whole JPEG file: ",
                                            tj3GetErrorStr(handle_.get())));
  };
  const auto* bytes = reinterpret_cast<const uint8_t*>(file.data());
  if (tj3DecompressHeader(handle_.get(), bytes, file.size()) != 0)
    return damaged();
  const int height = tj3Get(handle_.get(), TJPARAM_JPEGHEIGHT);
  const int width = tj3Get(handle_.get(), TJPARAM_JPEGWIDTH);
  const int64_t count = int64_t{height} * width;
  if (count <= 0 || count > kMaxPixels) {
    return absl::DataLossError(absl::StrCat("it is ", width, "x", height,
                                            ", and the limit is ", kMaxPixels,
                                            " pixels"));
  }
  pixels_.resize(3 * count);
  if (tj3Decompress8(handle_.get(), bytes, file.size(), pixels_.data(),
                     /*pitch=*/0, TJPF_RGB) != 0)
    return damaged();
  return ImageView{pixels_.data(), height, width, 3 * width};
}

}  // namespace vla
