#ifndef VLA_WORKER_COMMAND_TRAINER_OUTPUT_H_
#define VLA_WORKER_COMMAND_TRAINER_OUTPUT_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "common/base/descriptor.h"
#include "worker/command/line_cutter.h"
#include "worker/command/trainer_history.h"

namespace vla {

// Reads what one trainer writes. Its log goes on to our standard output, and
// what it says of its progress into a history. No read blocks.
class TrainerOutput {
 public:
  // Of the lines that a progress bar draws over one another.
  static constexpr absl::Duration kPassingLineInterval = absl::Seconds(10);

  // Only rank 0 is listened to.
  TrainerOutput(const v1::Job& job, const CommandFacts& facts, Descriptor log,
                Descriptor reports, TrainerHistory::Sink sink);

  // Those to poll(2) for input.
  std::vector<int> Descriptors() const;
  void Pump();
  // As in TrainerHistory.
  void Interrupt();
  // Reads the rest. REQUIRES: no writer is left.
  void Close(bool ended_well);

  const std::string& last_line() const { return last_line_; }
  // How often the trainer has told of its progress, and how long the last of
  // its silences was.
  int64_t statements() const { return statements_; }
  absl::Duration pace() const { return pace_; }

 private:
  struct Source {
    // False if there is nothing for now.
    bool Read(std::vector<LineCutter::Line>& lines);

    Descriptor pipe;
    LineCutter cutter = {};
  };

  bool ReadSome();
  void OnLogLine(const LineCutter::Line& line);
  void OnReportLine(const std::string& line);
  void Hear(const Statement& statement);

  const bool listens_;
  Source log_;
  Source reports_;
  LogPatterns patterns_;
  TrainerHistory history_;

  std::string last_line_;
  absl::Time last_passing_line_ = absl::InfinitePast();
  int64_t statements_ = 0;
  absl::Time last_statement_;
  absl::Duration pace_;
};

}  // namespace vla

#endif  // VLA_WORKER_COMMAND_TRAINER_OUTPUT_H_
