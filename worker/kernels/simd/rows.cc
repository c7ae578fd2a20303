#include "worker/kernels/simd/rows.h"

#include <cmath>

#include "worker/kernels/simd/vector.h"

namespace vla::kernels::VLA_ISA {
namespace {

// Calls `use` with each row's number, and the offset of its first element.
template <typename Use>
void ForRows(Rows rows, Use use) {
  ForShares(rows.count, rows.width, [&](Range own) {
    for (int64_t i = own.begin; i < own.end; ++i) use(i, i * rows.width);
  });
}

Floats Sigmoid(Floats x) { return 1 / (1 + Exp(-x)); }

}  // namespace

void UndoEpilogue(Rows rows, const Epilogue& epilogue, const float* output,
                  const float* gradient, float* of_sums, float* of_residual) {
  ForRows(rows, [&](int64_t, int64_t row) {
    Sweep(rows.width, [&](Lanes at) {
      Floats x = at.Read(gradient + row);
      if (epilogue.relu) x = at.Read(output + row) <= 0 ? Floats{} : x;
      if (of_residual) at.Write(of_residual + row, x);
      at.Write(of_sums + row, epilogue.scale ? x * at.Read(epilogue.scale) : x);
    });
  });
}

void Drop(Rows rows, const DropoutDraw& draw, const float* input,
          float* output) {
  ForRows(rows, [&](int64_t i, int64_t row) {
    const RowDropout dropout(draw, i);
    Sweep(rows.width, [&](Lanes at) {
      at.Write(output + row, at.Read(input + row) * dropout.From(at.first));
    });
  });
}

void RmsNorm(Rows rows, const float* input, const float* weight, float epsilon,
             float* output, float* factors) {
  ForRows(rows, [&](int64_t i, int64_t row) {
    Floats squares = {};
    Sweep(rows.width, [&](Lanes at) {
      const Floats x = at.Read(input + row);
      squares += x * x;
    });
    const float factor =
        1 / std::sqrt(Sum(squares) / static_cast<float>(rows.width) + epsilon);
    factors[i] = factor;
    Sweep(rows.width, [&](Lanes at) {
      at.Write(output + row, at.Read(input + row) * factor * at.Read(weight));
    });
  });
}

void RmsNormGradients(Rows rows, const float* input, const float* weight,
                      const float* factors, const float* gradient,
                      float* of_input, float* of_weight) {
  const auto add_row = [&](int64_t i, float* sum) {
    const float* const x = input + i * rows.width;
    const float* const given = gradient + i * rows.width;
    const float factor = factors[i];
    Floats along = {};
    Sweep(rows.width, [&](Lanes at) {
      const Floats share = at.Read(given) * at.Read(x) * factor;
      at.Write(sum, at.Read(sum) + share);
      along += share * at.Read(weight);
    });
    const float mean = Sum(along) * factor / static_cast<float>(rows.width);
    Sweep(rows.width, [&](Lanes at) {
      at.Write(of_input + i * rows.width,
               (at.Read(given) * at.Read(weight) - at.Read(x) * mean) * factor);
    });
  };
  const int64_t parts = ThreadsFor(rows.count * rows.width);
  SumOfParts(parts, rows.width, of_weight, [&](float* const* sums) {
    RunTasks(parts, [&](int64_t part) {
      std::fill_n(sums[part], rows.width, 0);
      const Range own = Share(rows.count, parts, part);
      for (int64_t i = own.begin; i < own.end; ++i) add_row(i, sums[part]);
    });
  });
}

void Gate(Rows rows, const float* gate, const float* input, float* output) {
  ForRows(rows, [&](int64_t, int64_t row) {
    Sweep(rows.width, [&](Lanes at) {
      const Floats x = at.Read(gate + row);
      at.Write(output + row, x * Sigmoid(x) * at.Read(input + row));
    });
  });
}

void GateGradients(Rows rows, const float* gate, const float* input,
                   const float* gradient, float* of_gate, float* of_input) {
  ForRows(rows, [&](int64_t, int64_t row) {
    Sweep(rows.width, [&](Lanes at) {
      const Floats x = at.Read(gate + row);
      const Floats open = Sigmoid(x);
      const Floats passed = at.Read(gradient + row) * open;
      at.Write(of_gate + row,
               passed * at.Read(input + row) * (1 + x * (1 - open)));
      at.Write(of_input + row, passed * x);
    });
  });
}

void LogSumExp(Rows rows, const float* input, float* output) {
  ForRows(rows, [&](int64_t i, int64_t row) {
    const float largest = Largest(input + row, rows.width);
    Floats sums = {};
    Sweep(rows.width, [&](Lanes at) {
      sums += Exp(at.Read(input + row, -__builtin_inff()) - largest);
    });
    output[i] = largest + std::log(Sum(sums));
  });
}

void LogSumExpGradient(Rows rows, const float* input, const float* output,
                       const float* factors, float* of_input) {
  ForRows(rows, [&](int64_t i, int64_t row) {
    const float log_sum = output[i];
    const float factor = factors[i];
    Sweep(rows.width, [&](Lanes at) {
      at.Write(of_input + row, Exp(at.Read(input + row) - log_sum) * factor);
    });
  });
}

}  // namespace vla::kernels::VLA_ISA
