#include "worker/weights/matching.h"

#include <algorithm>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "common/base/text.h"
#include "worker/weights/weights_names.h"

namespace vla {
namespace {

// torch.compile, FSDP and recomputation wrap any module, and DDP the whole.
std::string Unwrapped(const std::string& name) {
  const std::string plain =
      absl::StrReplaceAll(name, {{"_orig_mod.", ""},
                                 {"_fsdp_wrapped_module.", ""},
                                 {"_checkpoint_wrapped_module.", ""}});
  std::string_view rest = plain;
  while (absl::ConsumePrefix(&rest, "module.")) continue;
  return std::string(rest);
}

absl::StatusOr<StoredTensors> Renamed(
    StoredTensors tensors,
    absl::FunctionRef<std::string(const std::string&)> rename) {
  StoredTensors renamed;
  while (!tensors.empty()) {
    auto node = tensors.extract(tensors.begin());
    const std::string before = node.key();
    const std::string after = node.key() = rename(before);
    if (!renamed.insert(std::move(node)).inserted) {
      return absl::InvalidArgumentError(
          absl::StrCat(Quoted(before), " and another tensor both become ",
                       Quoted(after), "; tell them apart with `rename`"));
    }
  }
  return renamed;
}

// Notes in `used` which of them applied.
std::string ApplyAll(const std::vector<Rename>& renames, std::string name,
                     std::vector<bool>& used) {
  // Renames that each lengthen a name must not do so without end.
  for (size_t i = 0; i < renames.size() && name.size() <= kMaxTensorNameBytes;
       ++i) {
    if (auto next = renames[i].Apply(name)) {
      name = *std::move(next);
      used[i] = true;
    }
  }
  return name;
}

void ApplyJoin(const LoadRules::Join& join, StoredTensors& file) {
  StoredTensors joined;
  std::vector<std::string> used;
  for (const auto& [name, first] : file) {
    const auto target = Rename{join.from[0], join.to}.Apply(name);
    if (!target || file.contains(*target) || first.shape().empty()) continue;
    std::vector<std::string> names;
    std::vector<StoredTensor> parts;
    for (const std::string& from : join.from) {
      const auto part = file.find(*Rename{join.from[0], from}.Apply(name));
      if (part == file.end() || part->second.shape() != first.shape() ||
          part->second.type() != first.type())
        break;
      names.push_back(part->first);
      parts.push_back(part->second);
    }
    if (parts.size() < join.from.size()) continue;
    joined.emplace(*target, StoredTensor::Joining(std::move(parts)));
    used.insert(used.end(), names.begin(), names.end());
  }
  for (const std::string& name : used) file.erase(name);
  file.merge(joined);
}

std::string Prefix(const v1::Pretrained& entry) {
  const std::string& into = entry.into();
  return into.empty() || into.ends_with('.') ? into : into + ".";
}

// One of an entry's lists of patterns.
class Allowance {
 public:
  Allowance(std::string key,
            const google::protobuf::RepeatedPtrField<std::string>& patterns)
      : key_(std::move(key)),
        patterns_(patterns.begin(), patterns.end()),
        used_(patterns.size()) {}

  bool Covers(const std::string& name) {
    bool covered = false;
    for (size_t i = 0; i < patterns_.size(); ++i) {
      if (MatchesAny({patterns_[i]}, name)) used_[i] = covered = true;
    }
    return covered;
  }

  void AddIdle(std::vector<std::string>& idle) const {
    for (size_t i = 0; i < patterns_.size(); ++i) {
      if (!used_[i]) idle.push_back(absl::StrCat(key_, ".", i));
    }
  }

