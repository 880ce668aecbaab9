{{- if not .Values.secrets.existingSecret }}
{{- $kept := lookup "v1" "Secret" .Release.Namespace (include "vocfleet.secretName" .) | dig "data" dict }}
apiVersion: v1
kind: Secret
metadata: {{- include "vocfleet.metadata" (list . "secrets") | nindent 2 }}
  annotations:
    # The database outlives an uninstall, and so must its passwords.
    helm.sh/resource-policy: keep
data:
  {{- range list "admin-token" "postgres-password" "grafana-password" "redis-password" }}
  {{ . }}: {{ get $kept . | default (randAlphaNum 48 | b64enc) }}
  {{- end }}
{{- end }}
