#include "worker/command/trainer_output.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <iostream>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "common/base/text.h"

namespace vla {

TrainerOutput::TrainerOutput(const v1::Job& job, const CommandFacts& facts,
                             Descriptor log, Descriptor reports,
                             TrainerHistory::Sink sink)
    : listens_(facts.rank == 0),
      log_{std::move(log)},
      reports_{std::move(reports)},
      patterns_(job.command(), PlaceholdersOf(job, facts),
                facts.checkpoint_step),
      history_(job.command(), facts.checkpoint_step, std::move(sink)),
      last_statement_(absl::Now()) {
  for (const int fd : Descriptors()) fcntl(fd, F_SETFL, O_NONBLOCK);
}

std::vector<int> TrainerOutput::Descriptors() const {
  std::vector<int> descriptors;
  for (const Source* source : {&log_, &reports_}) {
    if (source->pipe.valid()) descriptors.push_back(source->pipe.get());
  }
  return descriptors;
}

bool TrainerOutput::Source::Read(std::vector<LineCutter::Line>& lines) {
  lines.clear();
  if (!pipe.valid()) return false;
  std::array<char, 64 << 10> block;
  const ssize_t size = read(pipe.get(), block.data(), block.size());
  if (size < 0) return false;
  if (size == 0) pipe.Reset();
  lines = cutter.Add(size == 0 ? "\n" : std::string_view(block.data(), size));
  return true;
}

bool TrainerOutput::ReadSome() {
  std::vector<LineCutter::Line> lines;
  const bool logged = log_.Read(lines);
  for (const LineCutter::Line& line : lines) OnLogLine(line);
  std::cout.flush();
  const bool reported = reports_.Read(lines);
  for (const LineCutter::Line& line : lines) OnReportLine(line.text);
  return logged || reported;
}

void TrainerOutput::Pump() {
  ReadSome();
  history_.Flush(absl::Now());
}

void TrainerOutput::Interrupt() {
  ReadSome();
  history_.Interrupt();
}

void TrainerOutput::Close(bool ended_well) {
  while (ReadSome()) {
  }
  history_.Close(ended_well);
}

void TrainerOutput::OnLogLine(const LineCutter::Line& line) {
  if (const absl::Time now = absl::Now();
      !line.passing || now - last_passing_line_ >= kPassingLineInterval) {
    if (line.passing) last_passing_line_ = now;
    std::cout << line.text << '\n';
    last_line_ = line.text;
  }
  if (!listens_) return;
  const auto statement = patterns_.Read(line.text);
  if (!statement.ok()) {
    history_.Warn("log line",
                  absl::StrCat("ignored the line ", Quoted(line.text), ": ",
                               statement.status().message()));
  } else if (*statement) {
    Hear(**statement);
  }
}

void TrainerOutput::OnReportLine(const std::string& line) {
  if (!listens_) return;
  if (const absl::StatusOr<Statement> statement = ReadReportLine(line);
      statement.ok()) {
    Hear(*statement);
  } else {
    history_.Warn("report", absl::StrCat("ignored the report ", Quoted(line),
                                         ": ", statement.status().message()));
  }
}

void TrainerOutput::Hear(const Statement& statement) {
  const absl::Time now = absl::Now();
  const absl::Duration silence = now - std::exchange(last_statement_, now);
  // The start is slow, and counts only until there is a second statement.
  pace_ = std::max(silence, ++statements_ > 2 ? 0.9 * pace_ : absl::Duration());
  history_.Add(statement, now);
}

}  // namespace vla
