# Collectives neither authenticate nor encrypt, and use any free port. So only
# workers may reach workers. A node's probes pass any policy.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: worker
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/component: worker}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/component: worker}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: coordinator
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/component: coordinator}
  policyTypes: [Ingress]
  ingress:
    # It has TLS and tokens.
    - ports: [{port: grpc}]
    # It has tokens and no TLS.
    - ports: [{port: http}]
      from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
