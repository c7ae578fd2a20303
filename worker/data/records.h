// The files of a meta/ folder, as JSON objects.
#ifndef VLA_WORKER_DATA_RECORDS_H_
#define VLA_WORKER_DATA_RECORDS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "common/base/files.h"
#include "nlohmann/json.hpp"

namespace vla {

using Record = nlohmann::ordered_json;

// A JSON file. Errors name it.
absl::StatusOr<Record> ReadRecord(const fs::path& path);

// Gives `take` each line of a JSON Lines file, or each row of a Parquet file
// with those of its columns that are `wanted`. Goes on past what is damaged or
// refused, and returns those errors, which name the file and the place.
std::vector<absl::Status> ReadRecords(
    const fs::path& path, absl::FunctionRef<absl::Status(const Record&)> take,
    absl::FunctionRef<bool(const std::string& column)> wanted =
        [](const std::string&) { return true; });

// Null, empty or NaN where there is nothing of that type. A number may be
// written as text.
const Record& ValueAt(const Record& record, std::string_view key);
std::string TextAt(const Record& record, std::string_view key);
double NumberAt(const Record& record, std::string_view key);
// A whole number that is not negative.
std::optional<int64_t> CountAt(const Record& record, std::string_view key);

absl::Status BadKey(std::string_view key, std::string_view expected);

}  // namespace vla

#endif  // VLA_WORKER_DATA_RECORDS_H_
