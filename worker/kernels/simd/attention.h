// See Routines.
#ifndef VLA_WORKER_KERNELS_SIMD_ATTENTION_H_
#define VLA_WORKER_KERNELS_SIMD_ATTENTION_H_

#include "worker/kernels/routines.h"

namespace vla::kernels::VLA_ISA {

void Attend(const Attention& attention);
void FindAttentionGradients(const Attention& attention,
                            const AttentionGradients& gradients);

}  // namespace vla::kernels::VLA_ISA

#endif  // VLA_WORKER_KERNELS_SIMD_ATTENTION_H_
