apiVersion: 1
datasources:
  - name: vlactl
    uid: vlactl-prometheus
    type: prometheus
    access: proxy
    url: http://prometheus:9090
