#include "tests/text/reference.h"

#include "tests/support/testing.h"

namespace vla::test {

const Json& TextReference() {
  static const Json* const reference =
      new Json(Json::parse(Contents(SourcePath("tests/reference/text.json"))));
  return *reference;
}

Json VariantFile(const std::string& name) {
  const Json& variant = TextReference().at("variants").at(name);
  Json file = variant.at("like").is_null() ? TextReference().at("base")
                                           : VariantFile(variant["like"]);
  file.merge_patch(variant.at("patch"));
  return file;
}

}  // namespace vla::test
