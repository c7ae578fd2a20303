#ifndef VLA_SERVER_SLURM_POOL_KEEPER_H_
#define VLA_SERVER_SLURM_POOL_KEEPER_H_

#include <atomic>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <thread>

#include "absl/synchronization/notification.h"
#include "common/job/janitor.h"
#include "common/net/home.h"
#include "server/rpc/driver.h"
#include "server/rpc/tokens.h"
#include "server/slurm/planner.h"
#include "server/slurm/slurm_client.h"

namespace vla {

// The pool as the core sees it.
NodePool MakeNodePool(const v1::SlurmPool& pool);

// Carries out the planner's decisions, on a thread of its own, so that a slow
// Slurm holds up nothing else.
//
// Each allocation has a name of its own, which begins like all of this state
// folder's. Its worker's token has the same name, and is revoked once Slurm no
// longer lists it. So Slurm's queue is the record, and whenever a coordinator
// is killed, the next one finds what it had asked for.
class PoolKeeper {
 public:
  // How nodes reach the coordinator. Empty if it is not shared.
  struct Door {
    std::string server;
    std::string certificate;
  };

  // Null without a `pool`. With one, REQUIRES that the core has MakeNodePool()
  // of it. `driver` and `tokens` outlive the keeper.
  static absl::StatusOr<std::unique_ptr<PoolKeeper>> Start(
      const Home& home, const std::optional<v1::SlurmPool>& pool, Door door,
      Driver& driver, Tokens& tokens);
  PoolKeeper(Home home, v1::SlurmState state, Door door, Driver& driver,
             Tokens& tokens);
  // Leaves the allocations as they are.
  ~PoolKeeper();

  // Begins to give all allocations back, each once its jobs have saved.
  void Close() { closing_ = true; }
  // That is done, or Slurm could not be reached in time.
  bool closed() const { return closed_; }

 private:
  void Run();
  void Turn();
  bool HasNothing(const PoolNeed& need) const;
  void List();
  absl::Status Ask();
  void GiveBack(const std::string& id);
  void RevokeToken(const std::string& name);
  std::string Explain(const AllocationPlanner::Plan::Failure& failure) const;
  std::string CurrentError() const;
  // Tells the core and slurm.json what has changed.
  void Publish();

  const Home home_;
  const v1::SlurmPool pool_;
  const Door door_;
  const std::string prefix_;
  Driver& driver_;
  Tokens& tokens_;
  absl::Notification stop_;
  std::atomic<bool> closing_ = false;
  std::atomic<bool> closed_ = false;

  // The thread's own.
  v1::SlurmState state_;
  SlurmClient slurm_{stop_};
  AllocationPlanner planner_{pool_};
  // For the folders of workers that have gone.
  Janitor janitor_;
  // By id.
  std::map<std::string, std::string> names_;
  // Slurm may have allocations that the planner lacks.
  bool unsure_ = true;
  absl::Time list_at_ = absl::InfinitePast();
  std::optional<absl::Time> give_up_at_;
  // Of squeue or scancel, until the next listing.
  std::string queue_error_;
  std::string sbatch_error_;
  std::string worker_error_;
  std::string published_;

  std::thread thread_;
};

}  // namespace vla

#endif  // VLA_SERVER_SLURM_POOL_KEEPER_H_
