#ifndef VLA_WORKER_TRAIN_SUPERVISOR_H_
#define VLA_WORKER_TRAIN_SUPERVISOR_H_

#include <cstdint>
#include <string>

#include "proto/progress.pb.h"

namespace vla {

// The engine's only link to whoever runs it. Only rank 0 reports; every rank
// logs, and may be asked to stop. Thread-safe.
class Supervisor {
 public:
  virtual ~Supervisor() = default;

  virtual void OnStart(const v1::TrainingStart& start) = 0;
  virtual void OnStep(const v1::Step& step) = 0;
  // Before the folder appears, so that it can be removed if the save is cut
  // off.
  virtual void OnWriting(const std::string& folder) = 0;
  // The checkpoint is whole and on disk. Follows the OnStep() of its step.
  virtual void OnCheckpoint(const v1::Checkpoint& checkpoint) = 0;
  virtual void OnWarning(const std::string& text) = 0;

  virtual void OnStraggler(const v1::Straggler& straggler) = 0;

  enum class Activity : uint8_t { kStarting, kReading, kComputing, kSaving };
  // From every rank, as it turns to that. Each step begins with reading. A
  // start that is slow says kStarting again whenever it gets on.
  virtual void OnActivity(Activity activity) = 0;
  virtual void Log(const std::string& line) = 0;
  virtual bool StopRequested() = 0;
  // Somebody waits for a checkpoint of this step or a later one; 0 if nobody.
  virtual int64_t SaveWanted() = 0;

  // The newest order for a trace, of whichever rank. Its id is 0 if none waits.
  virtual v1::ProfileOrder ProfileWanted() = 0;
  // From the rank that recorded it.
  virtual void OnProfile(const v1::Profile& profile) = 0;
};

}  // namespace vla

#endif  // VLA_WORKER_TRAIN_SUPERVISOR_H_
