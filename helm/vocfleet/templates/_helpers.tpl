{{/* What every object's name begins with. It leaves room for the longest ending in 63 characters. */}}
{{- define "vocfleet.name" -}}
{{- contains "vocfleet" .Release.Name | ternary .Release.Name (print .Release.Name "-vocfleet") | trunc 40 | trimSuffix "-" -}}
{{- end }}

{{- define "vocfleet.selector" -}}
app.kubernetes.io/name: vocfleet
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Takes the root and a component's name. */}}
{{- define "vocfleet.component" -}}
{{ include "vocfleet.selector" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* Takes the root and a component's name. More labels may follow it. */}}
{{- define "vocfleet.metadata" -}}
{{- $ := first . -}}
name: {{ include "vocfleet.name" $ }}-{{ last . }}
namespace: {{ $.Release.Namespace | quote }}
labels:
  {{- include "vocfleet.component" . | nindent 2 }}
  app.kubernetes.io/version: {{ $.Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ $.Release.Service }}
{{- end }}

{{/* Takes the root and the ending of the image's name. */}}
{{- define "vocfleet.image" -}}
{{- $ := first . -}}
{{ $.Values.image.repository }}{{ last . }}:{{ $.Values.image.tag | default $.Chart.AppVersion }}
{{- end }}

{{/* The first upgrade in each calendar year renews the generated certificates. */}}
{{- define "vocfleet.certificateYear" -}}
{{ dateInZone "2006" now "UTC" }}
{{- end }}

{{/* The bundled servers read their certificate only at the start, so their pods change when it does. */}}
{{- define "vocfleet.certificateAnnotations" -}}
vocfleet/signed-by: {{ first .Values.tls.authorities | quote }}
{{- if not .Values.tls.existingSecret }}
vocfleet/issued-in: {{ include "vocfleet.certificateYear" . | quote }}
{{- end }}
{{- end }}

{{- define "vocfleet.secretName" -}}
{{ .Values.secrets.existingSecret | default (print (include "vocfleet.name" .) "-secrets") }}
{{- end }}

{{- define "vocfleet.tlsSecretName" -}}
{{ .Values.tls.existingSecret | default (print (include "vocfleet.name" .) "-tls") }}
{{- end }}

{{- define "vocfleet.hubTlsSecretName" -}}
{{ .Values.hub.tlsSecret | default .Values.tls.existingSecret | default (print (include "vocfleet.name" .) "-hub-tls") }}
{{- end }}

{{/* Prometheus's name for this release, which keeps its alerts apart from another's. */}}
{{- define "vocfleet.job" -}}
{{ .Release.Namespace }}/{{ include "vocfleet.name" . }}
{{- end }}

{{/* Takes the root, a variable's name and a key of the release's Secret. */}}
{{- define "vocfleet.secretEnv" -}}
- name: {{ index . 1 }}
  valueFrom:
    secretKeyRef: {name: {{ include "vocfleet.secretName" (first .) | quote }}, key: {{ last . }}}
{{- end }}

{{- define "vocfleet.databaseEnv" -}}
{{- if .Values.postgresql.urlSecret -}}
- name: VOCFLEET_DATABASE_URL
  valueFrom:
    secretKeyRef: {name: {{ .Values.postgresql.urlSecret | quote }}, key: url}
{{- else -}}
{{ include "vocfleet.secretEnv" (list . "POSTGRES_PASSWORD" "postgres-password") }}
- name: VOCFLEET_DATABASE_URL
  value: postgres://vocfleet:$(POSTGRES_PASSWORD)@{{ include "vocfleet.name" . }}-postgresql/vocfleet?sslmode=verify-full&sslrootcert=/etc/vocfleet/trust/ca.crt
{{- end }}
{{- end }}

{{- define "vocfleet.redisEnv" -}}
{{- if .Values.redis.urlSecret -}}
- name: VOCFLEET_REDIS_URL
  valueFrom:
    secretKeyRef: {name: {{ .Values.redis.urlSecret | quote }}, key: url}
{{- else -}}
{{ include "vocfleet.secretEnv" (list . "REDIS_PASSWORD" "redis-password") }}
- name: VOCFLEET_REDIS_URL
  value: rediss://:$(REDIS_PASSWORD)@{{ include "vocfleet.name" . }}-redis:6379
{{- end }}
{{- end }}

{{- define "vocfleet.trustVolume" -}}
- name: trust
  projected:
    sources:
      - secret:
          name: {{ include "vocfleet.tlsSecretName" . | quote }}
          items: [{key: ca.crt, path: ca.crt}]
      {{- if .Values.tls.extraAuthorities }}
      - configMap: {name: {{ include "vocfleet.name" . }}-trust}
      {{- end }}
{{- end }}

{{/* What the restricted Pod Security level asks of a pod. Takes the root and a user's ID. */}}
{{- define "vocfleet.restrictedPod" -}}
automountServiceAccountToken: false
# Kubernetes would otherwise fill the environment with variables named VOCFLEET_ after the Services.
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: {{ last . }}
  runAsGroup: {{ last . }}
  fsGroup: {{ last . }}
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- with (first .).Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "vocfleet.restrictedContainer" -}}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}

{{/* Not empty if a host name is an IP address. */}}
{{- define "vocfleet.isAddress" -}}
{{ regexFind "^[0-9.]+$|:" . }}
{{- end }}
