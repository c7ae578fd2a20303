#include "tests/text/reference.h"

#include "tests/support/testing.h"

namespace vla::test {

const Json& TextReference() {
  static const Json* const reference =
      new Json(Json::parse(Contents(SourcePath("tests/reference/text.json"))));
  return *reference;
}

Json VariantFile(const std::string& name) {
  Json file = TextReference().at("base");
  file.merge_patch(TextReference().at("variants").at(name).at("patch"));
  return file;
}

}  // namespace vla::test
