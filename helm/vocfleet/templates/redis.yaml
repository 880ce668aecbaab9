{{- if not .Values.redis.urlSecret }}
{{- $component := list . "redis" }}
apiVersion: v1
kind: Service
metadata: {{- include "vocfleet.metadata" $component | nindent 2 }}
spec:
  selector: {{- include "vocfleet.component" $component | nindent 4 }}
  ports:
    - {name: redis, port: 6379}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "vocfleet.metadata" $component | nindent 2 }}
spec:
  replicas: 1
  # With two at once, writers and readers could be on different ones.
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "vocfleet.component" $component | nindent 6 }}
  template:
    metadata:
      labels: {{- include "vocfleet.component" $component | nindent 8 }}
      annotations: {{- include "vocfleet.certificateAnnotations" . | nindent 8 }}
    spec:
      {{- include "vocfleet.restrictedPod" (list . 999) | nindent 6 }}
      containers:
        - name: redis
          image: {{ .Values.redis.image | quote }}
          command: [sh, -c, {{ .Files.Get "files/redis.sh" | quote }}]
          {{- include "vocfleet.restrictedContainer" . | nindent 10 }}
          resources: {{- toYaml .Values.redis.resources | nindent 12 }}
          ports:
            - {name: redis, containerPort: 6379}
          env:
            - {name: REDIS_MAX_MEMORY, value: {{ .Values.redis.maxMemory }}}
            {{- include "vocfleet.secretEnv" (list . "REDIS_PASSWORD" "redis-password") | nindent 12 }}
          readinessProbe:
            exec:
              command: [sh, -c, 'REDISCLI_AUTH=$REDIS_PASSWORD redis-cli --tls --insecure ping | grep -q PONG']
            periodSeconds: 5
            timeoutSeconds: 5
          volumeMounts:
            - {name: tls, mountPath: /etc/vocfleet/tls, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: {{ include "vocfleet.tlsSecretName" . | quote }}, defaultMode: 0440}
{{- end }}
