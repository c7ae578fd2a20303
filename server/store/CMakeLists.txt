vla_library(vla_store
  SOURCES history.cc schema.cc series.cc sqlite.cc store.cc summaries.cc
  LINKS vla_core vla_step_summary PkgConfig::sqlite)
