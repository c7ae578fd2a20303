#ifndef VLA_WORKER_MODELS_FOREACT_AUTOENCODER_H_
#define VLA_WORKER_MODELS_FOREACT_AUTOENCODER_H_

#include <cstdint>
#include <vector>

#include "proto/models/foreact.pb.h"
#include "worker/nn/block.h"
#include "worker/nn/layers.h"

namespace vla::foreact {

// The two halves of DC-AE, under diffusers' tensor names. Pictures are
// [n, height, width, 3], from -1 to 1, and latents [n, rows, columns,
// channels], already scaled. Each half takes all views at once, as nn::Block
// asks. REQUIRES: complete sizes.
using AutoencoderSizes = v1::ForeActSettings::Autoencoder;

// Pixels along the side of one latent.
int64_t CompressionOf(const AutoencoderSizes& sizes);

class PixelBlock;

class Encoder : public nn::Module {
 public:
  explicit Encoder(const AutoencoderSizes& sizes);

  nn::Tensors Forward(nn::Tensors pictures) const;

 private:
  double scale_;
  nn::Conv2d* input_;
  std::vector<PixelBlock*> blocks_;
  nn::Conv2d* output_;
};

class Decoder : public nn::Module {
 public:
  explicit Decoder(const AutoencoderSizes& sizes);

  nn::Tensors Forward(nn::Tensors latents) const;

 private:
  double scale_;
  nn::Conv2d* input_;
  std::vector<PixelBlock*> blocks_;
  nn::RmsNorm* norm_;
  nn::Conv2d* output_;
};

}  // namespace vla::foreact

#endif  // VLA_WORKER_MODELS_FOREACT_AUTOENCODER_H_
