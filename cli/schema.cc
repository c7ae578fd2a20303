#include <iostream>

#include "cli/commands.h"
#include "cli/schema/json_schema.h"
#include "cli/schema/reference_page.h"

namespace vla {

absl::Status SchemaCommand(Client& /*client*/, const Options& options) {
  std::cout << (options.markdown ? JobReferencePage()
                                 : JobJsonSchema().dump(2) + "\n");
  return absl::OkStatus();
}

}  // namespace vla
