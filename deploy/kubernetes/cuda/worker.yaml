# A slot for each GPU. Ask for all of a node's: NCCL links GPUs directly only within a pod.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: worker
spec:
  template:
    spec:
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: worker
          resources:
            limits: {nvidia.com/gpu: 1, cpu: 8, memory: 64Gi}
