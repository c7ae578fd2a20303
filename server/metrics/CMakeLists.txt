vla_library(vla_metrics SOURCES metrics.cc rpc_metrics.cc LINKS vla_core prometheus-cpp::core)
