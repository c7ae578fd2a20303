vla_library(vla_database SOURCES copy.cc LINKS vla_base PkgConfig::sqlite)
