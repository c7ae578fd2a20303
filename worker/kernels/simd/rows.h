// The routines that pass over their operands a row at a time. See Routines.
#ifndef VLA_WORKER_KERNELS_SIMD_ROWS_H_
#define VLA_WORKER_KERNELS_SIMD_ROWS_H_

#include "worker/kernels/routines.h"

namespace vla::kernels::VLA_ISA {

void UndoEpilogue(Rows rows, const Epilogue& epilogue, const float* output,
                  const float* gradient, float* of_sums, float* of_residual);

void Drop(Rows rows, const DropoutDraw& draw, const float* input,
          float* output);

void RmsNorm(Rows rows, const float* input, const float* weight, float epsilon,
             float* output, float* factors);
void RmsNormGradients(Rows rows, const float* input, const float* weight,
                      const float* factors, const float* gradient,
                      float* of_input, float* of_weight);

void Gate(Rows rows, const float* gate, const float* input, float* output);
void GateGradients(Rows rows, const float* gate, const float* input,
                   const float* gradient, float* of_gate, float* of_input);

void LogSumExp(Rows rows, const float* input, float* output);
void LogSumExpGradient(Rows rows, const float* input, const float* output,
                       const float* factors, float* of_input);

}  // namespace vla::kernels::VLA_ISA

#endif  // VLA_WORKER_KERNELS_SIMD_ROWS_H_
