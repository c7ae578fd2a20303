#include "cli/csv.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <format>
#include <iterator>
#include <limits>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "common/base/text.h"

namespace vla {
namespace {

constexpr auto kStepColumns = std::to_array<std::string_view>(
    {"step", "epoch", "loss", "grad_norm", "lr"});
constexpr double kNoValue = std::numeric_limits<double>::quiet_NaN();

void AppendNumberCell(double number, std::string& line) {
  line += ',';
  if (std::isfinite(number))
    std::format_to(std::back_inserter(line), "{}", number);
}

std::string HeaderCell(std::string_view name) {
  std::string text = Printable(name);
  // No two columns may have one name.
  if (std::ranges::count(kStepColumns, name) > 0 || name.starts_with("values."))
    text = "values." + text;
  // Spreadsheets take much else for a formula, a number or a date.
  if (!absl::ascii_isalpha(text[0]) && text[0] != '_') text = "'" + text;
  // Some split at semicolons or spaces too.
  const bool plain = std::ranges::all_of(text, [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("_-./", c);
  });
  if (plain) return text;
  return absl::StrCat("\"", absl::StrReplaceAll(text, {{"\"", "\"\""}}), "\"");
}

}  // namespace

void StepsCsv::Add(const v1::Step& step) {
  for (const auto& [name, value] : step.values()) {
    std::deque<double>& column = values_[name];
    column.resize(rows_.size(), kNoValue);
    column.push_back(value);
  }
  rows_.push_back(
      {step.step(), step.epoch(), step.loss(), step.grad_norm(), step.lr()});
}

void StepsCsv::Print(std::ostream& out) const {
  out << absl::StrJoin(kStepColumns, ",");
  for (const auto& [name, column] : values_) out << ',' << HeaderCell(name);
  out << "\r\n";
  for (size_t i = 0; i < rows_.size(); ++i) {
    const Row& row = rows_[i];
    std::string line = absl::StrCat(row.step);
    for (const double number : {row.epoch, row.loss, row.grad_norm, row.lr})
      AppendNumberCell(number, line);
    for (const auto& [name, column] : values_)
      AppendNumberCell(i < column.size() ? column[i] : kNoValue, line);
    out << line << "\r\n";
  }
}

void PrintEpochsCsv(const std::deque<v1::Epoch>& epochs, std::ostream& out) {
  out << "epoch,last_step,mean_loss\r\n";
  for (const v1::Epoch& epoch : epochs) {
    std::string line = absl::StrCat(epoch.number(), ",", epoch.last_step());
    AppendNumberCell(epoch.mean_loss(), line);
    out << line << "\r\n";
  }
}

}  // namespace vla
