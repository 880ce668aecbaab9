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
      initContainers:
        # psql takes one file, and its image may have no public authorities. These are the ones that the services trust.
        - name: authorities
          image: {{ include "vocfleet.image" (list . "") | quote }}
          command: [sh, -c, "awk 1 /etc/ssl/certs/ca-certificates.crt /etc/vocfleet/trust/*.crt > /authorities/all.crt"]
          {{- include "vocfleet.grantsContainer" . | nindent 10 }}
      containers:
        - name: psql
          image: {{ .Values.postgresql.image | quote }}
          command: [sh, -c, {{ .Files.Get "files/grafana-grants.sh" | quote }}, grafana-grants.sh]
          args: [{{ .Files.Get "files/grafana-grants.sql" | quote }}]
          {{- include "vocfleet.grantsContainer" . | nindent 10 }}
          env:
            - {name: AUTHORITIES, value: /authorities/all.crt}
            {{- include "vocfleet.databaseEnv" . | nindent 12 }}
      volumes:
        {{- include "vocfleet.trustVolume" . | nindent 8 }}
        - name: authorities
          emptyDir: {}
{{- end }}

{{- define "vocfleet.grantsContainer" -}}
{{ include "vocfleet.restrictedContainer" . }}
resources:
  requests: {cpu: 10m, memory: 32Mi}
  limits: {memory: 128Mi}
volumeMounts:
  - {name: trust, mountPath: /etc/vocfleet/trust, readOnly: true}
  - {name: authorities, mountPath: /authorities}
{{- end }}
