apiVersion: 1
providers:
  - name: vlactl
    type: file
    options:
      path: $GF_PATHS_PROVISIONING/../dashboards
