#ifndef VLA_TESTS_SUPPORT_LM_H_
#define VLA_TESTS_SUPPORT_LM_H_

#include <cstdlib>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "tests/support/engine.h"
#include "worker/models/lm/language_model.h"
#include "worker/train/pretrained.h"

namespace vla::test {

// What tests/reference/lm.py recorded.
inline fs::path LmReference(const std::string& name) {
  const char* folder = std::getenv("VLA_TEST_REFERENCES");
  return (folder ? folder : SourcePath("tests/reference")) / "lm" / name;
}

inline Conversation Exchange(const std::string& question,
                             const std::string& answer) {
  return {{Turn::Role::kUser, {question}}, {Turn::Role::kAssistant, {answer}}};
}

// One data set. With a `grader`, each sample is an exercise that has it.
class Chats final : public SampleSource {
 public:
  explicit Chats(std::vector<Conversation> conversations,
                 Grader grader = nullptr)
      : conversations_(std::move(conversations)),
        grader_(std::move(grader)),
        profile_(OneRobot(std::ssize(conversations_))) {
    profile_.mutable_datasets(0)->set_conversations(true);
  }

  const v1::DataProfile& profile() const override { return profile_; }
  std::unique_ptr<SampleReader> NewReader() const override {
    return std::make_unique<Reader>(*this);
  }

 private:
  class Reader final : public SampleReader {
   public:
    explicit Reader(const Chats& chats) : chats_(chats) {}

    absl::StatusOr<Samples> Read(std::span<const int64_t> numbers) override {
      Samples samples = {{}, std::vector<int64_t>(numbers.size())};
      for (const int64_t number : numbers) {
        Exercise exercise = {chats_.conversations_[number], chats_.grader_};
        samples.conversations.push_back(exercise.conversation);
        if (exercise.grader)
          samples.makers.emplace_back([=](auto, auto) { return exercise; });
      }
      return samples;
    }

   private:
    const Chats& chats_;
  };

  std::vector<Conversation> conversations_;
  Grader grader_;
  v1::DataProfile profile_;
};

// TinyJob(), for a language model that starts from those references.
inline v1::Job LmJob(const std::vector<std::string>& sources,
                     const std::string& changes = "") {
  v1::Job job = TinyJob();
  job.mutable_model()->mutable_lm();
  for (const std::string& name : sources)
    job.add_pretrained()->set_path(LmReference(name));
  return Parse(changes, job);
}

// With the job's first weights, on the device under test.
inline absl::StatusOr<std::unique_ptr<lm::LanguageModel>> StartLm(
    const v1::Job& job) {
  VLA_ASSIGN_OR_RETURN(std::unique_ptr<Model> model,
                       NewModel(job, Chats({Exchange("Hi", R"({"pos": 1})")})));
  VLA_ASSIGN_OR_RETURN(const PretrainedWeights found,
                       FindPretrained(job, job, *model));
  model->Allocate(TestDevice());
  VLA_RETURN_IF_ERROR(found.filling.Apply(*model, 0, [] {}));
  return std::unique_ptr<lm::LanguageModel>(
      static_cast<lm::LanguageModel*>(model.release()));
}

inline Batch BatchOf(const Model& model,
                     const std::vector<Conversation>& conversations) {
  return model.Prepare(
      {{}, std::vector<int64_t>(conversations.size()), {}, conversations},
      std::vector<uint64_t>(conversations.size()));
}

// [tokens, vocabulary].
inline at::Tensor LogitsOf(const Model& model, const lm::Ids& ids) {
  const at::Tensor own = at::tensor(ids).to(TestDevice());
  return dynamic_cast<const lm::LanguageModel&>(model).network().PackedLogits(
      own, {std::ssize(ids)}, at::arange(std::ssize(ids), own.options()));
}

}  // namespace vla::test

#endif  // VLA_TESTS_SUPPORT_LM_H_
