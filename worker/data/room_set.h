#ifndef VLA_WORKER_DATA_ROOM_SET_H_
#define VLA_WORKER_DATA_ROOM_SET_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/base/call_once.h"
#include "worker/data/conversation_set.h"
#include "worker/rooms/collection.h"
#include "worker/rooms/examples.h"
#include "worker/rooms/judge.h"

namespace vla {

// The user's turn, and the true object, if there is one, as the answer.
Conversation ConversationOf(const rooms::Example& example);

// A data set's `rooms`. Each scene that is not for testing is an episode, whose
// index is its place in the collection.
class RoomSet final : public ConversationSet {
 public:
  // Any text model runs on `device`. REQUIRES: the paths are local.
  static absl::StatusOr<std::unique_ptr<RoomSet>> Open(
      const v1::DatasetSettings& settings, at::Device device,
      const std::function<bool(int64_t)>& wanted);

  const std::vector<Episode>& episodes() const override { return episodes_; }
  uint32_t fingerprint() const override { return fingerprint_; }
  absl::StatusOr<Conversation> Read(size_t episode,
                                    Decoder& decoder) const override;
  ExerciseMaker MakerOf(size_t episode, bool for_training) const override;

  // Places in the collection.
  const std::vector<int64_t>& test_rooms() const { return test_rooms_; }
  const std::string& NameOf(int64_t room) const {
    return collection_.rooms[room].name;
  }
  const rooms::Catalogue& catalogue() const { return catalogue_; }
  const std::vector<std::string>& warnings() const { return warnings_; }

  // The split file's example for that seed, or else one that is drawn.
  absl::StatusOr<rooms::Example> FixedExample(
      int64_t room, int64_t seed,
      absl::FunctionRef<bool(const Conversation&)> fits) const;
  // Its text model and embeddings are read at the first call, which supervised
  // training never makes.
  absl::StatusOr<const rooms::Judge*> judge() const;

 private:
  RoomSet(v1::DatasetSettings settings, at::Device device);

  absl::Status ReadRooms();
  rooms::CatalogueOptions CatalogueOptions(bool with_embeddings) const;
  absl::Status MakeJudge() const;
  absl::StatusOr<rooms::Example> Draw(
      int64_t room, uint64_t seed, bool augment,
      absl::FunctionRef<bool(const Conversation&)> fits) const;
  absl::StatusOr<std::vector<Grade>> GradeAll(
      const rooms::Example& example,
      std::span<const std::string> answers) const;

  v1::DatasetSettings settings_;
  at::Device device_;
  rooms::Collection collection_;
  rooms::Catalogue catalogue_;
  std::vector<Episode> episodes_;
  std::vector<int64_t> test_rooms_;
  std::vector<std::string> warnings_;
  uint32_t fingerprint_ = 0;

  mutable absl::once_flag judge_once_;
  mutable absl::Status judge_status_;
  mutable rooms::Catalogue embedded_catalogue_;
  mutable std::unique_ptr<rooms::TextEmbedder> embedder_;
  mutable std::unique_ptr<rooms::Judge> judge_;
};

}  // namespace vla

#endif  // VLA_WORKER_DATA_ROOM_SET_H_
