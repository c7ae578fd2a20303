vla_library(vla_rpc
  SOURCES access.cc certificate.cc client_service.cc driver.cc passes.cc rpc_server.cc
          secrets.cc status_board.cc tokens.cc upkeep_calls.cc worker_service.cc
  LINKS vla_core vla_database vla_metrics vla_net vla_store gRPC::grpc++_reflection OpenSSL::Crypto)