 private:
  std::string key_;
  Patterns patterns_;
  std::vector<bool> used_;
};

// Whether `holds` for every run of rows, which it gets as a start and a length.
absl::StatusOr<bool> ForAllRows(
    const StoredTensor& tensor,
    absl::FunctionRef<absl::StatusOr<bool>(int64_t, int64_t)> holds) {
  constexpr int64_t kPieceElements = 1 << 20;
  if (tensor.numel() == 0) return true;
  const int64_t rows = tensor.shape()[0];
  const int64_t step =
      std::max<int64_t>(kPieceElements / (tensor.numel() / rows), 1);
  for (int64_t row = 0; row < rows; row += step) {
    absl::StatusOr<bool> held = holds(row, std::min(step, rows - row));
    if (!held.value_or(false)) return held;
  }
  return true;
}

absl::StatusOr<bool> SameValues(const StoredTensor& a, const StoredTensor& b) {
  if (a.shape() != b.shape() || a.type() != b.type()) return false;
  const auto equal = [](const StoredTensor& x,
                        const StoredTensor& y) -> absl::StatusOr<bool> {
    VLA_ASSIGN_OR_RETURN(const at::Tensor first, x.Read());
    VLA_ASSIGN_OR_RETURN(const at::Tensor second, y.Read());
    return first.equal(second);
  };
  if (a.shape().empty()) return equal(a, b);
  return ForAllRows(a, [&](int64_t start, int64_t length) {
    return equal(a.Narrow(0, start, length), b.Narrow(0, start, length));
  });
}

// Whether `tensor` is one of that shape, with zeros added.
absl::StatusOr<bool> IsPadded(const StoredTensor& tensor,
                              at::IntArrayRef shape) {
  for (int64_t dim = 0; dim < std::ssize(shape); ++dim) {
    const int64_t extra = tensor.shape()[dim] - shape[dim];
    if (extra < 0) return false;
    const StoredTensor outside = tensor.Narrow(dim, shape[dim], extra);
    absl::StatusOr<bool> zero = ForAllRows(
        outside, [&](int64_t start, int64_t length) -> absl::StatusOr<bool> {
          VLA_ASSIGN_OR_RETURN(const at::Tensor values,
                               outside.Narrow(0, start, length).Read());
          return !values.to(at::kDouble).any().item<bool>();
        });
    if (!zero.value_or(false)) return zero;
  }
  return true;
}

StoredTensor Corner(StoredTensor tensor, at::IntArrayRef shape) {
  for (int64_t dim = 0; dim < std::ssize(shape); ++dim)
    tensor = tensor.Narrow(dim, 0, std::min(tensor.shape()[dim], shape[dim]));
  return tensor;
}

class Matcher {
 public:
  Matcher(StoredTensors file, const v1::Pretrained& entry,
          const LoadRules& rules, const TensorMap& model)
      : file_(std::move(file)),
        rules_(rules),
        missing_("allow_missing", entry.allow_missing()),
        unexpected_("allow_unexpected", entry.allow_unexpected()),
        fresh_("fresh_if_resized", entry.fresh_if_resized()),
        overlap_("overlap_if_resized", entry.overlap_if_resized()) {
    for (const auto& [name, tensor] : model) {
      if (name.starts_with(Prefix(entry))) model_[name] = tensor;
    }
  }

  absl::StatusOr<Matching> Run() && {
    for (const auto& [first, second] : rules_.tied) {
      VLA_RETURN_IF_ERROR(Tie(first, second));
      VLA_RETURN_IF_ERROR(Tie(second, first));
    }
    for (const Rename& copy : rules_.copies) Copy(copy);
    for (const auto& [name, tensor] : file_) {
      if (model_.contains(name)) {
        VLA_RETURN_IF_ERROR(Pair(name, tensor));
      } else if (unexpected_.Covers(name) || MatchesAny(rules_.ignored, name)) {
        ++result_.passed_over;
      } else if (!served_.contains(name)) {
        result_.unexpected.push_back(name);
      }
    }
    for (const auto& [name, tensor] : model_) {
      if (file_.contains(name)) continue;
      if (missing_.Covers(name) || MatchesAny(rules_.may_be_missing, name)) {
        result_.excused.insert(name);
      } else {
        result_.missing.push_back(name);
      }
    }
    for (const Allowance* list : {&missing_, &unexpected_, &fresh_, &overlap_})
      list->AddIdle(result_.idle);
    return std::move(result_);
  }

