// What --json prints. Scripts rely on these keys: add to them, but change none.
// A number that is not finite, and a value that there is not yet, is null.
#ifndef VLA_CLI_JSON_H_
#define VLA_CLI_JSON_H_

#include <string>

#include "nlohmann/json.hpp"
#include "proto/coordinator.pb.h"

namespace vla {

using Json = nlohmann::ordered_json;

Json AsJson(const v1::JobStatus& job);
Json AsJson(const v1::Step& step);
Json AsJson(const v1::Epoch& epoch);
Json AsJson(const v1::Checkpoint& checkpoint);
Json AsJson(const v1::Evaluation& evaluation);
Json AsJson(const v1::Profile& profile);
Json AsJson(const v1::Event& event);
Json AsJson(const v1::LogLine& line);
Json AsJson(const v1::WorkerStatus& worker);
Json AsJson(const v1::Allocation& allocation);
Json AsJson(const v1::Token& token);

// On one line of standard output.
void PrintJson(const Json& value);

// Prints a list an item at a time, so that its length costs no memory.
class JsonList {
 public:
  void Add(const Json& item);
  void Close() const;

 private:
  bool empty_ = true;
};

}  // namespace vla

#endif  // VLA_CLI_JSON_H_
