vla_program(vlactl
  SOURCES client.cc cluster.cc control.cc export.cc history.cc json.cc local_cluster.cc
          main.cc progress.cc status.cc table.cc
  LINKS vla_base vla_job vla_net CLI11::CLI11)
