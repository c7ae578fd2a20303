#include "cli/schema/reference_page.h"

#include <algorithm>
#include <map>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "cli/schema/key_docs.h"
#include "common/base/text.h"
#include "proto/job.pb.h"

namespace vla {
namespace {

constexpr std::string_view kPageHead = R"(# Job reference

Every key of a [job file](job-file.md), by section. `N` is a position in a list, from 0. A *name* has only letters, digits,
`-` and `_`, and at most $NAME_BYTES of them. `hf://` stands for a [path on the Hub](pretrained.md#the-hub).

`vlactl schema --markdown` writes this page from the comments in [`proto/`](../proto/job.proto), so change those.
)";

// "docs/gpu.md." becomes a link, and a full stop.
std::string LinkIfPage(std::string_view word) {
  constexpr std::string_view kFolder = "docs/";
  constexpr std::string_view kEnding = ".md";
  const size_t end = word.find(kEnding);
  if (!word.starts_with(kFolder) || end == std::string_view::npos)
    return std::string(word);
  const std::string_view page =
      word.substr(kFolder.size(), end + kEnding.size() - kFolder.size());
  return absl::StrCat("[", page, "](", page, ")",
                      word.substr(end + kEnding.size()));
}

// Markdown that shows a comment as it stands.
std::string AsMarkdown(std::string_view comment) {
  std::vector<std::string> parts = absl::StrSplit(comment, '`');
  // The odd parts are code.
  for (size_t i = 0; i < parts.size(); i += 2) {
    std::vector<std::string> words = absl::StrSplit(
        absl::StrReplaceAll(parts[i],
                            {{"\\", "\\\\"}, {"*", "\\*"}, {"<", "\\<"}}),
        ' ');
    std::ranges::transform(words, words.begin(), LinkIfPage);
    parts[i] = absl::StrJoin(words, " ");
  }
  return absl::StrReplaceAll(absl::StrJoin(parts, "`"), {{"|", "\\|"}});
}

std::string AsCell(std::string text) {
  if (!text.empty()) text[0] = absl::ascii_toupper(text[0]);
  return text.empty() ? " |" : absl::StrCat(" ", AsMarkdown(text), " |");
}

class PageWriter {
 public:
  std::string Write() && {
    const Section& job = *v1::Job::descriptor();
    FindPlaces(job, "");
    page_ = absl::StrReplaceAll(
        kPageHead, {{"$NAME_BYTES", absl::StrCat(kMaxIdentifierBytes)}});
    WriteSection(job, Place());
    return std::move(page_);
  }

 private:
  // The dotted key of a section, or of a list of them.
  struct Place {
    std::string key;
    bool list = false;

    std::string Prefix() const { return list ? JoinKey(key, "N") : key; }
  };

  void FindPlaces(const Section& section, const std::string& prefix) {
    for (const Field* field : FieldsOf(section)) {
      if (field->message_type() == nullptr) continue;
      const Place place = {JoinKey(prefix, field->name()),
                           field->is_repeated()};
      std::vector<Place>& places = places_[field->message_type()];
      places.push_back(place);
      if (places.size() == 1)
        FindPlaces(*field->message_type(), place.Prefix());
    }
  }

  // A section that has several places stands under the shallowest.
  const Place& HomeOf(const Section& section) const {
    return *std::ranges::min_element(
        places_.at(&section), {},
        [](const Place& place) { return std::ranges::count(place.key, '.'); });
  }

  std::string Introduction(const Section& section, const Place& home) const {
    std::vector<std::string> sentences = {DescribeSection(section)};
    if (home.list)
      sentences.push_back("The keys go under `" + home.Prefix() + "`.");
    for (const Oneof* choice : OneofsOf(section))
      sentences.push_back(DescribeChoice(*choice));
    if (const auto found = places_.find(&section); found != places_.end()) {
      for (const Place& place : found->second) {
        if (place.key != home.key)
          sentences.push_back("`" + place.key + "` has the same keys.");
      }
    }
    std::erase(sentences, "");
    return AsMarkdown(absl::StrJoin(sentences, " "));
  }

  void WriteRow(const Field& field) {
    const KeyDoc doc = DescribeKey(field);
    std::string key = absl::StrCat("`", field.name(), "`");
    if (const Section* section = field.message_type()) {
      // As GitHub names a heading's anchor.
      const std::string anchor = absl::AsciiStrToLower(
          absl::StrReplaceAll(HomeOf(*section).key, {{".", ""}}));
      key = absl::StrCat("[", key, "](#", anchor, ")");
    }
    absl::StrAppend(
        &page_, "| ", key, " |", AsCell(doc.takes),
        AsCell(RuleOf(field).required() ? "required" : doc.default_text), " ",
        AsMarkdown(doc.meaning), doc.details.empty() ? "" : " ",
        AsMarkdown(doc.details), " |\n");
  }

  void WriteSection(const Section& section, const Place& place) {
    absl::StrAppend(&page_, "\n## ",
                    place.key.empty() ? "Top level" : place.key, "\n\n");
    if (const std::string text = Introduction(section, place); !text.empty())
      absl::StrAppend(&page_, text, "\n\n");
    page_ += "| Key | Takes | Default | Meaning |\n|---|---|---|---|\n";
    for (const Field* field : FieldsOf(section)) WriteRow(*field);
    for (const Field* field : FieldsOf(section)) {
      if (field->message_type() == nullptr) continue;
      const Place& home = HomeOf(*field->message_type());
      if (home.key == JoinKey(place.Prefix(), field->name()))
        WriteSection(*field->message_type(), home);
    }
  }

  std::map<const Section*, std::vector<Place>> places_;
  std::string page_;
};

}  // namespace

std::string JobReferencePage() { return PageWriter().Write(); }

}  // namespace vla
