// The column `unreported` of the table `steps`. SQLite stores every NaN as
// NULL, and these bits tell which of them a command job left out.
#ifndef VLA_SERVER_STORE_UNREPORTED_H_
#define VLA_SERVER_STORE_UNREPORTED_H_

#include <cstdint>

#include "common/job/command.h"
#include "proto/progress.pb.h"
#include "server/store/sqlite.h"

namespace vla {

inline int64_t UnreportedBits(const v1::Step& step) {
  return (IsReported(step.loss()) ? 0 : 1) |
         (IsReported(step.grad_norm()) ? 0 : 2) |
         (IsReported(step.lr()) ? 0 : 4);
}

// What ReadStepNumbers() needs, from its `first` column on.
inline constexpr char kStepNumberColumns[] =
    "epoch, loss, grad_norm, lr, unreported";

inline void ReadStepNumbers(const Sqlite::Row& row, int first, v1::Step& step) {
  const int64_t bits = row.Integer(first + 4);
  step.set_epoch(row.Real(first));
  step.set_loss((bits & 1) != 0 ? kNotReported : row.Real(first + 1));
  step.set_grad_norm((bits & 2) != 0 ? kNotReported : row.Real(first + 2));
  step.set_lr((bits & 4) != 0 ? kNotReported : row.Real(first + 3));
}

}  // namespace vla

#endif  // VLA_SERVER_STORE_UNREPORTED_H_
