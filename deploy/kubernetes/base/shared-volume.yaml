# Data sets, pretrained weights and jobs' outputs, which every pod sees at /srv/vlactl.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: shared
spec:
  # Name a class that has this mode, such as NFS or CephFS, if the default one lacks it.
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 500Gi}
