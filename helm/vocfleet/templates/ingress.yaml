{{- with .Values.hub.ingress }}
{{- if .enabled }}
{{- $hosts := list }}
{{- range $.Values.hub.hostnames }}
{{- if not (include "vocfleet.isAddress" .) }}{{ $hosts = append $hosts . }}{{ end }}
{{- end }}
{{- if not $hosts }}{{ fail "hub.ingress needs a DNS name in hub.hostnames" }}{{ end }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {{- include "vocfleet.metadata" (list $ "hub") | nindent 2 }}
  {{- with .annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls:
    - hosts: {{ toJson $hosts }}
      {{- with .tlsSecret }}
      secretName: {{ quote . }}
      {{- end }}
  rules:
    {{- range $hosts }}
    - host: {{ quote . }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ include "vocfleet.name" $ }}-hub
                port: {name: https}
    {{- end }}
{{- end }}
{{- end }}
