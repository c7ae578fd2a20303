#include "worker/data/lerobot_tasks.h"

#include <algorithm>
#include <utility>

#include "common/base/text.h"
#include "worker/data/records.h"

namespace vla {
namespace {

// pandas saves the texts as an index, under one name or another.
absl::StatusOr<std::string> TextOf(const Record& entry) {
  if (entry.contains("task") && entry["task"].is_null()) return "";
  if (ValueAt(entry, "task").is_string()) return TextAt(entry, "task");
  if (ValueAt(entry, "__index_level_0__").is_string())
    return TextAt(entry, "__index_level_0__");
  const auto is_text = [](const Record& value) { return value.is_string(); };
  if (std::ranges::count_if(entry, is_text) != 1)
    return BadKey("task", "a text");
  return std::ranges::find_if(entry, is_text)->get<std::string>();
}

class Resolver {
 public:
  Resolver(const TaskTable& table, const LeRobotLayout::Episode& episode,
           const fs::path& file, Findings& findings)
      : table_(table), episode_(episode), file_(file), findings_(findings) {}

  absl::StatusOr<std::string> Resolve(const LeRobotIndex::TaskRun& run) {
    const std::vector<std::string> stated =
        run.text ? std::vector{*run.text} : episode_.tasks;
    const auto& texts = table_.texts();
    if (run.task_index && texts.contains(*run.task_index))
      return Confirm(*run.task_index, stated);
    if (run.text) return *run.text;
    if (stated.empty() && texts.empty()) return "";
    if (stated.empty() && texts.size() == 1 && !run.task_index)
      return texts.begin()->second;
    const std::string facts =
        run.task_index
            ? absl::StrCat(file_.string(), " has task_index ", *run.task_index,
                           ", which ", table_.path().string(), " lacks")
            : file_.string() + " has no task_index";
    if (stated.size() != 1) {
      return absl::DataLossError(absl::StrCat(
          facts, ", and the episode list gives it ",
          Counted(std::ssize(stated), "task"), "; mend one of them"));
    }
    findings_.Warn("task from list", episode_.index,
                   absl::StrCat(facts, "; taking the task of episode ",
                                episode_.index, " from the episode list"));
    return stated[0];
  }

 private:
  // People reword the table and forget the list. But a merge may leave numbers
  // that now stand for other tasks.
  absl::StatusOr<std::string> Confirm(int64_t task_index,
                                      const std::vector<std::string>& stated) {
    const std::string& text = table_.texts().at(task_index);
    if (stated.empty() || std::ranges::count(stated, text) > 0) return text;
    const std::string facts = absl::StrCat(
        file_.string(), " has task_index ", task_index, ", which is ",
        Quoted(text), " in ", table_.path().string(), ", but episode ",
        episode_.index, " is said to be ", Quoted(stated[0]));
    if (std::ranges::all_of(
            stated, [&](const std::string& task) { return table_.Has(task); }))
      return absl::DataLossError(facts + "; mend one of them");
    findings_.Warn("task reworded", episode_.index,
                   facts + "; going by the task_index");
    return text;
  }

  const TaskTable& table_;
  const LeRobotLayout::Episode& episode_;
  const fs::path& file_;
  Findings& findings_;
};

}  // namespace

TaskTable::TaskTable(const LeRobotLayout& layout)
    : path_(layout.root / "meta" / "tasks.jsonl") {
  const fs::path parquet = layout.root / "meta" / "tasks.parquet";
  if (layout.shared_files ? Exists(parquet) || !Exists(path_)
                          : Exists(parquet) && !Exists(path_))
    path_ = parquet;
  if (!Exists(path_)) return;
  int64_t position = 0;
  damage_ = ReadRecords(path_, [&](const Record& entry) -> absl::Status {
    const std::optional<int64_t> index =
        entry.contains("task_index") ? CountAt(entry, "task_index") : position;
    ++position;
    if (!index) return BadKey("task_index", "a whole number, not negative");
    VLA_ASSIGN_OR_RETURN(const std::string text, TextOf(entry));
    known_.insert(text);
    const std::string& first = texts_.emplace(*index, text).first->second;
    if (first == text) return absl::OkStatus();
    return absl::DataLossError(absl::StrCat("task_index ", *index, " is both ",
                                            Quoted(first), " and ",
                                            Quoted(text), "; remove one"));
  });
}

Instructions FindInstructions(const LeRobotLayout& layout,
                              const LeRobotIndex& index, const TaskTable& table,
                              Findings& findings) {
  Instructions instructions;
  for (const absl::Status& error : table.damage())
    instructions.errors.Fail(error);
  TextColumnBuilder builder(CountRows(index.episodes));
  bool any = !table.damage().empty() || !table.texts().empty();
  for (size_t i = 0; i < index.episodes.size(); ++i) {
    const LeRobotIndex::Rows& rows = index.rows[i];
    const LeRobotLayout::Episode& episode = layout.episodes[rows.listed];
    Resolver resolver(table, episode, index.data_files[rows.file].path,
                      findings);
    absl::Status status;
    int64_t row = index.episodes[i].first_row;
    for (const LeRobotIndex::TaskRun& run : rows.tasks) {
      const absl::StatusOr<std::string> text = resolver.Resolve(run);
      any |= !text.ok() || !text->empty();
      status.Update(text.status());
      builder.Set(row, run.length, text.value_or(""));
      row += run.length;
    }
    if (table.damage().empty()) {
      instructions.errors.Fail(
          WithContext(status, absl::StrCat("episode ", episode.index)));
    }
  }
  if (any) instructions.column = std::move(builder).Finish();
  return instructions;
}

}  // namespace vla
