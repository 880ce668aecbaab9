{{- if not .Values.postgresql.urlSecret }}
{{- $component := list . "postgresql" }}
apiVersion: v1
kind: Service
metadata: {{- include "vocfleet.metadata" $component | nindent 2 }}
spec:
  selector: {{- include "vocfleet.component" $component | nindent 4 }}
  ports:
    - {name: postgresql, port: 5432}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "vocfleet.metadata" $component | nindent 2 }}
spec:
  serviceName: {{ include "vocfleet.name" . }}-postgresql
  selector:
    matchLabels: {{- include "vocfleet.component" $component | nindent 6 }}
  template:
    metadata:
      labels: {{- include "vocfleet.component" $component | nindent 8 }}
      annotations: {{- include "vocfleet.certificateAnnotations" . | nindent 8 }}
    spec:
      {{- include "vocfleet.restrictedPod" (list . 999) | nindent 6 }}
      terminationGracePeriodSeconds: 60
      containers:
        - name: postgresql
          image: {{ .Values.postgresql.image | quote }}
          command: [sh, -c, {{ .Files.Get "files/postgres.sh" | quote }}, postgres.sh]
          args: [-c, max_connections={{ .Values.postgresql.maxConnections }}]
          {{- include "vocfleet.restrictedContainer" . | nindent 10 }}
          resources: {{- toYaml .Values.postgresql.resources | nindent 12 }}
          ports:
            - {name: postgresql, containerPort: 5432}
          env:
            - {name: PGDATA, value: /data/postgresql}
            - {name: PGHOST, value: /tmp}
            {{- include "vocfleet.secretEnv" (list . "VOCFLEET_PASSWORD" "postgres-password") | nindent 12 }}
            {{- include "vocfleet.secretEnv" (list . "GRAFANA_PASSWORD" "grafana-password") | nindent 12 }}
          # No liveness probe: it would cut a long recovery short.
          readinessProbe:
            exec:
              command: [pg_isready, -h, 127.0.0.1, -U, vocfleet]
            periodSeconds: 5
            timeoutSeconds: 5
          lifecycle:
            # On SIGTERM it would wait for every client to leave.
            preStop:
              exec:
                command: [pg_ctl, stop, -m, fast]
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tls, mountPath: /etc/vocfleet/tls, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            - {name: shared-memory, mountPath: /dev/shm}
      volumes:
        - name: tls
          secret: {secretName: {{ include "vocfleet.tlsSecretName" . | quote }}, defaultMode: 0440}
        - name: tmp
          emptyDir: {}
        - name: shared-memory
          emptyDir: {medium: Memory}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.postgresql.storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ .Values.postgresql.storage }}}
{{- end }}
