apiVersion: v1
kind: Service
metadata:
  name: coordinator
spec:
  selector: {app.kubernetes.io/component: coordinator}
  ports:
    - {name: grpc, port: 7452, targetPort: grpc}
    - {name: http, port: 7451, targetPort: http}
---
# A StatefulSet, because it never runs two pods on one database.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: coordinator
spec:
  replicas: 1
  serviceName: coordinator
  selector:
    matchLabels: {app.kubernetes.io/component: coordinator}
  template:
    metadata:
      labels: {app.kubernetes.io/component: coordinator}
    spec:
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
        - name: coordinator
          image: vlactl
          # Not `command`, which would replace the image's init.
          args:
            - vla-server
            - --managed
            - --secrets=/run/secrets/vlactl
            - --share=coordinator.$(POD_NAMESPACE):7452
            - --http_listen=0.0.0.0
            - --http_port=7451
            # For `vlactl open`, through `kubectl port-forward`.
            - --http_url=http://127.0.0.1:7451
            - --output_dir=/srv/vlactl/jobs
          env:
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
          ports:
            - {name: grpc, containerPort: 7452}
            - {name: http, containerPort: 7451}
          # A large database takes a while to load.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/vlactl}
            - {name: shared, mountPath: /srv/vlactl}
            - {name: secrets, mountPath: /run/secrets/vlactl, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: shared
          persistentVolumeClaim: {claimName: shared}
        - name: secrets
          secret: {secretName: coordinator, defaultMode: 0440}
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    # SQLite needs a disk, and is not safe on NFS.
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
