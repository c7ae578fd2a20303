// What --csv prints: RFC 4180, with a header. Numbers are the shortest that
// read back as the same double. One that is missing or not finite is empty.
#ifndef VLA_CLI_CSV_H_
#define VLA_CLI_CSV_H_

#include <cstdint>
#include <deque>
#include <map>
#include <ostream>
#include <string>

#include "proto/coordinator.pb.h"

namespace vla {

// The header names every value of any step, so it keeps the steps until
// Print(), in 8 bytes a cell.
class StepsCsv {
 public:
  void Add(const v1::Step& step);
  void Print(std::ostream& out) const;

 private:
  struct Row {
    int64_t step;
    double epoch;
    double loss;
    double grad_norm;
    double lr;
  };

  std::deque<Row> rows_;
  // Each ends with the last row that has the value.
  std::map<std::string, std::deque<double>> values_;
};

void PrintEpochsCsv(const std::deque<v1::Epoch>& epochs, std::ostream& out);

}  // namespace vla

#endif  // VLA_CLI_CSV_H_
