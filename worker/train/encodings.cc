#include "worker/train/encodings.h"

#include <algorithm>
#include <set>
#include <span>
#include <string>
#include <utility>

#include "worker/train/augmentation.h"
#include "worker/train/kernel_key.h"
#include "worker/train/profiler.h"

namespace vla {
namespace {

std::span<char> MemoryOf(const at::Tensor& contiguous) {
  return {static_cast<char*>(contiguous.data_ptr()), contiguous.nbytes()};
}

ContentKey WithTensor(ContentKey key, const at::Tensor& tensor) {
  key = key.With(c10::toString(tensor.scalar_type()));
  for (const int64_t size : tensor.sizes()) key = key.With(size);
  const at::Tensor values = tensor.cpu().contiguous();
  const std::span<char> bytes = MemoryOf(values);
  return key.With({bytes.data(), bytes.size()});
}

// Collective.
ContentKey KeyOfWeights(const nn::Module& part, const Model& model,
                        const Learner& learner) {
  std::set<const c10::TensorImpl*> tensors;
  for (const nn::Weight& weight : part.Weights())
    tensors.insert(weight.tensor.unsafeGetTensorImpl());
  const TensorSlices slices = learner.State().frozen;
  ContentKey own;
  for (const nn::Weight& weight : model.Weights()) {
    if (tensors.contains(weight.tensor.unsafeGetTensorImpl()))
      own = WithTensor(own.With(weight.name), slices.at(weight.name).values);
  }
  ContentKey all;
  for (const std::string& shard : learner.groups().shards.Gather(own.Hex()))
    all = all.With(shard);
  return all;
}

std::vector<InputEncoder> EncodersToKeep(const Run& run, const Model& model) {
  const v1::CacheSettings& settings = run.job.cache();
  const auto* family = dynamic_cast<const HasEncoders*>(&model);
  const bool wanted = settings.has_encodings() ? settings.encodings()
                                               : run.ranks.device().is_cpu();
  if (!wanted || family == nullptr) return {};
  std::vector<InputEncoder> encoders = family->Encoders();
  std::erase_if(encoders, [&](const InputEncoder& encoder) {
    return (encoder.reads_pictures &&
            Augments(run.job.data().augmentation())) ||
           std::ranges::any_of(encoder.module->Weights(),
                               [](const nn::Weight& weight) {
                                 return weight.tensor.requires_grad();
                               });
  });
  return encoders;
}

}  // namespace

FrozenEncodings::FrozenEncodings(const Run& run, const Model& model,
                                 Learner& learner)
    : run_(run), learner_(learner) {
  const v1::TrainSettings& train = run.job.train();
  std::vector<InputEncoder> encoders = EncodersToKeep(run, model);
  if (encoders.empty()) {
    if (run.job.cache().encodings() && run.ranks.rank() == 0 &&
        run.destination.attempt == 1) {
      run.supervisor.OnWarning(
          "cache.encodings has no effect: the model has no frozen encoder "
          "whose outputs can be kept, or its pictures are augmented");
    }
    return;
  }
  // Sharding decides the type and the layout of the working weights.
  const ContentKey arithmetic =
      KernelKey(run.ranks.device())
          .With(train.precision())
          .With(run.ranks.device().is_cuda() && train.tf32() ? 1 : 0)
          .With(train.sharding() == v1::TrainSettings::NONE ? 0 : 1);
  for (InputEncoder& encoder : encoders) {
    const ContentKey key =
        arithmetic.With(encoder.name)
            .With(encoder.settings)
            .With(KeyOfWeights(*encoder.module, model, learner));
    frozen_.push_back({std::move(encoder), key});
  }
}

FrozenEncodings::Needs FrozenEncodings::AddSlots(
    std::vector<MicroBatch>& micro_batches) const {
  Needs needs;
  for (MicroBatch& micro_batch : micro_batches) {
    for (const auto& [encoder, key] : frozen_) {
      for (const auto& [input, output] : encoder.add_slots(micro_batch.batch)) {
        Needed& needed = needs[WithTensor(key, input)];
        needed.encoder = &encoder;
        needed.input = input;
        needed.outputs.push_back(output);
      }
    }
  }
  return needs;
}

absl::Status FrozenEncodings::ComputeMisses(const Needs& needs) {
  for (const Frozen& frozen : frozen_) {
    const InputEncoder& encoder = frozen.encoder;
    const auto is_missing = [&](const Needs::value_type& need) {
      return need.second.encoder == &encoder && !need.second.found;
    };
    int64_t misses = std::ranges::count_if(needs, is_missing);
    // Ranks that share the weights must gather them together.
    if (const Collective& shards = learner_.groups().shards; shards.size() > 1)
      misses = shards.Sum(misses);
    if (misses == 0) continue;
    VLA_RETURN_IF_ERROR(learner_.Infer(*encoder.module, [&] {
      for (const Needs::value_type& need : needs) {
        if (!is_missing(need)) continue;
        // A copy, since kernels also choose their code by alignment.
        const at::Tensor output = encoder.encode(need.second.input.to(
            at::device(run_.ranks.device()), /*non_blocking=*/false,
            /*copy=*/true, at::MemoryFormat::Contiguous));
        const at::Tensor& place = need.second.outputs[0];
        TORCH_CHECK(output.sizes() == place.sizes(), encoder.name);
        const std::span<char> bytes = MemoryOf(place.copy_(output));
        if (run_.cache)
          run_.cache->Put(need.first, {bytes.data(), bytes.size()});
      }
      return absl::OkStatus();
    }));
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> FrozenEncodings::AddTo(
    std::vector<MicroBatch>& micro_batches) {
  if (frozen_.empty()) return false;
  const TraceLabel label("encodings");
  Needs needs = AddSlots(micro_batches);
  for (auto& [key, needed] : needs) {
    needed.found =
        run_.cache && run_.cache->Get(ContentCache::Kind::kEncoding, key,
                                      MemoryOf(needed.outputs[0]));
  }
  VLA_RETURN_IF_ERROR(ComputeMisses(needs));
  for (const auto& [key, needed] : needs) {
    for (const at::Tensor& output : std::span(needed.outputs).subspan(1))
      output.copy_(needed.outputs[0]);
  }
  if (run_.ranks.device().is_cuda()) {
    for (MicroBatch& micro_batch : micro_batches) {
      for (auto& [name, tensor] : micro_batch.batch)
        tensor = tensor.pin_memory();
    }
  }
  return true;
}

}  // namespace vla
