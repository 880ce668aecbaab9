{{- if .Values.monitoring.grafana.enabled }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "vocfleet.metadata" (list . "dashboards") | nindent 2 }}
    {{- with .Values.monitoring.grafana.labels }}{{ toYaml . | nindent 4 }}{{ end }}
data: {{- (.Files.Glob "files/dashboards/*.json").AsConfig | nindent 2 }}
---
apiVersion: batch/v1
kind: Job
metadata: {{- include "vocfleet.metadata" (list . "grafana-grants") | nindent 2 }}
  annotations:
    helm.sh/hook: post-install,post-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  # It fails until a service has made the tables.
  backoffLimit: 8
  template:
    metadata:
      labels: {{- include "vocfleet.component" (list . "grafana-grants") | nindent 8 }}
    spec:
      {{- include "vocfleet.restrictedPod" (list . 999) | nindent 6 }}
      restartPolicy: OnFailure
      containers:
        - name: psql
          image: {{ .Values.postgresql.image | quote }}
          command: [psql, -X, -c, {{ .Files.Get "files/grafana-grants.sql" | quote }}, $(VOCFLEET_DATABASE_URL)]
          {{- include "vocfleet.restrictedContainer" . | nindent 10 }}
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 128Mi}
          env: {{- include "vocfleet.databaseEnv" . | nindent 12 }}
          volumeMounts:
            - {name: trust, mountPath: /etc/vocfleet/trust, readOnly: true}
      volumes: {{- include "vocfleet.trustVolume" . | nindent 8 }}
{{- end }}
