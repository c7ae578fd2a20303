#ifndef VLA_SERVER_CORE_JOB_LEDGER_H_
#define VLA_SERVER_CORE_JOB_LEDGER_H_

#include <string>
#include <string_view>
#include <utility>

#include "server/core/journal.h"

namespace vla {

// One job's record, which the parts of its machine share. Whatever changes
// through it is stored with the next effects.
class JobLedger {
 public:
  // `journal` outlives the ledger.
  JobLedger(v1::JobRecord record, Journal& journal)
      : record_(std::move(record)), journal_(journal) {}

  const v1::JobRecord& record() const { return record_; }
  const v1::JobStatus& status() const { return record_.status(); }
  const v1::Job& job() const { return status().job(); }
  int64_t now_ms() const { return journal_.now_ms; }

  v1::JobRecord& Edit() {
    journal_.changed_jobs.insert(status().id());
    return record_;
  }
  v1::JobStatus& EditStatus() { return *Edit().mutable_status(); }

  void Record(row::Change change) {
    journal_.history.push_back({status().id(), std::move(change)});
  }

  void RecordLog(int64_t time_ms, const v1::RankReport& report) {
    v1::LogLine line;
    line.set_time_ms(time_ms);
    line.set_attempt(report.attempt());
    line.set_rank(report.rank());
    line.set_evaluation(report.evaluation());
    line.set_text(report.log_line());
    Record(std::move(line));
  }

  void Announce(std::string_view kind, std::string_view message) {
    v1::Event event;
    event.set_time_ms(now_ms());
    event.set_attempt(Edit().status().attempt());
    event.set_kind(kind);
    event.set_message(message);
    Record(std::move(event));
  }

  void Blame(const std::string& worker, const std::string& cause) {
    journal_.blames.push_back({status().id(), worker, cause});
  }

  void Reschedule() { journal_.reschedule = true; }

 private:
  v1::JobRecord record_;
  Journal& journal_;
};

}  // namespace vla

#endif  // VLA_SERVER_CORE_JOB_LEDGER_H_
