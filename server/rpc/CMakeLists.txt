vla_library(vla_rpc
  SOURCES client_service.cc driver.cc rpc_server.cc worker_service.cc
  LINKS vla_core vla_net vla_store gRPC::grpc++_reflection)
