apiVersion: v1
kind: Service
metadata:
  name: reins-gateway
spec:
  selector: { app.kubernetes.io/name: reins-gateway }
  ports:
    - { name: http, port: 8080, targetPort: http }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: reins-gateway
spec:
  # Its store is one SQLite file, so there is only ever one.
  replicas: 1
  serviceName: reins-gateway
  selector:
    matchLabels: { app.kubernetes.io/name: reins-gateway }
  template:
    metadata:
      labels: { app.kubernetes.io/name: reins-gateway }
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        fsGroup: 1000
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: gateway
          image: reins
          args:
            - serve
            - host=0.0.0.0
            - port=8080
            - default_proxy.model_name=Qwen/Qwen2.5-7B-Instruct
            - --state=/state/reins
          env:
            - name: REINS_KEY
              valueFrom:
                secretKeyRef: { name: reins, key: key }
          ports:
            - { name: http, containerPort: 8080 }
          readinessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 10
            failureThreshold: 6
          resources:
            requests: { cpu: 500m, memory: 512Mi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: state, mountPath: /state }
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 20Gi }
