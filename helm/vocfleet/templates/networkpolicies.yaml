{{- with .Values.networkPolicy }}
{{- if .enabled }}
{{- $own := dict "podSelector" (dict "matchLabels" (include "vocfleet.selector" $ | fromYaml)) }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "vocfleet.metadata" (list $ "internal") | nindent 2 }}
spec:
  podSelector: {{ toJson $own.podSelector }}
  policyTypes: [Ingress{{ if .egress }}, Egress{{ end }}]
  ingress:
    - from: [{{ toJson $own }}]
      ports: [{port: 7400}, {port: 5432}, {port: 6379}]
    {{- with .monitoringFrom }}
    - from: {{ toJson . }}
      ports: [{port: 9400}{{ if $.Values.monitoring.grafana.enabled }}, {port: 5432}{{ end }}]
    {{- end }}
  {{- with .egress }}
  egress:
    - to: [{{ toJson $own }}]
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    {{- toYaml . | nindent 4 }}
  {{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "vocfleet.metadata" (list $ "hub") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "vocfleet.component" (list $ "hub") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 7400}]
      {{- with .hubFrom }}
      from: {{ toJson . }}
      {{- end }}
{{- end }}
{{- end }}
