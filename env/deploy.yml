# What checks the files of deploy/, in `./dev test --full`.
dependencies:
  - bubblewrap=0.11
  - docker-compose=5
  - etcd=3.4
  - kubernetes-client=1.34
  - kubernetes-server=1.34
  - tini=0.19
