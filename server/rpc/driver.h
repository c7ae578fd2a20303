#ifndef VLA_SERVER_RPC_DRIVER_H_
#define VLA_SERVER_RPC_DRIVER_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/functional/function_ref.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "server/core/coordinator.h"
#include "server/rpc/status_board.h"
#include "server/store/store.h"

namespace vla {

// The way back to one worker process. No call blocks.
class WorkerConnection {
 public:
  virtual ~WorkerConnection() = default;
  // Replaces orders that have not gone out yet.
  virtual void Send(v1::WorkerOrders orders) = 0;
  // Its oldest message that was not yet stored now is.
  virtual void OnStored() = 0;
  virtual void Close(const absl::Status& reason) = 0;
  // The name of the token that opened it.
  virtual const std::string& token() const = 0;
};

// Runs the core on one thread: gives it the time and the inputs that have
// queued up, stores the effects in one transaction, and only then lets anyone
// see them. If the database keeps failing, the process ends: the core would be
// ahead of its record, and nothing that was acknowledged is lost. Thread-safe.
class Driver {
 public:
  Driver(Store store, Snapshot snapshot);
  // Finishes the inputs that are queued.
  ~Driver();

  // Returns once the effects of `input` are stored.
  void Update(absl::FunctionRef<void(Coordinator&)> input);

  // Calls `reader` with the core as it was last stored.
  template <typename Reader>
  auto Read(Reader reader) const {
    const absl::ReaderMutexLock lock(core_mutex_);
    return reader(core_);
  }

  const StatusBoard& board() const { return board_; }

  // Rises whenever a job changes.
  int64_t version() const;
  void WaitForChange(int64_t seen_version, absl::Duration timeout) const;

  // These return at once.
  void OnWorkerMessage(const std::shared_ptr<WorkerConnection>& connection,
                       v1::WorkerMessage message);
  void OnWorkerClosed(std::shared_ptr<WorkerConnection> connection);
  void OnTokenRevoked(std::string token);

 private:
  struct Input {
    absl::AnyInvocable<void()> apply;
    absl::AnyInvocable<void()> on_stored = [] {};
    // A client is waiting for it.
    bool urgent = false;
  };
  struct Attached {
    std::shared_ptr<WorkerConnection> connection;
    // Without their acknowledgement.
    std::string last_orders = {};
    absl::Time last_sent = absl::InfinitePast();
  };

  void Post(Input input);
  void Run();
  void RunBatch(std::vector<Input>& inputs);
  void Receive(const std::shared_ptr<WorkerConnection>& connection,
               const v1::WorkerMessage& message);
  void Commit(const Effects& effects);
  void SendOrders(const std::string& worker, absl::Time now);

  absl::Mutex queue_mutex_;
  std::vector<Input> queue_ ABSL_GUARDED_BY(queue_mutex_);
  bool urgent_ ABSL_GUARDED_BY(queue_mutex_) = false;
  bool stopping_ ABSL_GUARDED_BY(queue_mutex_) = false;

  // The thread changes these two under the mutex, and reads them without.
  mutable absl::Mutex core_mutex_;
  Coordinator core_;
  int64_t version_ = 0;

  StatusBoard board_;

  // The thread's own.
  Store store_;
  std::map<std::string, Attached> attached_;
  std::map<const WorkerConnection*, std::string> names_;
  // Workers that are owed an acknowledgement, and when.
  std::set<std::pair<absl::Time, std::string>> owed_;

  std::thread thread_;
};

}  // namespace vla

#endif  // VLA_SERVER_RPC_DRIVER_H_
