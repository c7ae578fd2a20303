#ifndef VLA_WORKER_TRAIN_RANK_GROUPS_H_
#define VLA_WORKER_TRAIN_RANK_GROUPS_H_

#include <numeric>
#include <string>
#include <vector>

#include "proto/job.pb.h"
#include "worker/collective/collective.h"

namespace vla {

struct RankGroups {
  // Collective. Ranks of one host give the same `host`.
  static RankGroups Form(const v1::TrainSettings& settings,
                         const Collective& all, const std::string& host) {
    int count = settings.sharding() == v1::TrainSettings::NONE ? 1 : all.size();
    if (settings.shard_within_host()) {
      // Every group needs the same size, though hosts may differ.
      const std::vector<std::string> hosts = all.Gather(host);
      for (int i = 1; i < all.size(); ++i) {
        if (hosts[i] != hosts[i - 1]) count = std::gcd(count, i);
      }
    }
    const int place = all.rank() % count;
    return {all, all.Split(all.rank() - place, 1, count),
            all.Split(place, count, all.size() / count)};
  }

  Collective all;
  // These hold one copy of the state between them.
  Collective shards;
  // These hold the same part of it.
  Collective replicas;
};

}  // namespace vla

#endif  // VLA_WORKER_TRAIN_RANK_GROUPS_H_
