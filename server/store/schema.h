#ifndef VLA_SERVER_STORE_SCHEMA_H_
#define VLA_SERVER_STORE_SCHEMA_H_

#include "server/store/sqlite.h"

namespace vla {

// Brings a new or older database to this release's tables, in one transaction.
// Refuses, and leaves untouched, one of a later release or another program.
absl::Status MigrateSchema(Sqlite& database);

}  // namespace vla

#endif  // VLA_SERVER_STORE_SCHEMA_H_
