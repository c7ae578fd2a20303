// What tests/reference/text.py recorded.
#ifndef VLA_TESTS_TEXT_REFERENCE_H_
#define VLA_TESTS_TEXT_REFERENCE_H_

#include <string>

#include "nlohmann/json.hpp"

namespace vla::test {

using Json = nlohmann::json;

const Json& TextReference();
// The tokenizer.json of one of its "variants".
Json VariantFile(const std::string& name);

}  // namespace vla::test

#endif  // VLA_TESTS_TEXT_REFERENCE_H_
