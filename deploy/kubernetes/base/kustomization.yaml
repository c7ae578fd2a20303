# Apply ../cuda or ../cpu, which choose the image and the workers' size.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: vlactl
labels:
  - pairs: {app.kubernetes.io/name: vlactl}
    includeTemplates: true
resources:
  - namespace.yaml
  - shared-volume.yaml
  - coordinator.yaml
  - worker.yaml
  - network-policy.yaml
# From `vla-server --make_secrets secrets`. A Secret's name ends in a hash of its
# files, so new ones replace the pods that use them.
secretGenerator:
  - name: coordinator
    files:
      - secrets/certificate.pem
      - secrets/key.pem
      - secrets/admin.token
      - secrets/viewer.token
      - secrets/worker.token
  - name: worker
    files:
      - secrets/worker.token
