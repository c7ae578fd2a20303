vla_library(vla_store
  SOURCES history.cc schema.cc sqlite.cc store.cc
  LINKS vla_core PkgConfig::sqlite)
