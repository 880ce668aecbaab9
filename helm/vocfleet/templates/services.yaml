{{- range $service, $_ := .Values.services }}
---
apiVersion: v1
kind: Service
{{- $own := eq $service "hub" | ternary $.Values.hub.service (dict "type" "ClusterIP" "port" 7400) }}
metadata: {{- include "vocfleet.metadata" (list $ $service) | nindent 2 }}
  {{- $annotations := deepCopy ($own.annotations | default dict) }}
  {{- if eq $own.type "LoadBalancer" }}
  {{- /* Azure would take appProtocol as the way to probe, ask for /, and count the redirect to sign in as a failure. */}}
  {{- $probe := printf "service.beta.kubernetes.io/port_%d_health-probe_protocol" (int $own.port) }}
  {{- $annotations = merge $annotations (dict $probe "tcp") }}
  {{- end }}
  {{- with $annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ $own.type }}
  {{- with $own.loadBalancerSourceRanges }}
  loadBalancerSourceRanges: {{ toJson . }}
  {{- end }}
  selector: {{- include "vocfleet.component" (list $ $service) | nindent 4 }}
  ports:
    - {name: https, port: {{ $own.port }}, targetPort: grpc, appProtocol: https}
{{- end }}
---
# The metrics need no token, so they stay off the hub's Service, which may be public.
apiVersion: v1
kind: Service
metadata: {{- include "vocfleet.metadata" (list . "metrics") | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "vocfleet.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 9400, targetPort: metrics}
