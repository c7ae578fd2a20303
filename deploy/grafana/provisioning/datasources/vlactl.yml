apiVersion: 1
datasources:
  - name: vlactl
    uid: vlactl-prometheus
    type: prometheus
    access: proxy
    url: http://127.0.0.1:9090
