{{- with .Values.monitoring.prometheus }}
{{- if .enabled }}
{{- $job := include "vocfleet.job" $ }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "vocfleet.metadata" (list $ "metrics") | nindent 2 }}
    {{- with .labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels: {{- include "vocfleet.component" (list $ "metrics") | nindent 6 }}
  endpoints:
    - port: metrics
      interval: 15s
      relabelings:
        - {action: replace, targetLabel: job, replacement: {{ quote $job }}}
        - {action: replace, targetLabel: component, sourceLabels: [__meta_kubernetes_pod_label_app_kubernetes_io_component]}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "vocfleet.metadata" (list $ "alerts") | nindent 2 }}
    {{- with .labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec: {{- $.Files.Get "files/alerts.yaml" | replace `job="vocfleet"` (printf "job=%q" $job) | nindent 2 }}
{{- end }}
{{- end }}
