# Two slots, which share the cores of the limit.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: worker
spec:
  template:
    spec:
      containers:
        - name: worker
          resources:
            limits: {cpu: 8, memory: 16Gi}