 private:
  // Lets the file's `other` stand for the model's `own`.
  absl::Status Tie(const std::string& own, const std::string& other) {
    if (!model_.contains(own) || !file_.contains(other))
      return absl::OkStatus();
    const auto [kept, added] = file_.emplace(own, file_.at(other));
    if (model_.contains(other)) return absl::OkStatus();
    if (!added && !MatchesAny(rules_.ignored, other) &&
        !unexpected_.Covers(other)) {
      VLA_ASSIGN_OR_RETURN(const bool same,
                           SameValues(kept->second, file_.at(other)));
      if (!same) {
        return absl::FailedPreconditionError(absl::StrCat(
            "the model has one tensor for ", own, " and ", other,
            ", but the file's two differ. To drop the second, list it in "
            "allow_unexpected."));
      }
    }
    served_.insert(other);
    return absl::OkStatus();
  }

  void Copy(const Rename& copy) {
    StoredTensors copies;
    for (const auto& [name, tensor] : file_) {
      const auto target = copy.Apply(name);
      if (!target || !model_.contains(*target) || file_.contains(*target))
        continue;
      copies.emplace(*target, tensor);
      served_.insert(name);
    }
    file_.merge(copies);
  }

  absl::Status Pair(const std::string& name, const StoredTensor& stored) {
    const at::Tensor& target = model_.at(name);
    const at::IntArrayRef shape = target.sizes();
    if (c10::isFloatingType(stored.type()) != target.is_floating_point()) {
      return absl::FailedPreconditionError(absl::StrCat(
          name, " has the type ", c10::toString(stored.type()),
          ", and the model's is ", c10::toString(target.scalar_type()),
          ". Use weights that are not quantised."));
    }
    const bool alike = stored.shape().size() == shape.size();
    bool fill = shape == stored.shape();
    if (!fill) {
      const bool overlap = alike && overlap_.Covers(name);
      const bool fresh = !overlap && fresh_.Covers(name);
      if (fresh || (!overlap && MatchesAny(rules_.fresh_if_resized, name))) {
        result_.excused.insert(name);
        ++result_.passed_over;
        return absl::OkStatus();
      }
      fill = overlap || (alike && MatchesAny(rules_.overlap_if_resized, name));
    }
    if (!fill && alike && MatchesAny(rules_.zero_padded, name)) {
      VLA_ASSIGN_OR_RETURN(fill, IsPadded(stored, shape));
    }
    if (fill) {
      result_.fills.emplace(name, Corner(stored, shape));
    } else {
      result_.resized[name] = stored.shape();
    }
    return absl::OkStatus();
  }

  StoredTensors file_;
  // The part under `into`.
  TensorMap model_;
  const LoadRules& rules_;
  Allowance missing_;
  Allowance unexpected_;
  Allowance fresh_;
  Allowance overlap_;
  // The file's that went to a tensor of another name.
  std::set<std::string> served_;
  Matching result_;
};

}  // namespace

absl::StatusOr<StoredTensors> RenameForEntry(StoredTensors tensors,
                                             const v1::Pretrained& entry,
                                             std::vector<std::string>& idle) {
  std::vector<Rename> renames;
  for (const v1::Pretrained::Rename& rename : entry.rename())
    renames.push_back({rename.from(), rename.to()});
  std::vector<bool> used(renames.size());
  auto renamed = Renamed(std::move(tensors), [&](const std::string& name) {
    return Prefix(entry) + ApplyAll(renames, Unwrapped(name), used);
  });
  for (size_t i = 0; i < used.size(); ++i) {
    if (!used[i]) idle.push_back(absl::StrCat("rename.", i));
  }
  return renamed;
}

absl::StatusOr<Matching> Match(StoredTensors file, const v1::Pretrained& entry,
                               const LoadRules& rules, const TensorMap& model) {
  const auto first = model.lower_bound(Prefix(entry));
  if (first == model.end() || !first->first.starts_with(Prefix(entry))) {
    return absl::InvalidArgumentError("the model has no tensor under " +
                                      Quoted(entry.into()));
  }
  std::vector<bool> used(rules.renames.size());
  VLA_ASSIGN_OR_RETURN(file,
                       Renamed(std::move(file), [&](const std::string& name) {
                         return ApplyAll(rules.renames, name, used);
                       }));
  for (const LoadRules::Join& join : rules.joins) ApplyJoin(join, file);
  for (auto& [name, tensor] : file) {
    if (MatchesAny(rules.transposed, name)) tensor = tensor.Transposed();
  }
  return Matcher(std::move(file), entry, rules, model).Run();
}

}  // namespace vla
