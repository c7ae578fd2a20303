apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: vlactl
resources:
  - ../base
images:
  # Set newName to where you pushed it.
  - {name: vlactl, newName: vlactl, newTag: cuda}
replicas:
  - {name: worker, count: 2}
patches:
  - path: worker.yaml
