# Only for the StatefulSet. Ranks reach one another at their pods' addresses.
apiVersion: v1
kind: Service
metadata:
  name: worker
spec:
  clusterIP: None
  selector: {app.kubernetes.io/component: worker}
---
# A StatefulSet, so that a worker keeps its name, and with it a drain or a quarantine.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: worker
spec:
  serviceName: worker
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/component: worker}
    spec:
      # More than --grace.
      terminationGracePeriodSeconds: 135
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        # Or each start would visit every file of every data set.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: vlactl
          # Not `command`, which would replace the image's init.
          args:
            - vla-worker
            - --server=$(VLA_SERVER)
            - --name=$(POD_NAME)
            - --grace=120
            - --http_listen=0.0.0.0
            - --http_port=7453
          env:
            - {name: VLA_SERVER, value: "coordinator:7452"}
            - {name: VLA_TOKEN_FILE, value: /run/secrets/vlactl/worker.token}
            # Less than the volume `cache`.
            - {name: VLA_CACHE_GB, value: "20"}
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          ports:
            - {name: http, containerPort: 7453}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          # It holds while the coordinator is away, since training goes on.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: cache, mountPath: /var/lib/vlactl}
            - {name: shared, mountPath: /srv/vlactl}
            - {name: secrets, mountPath: /run/secrets/vlactl, readOnly: true}
            - {name: shm, mountPath: /dev/shm}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: cache
          emptyDir: {sizeLimit: 30Gi}
        - name: shared
          persistentVolumeClaim: {claimName: shared}
        - name: secrets
          secret: {secretName: worker, defaultMode: 0440}
        # The usual 64 MB are too few for NCCL. What is used counts as the pod's memory.
        - name: shm
          emptyDir: {medium: Memory, sizeLimit: 8Gi}
        - name: tmp
          emptyDir: {}
