{{- $name := include "vocfleet.name" . }}
{{- if not .Values.tls.existingSecret }}
{{- $kept := lookup "v1" "Secret" .Release.Namespace (print $name "-authorities") | dig "data" dict }}
{{- $signer := first .Values.tls.authorities }}
{{- if and $kept (not (hasKey $kept (print $signer ".crt"))) }}
{{- fail (printf "tls.authorities: no gateway trusts %q yet; add it at the end, hand out ca.crt, and only then put it first" $signer) }}
{{- end }}
{{- $authorities := dict }}
{{- $trusted := "" }}
apiVersion: v1
kind: Secret
metadata: {{- include "vocfleet.metadata" (list . "authorities") | nindent 2 }}
  annotations:
    # Gateways in the field trust these. No pod mounts them.
    helm.sh/resource-policy: keep
data:
  {{- range .Values.tls.authorities }}
  {{- if hasKey $kept (print . ".crt") }}
  {{- $_ := buildCustomCert (get $kept (print . ".crt")) (get $kept (print . ".key")) | set $authorities . }}
  {{- else }}
  {{- $_ := genCA (print "vocfleet " .) 3650 | set $authorities . }}
  {{- end }}
  {{- $trusted = print $trusted (get $authorities .).Cert }}
  {{ . }}.crt: {{ (get $authorities .).Cert | b64enc }}
  {{ . }}.key: {{ (get $authorities .).Key | b64enc }}
  {{- end }}

{{- /* The hub has a key of its own, so that no other pod can pass for it. */}}
{{- $components := dict "tls" (concat (keys (omit .Values.services "hub") | sortAlpha) (list "postgresql" "redis")) }}
{{- if not .Values.hub.tlsSecret }}{{ $_ := set $components "hub-tls" (list "hub") }}{{ end }}
{{- range $secret, $served := $components }}
{{- $names := list }}
{{- $addresses := list }}
{{- range $served }}
{{- $host := print $name "-" . }}
{{- $inNamespace := print $host "." $.Release.Namespace }}
{{- $names = concat $names (list $host $inNamespace (print $inNamespace ".svc") (print $inNamespace ".svc.cluster.local")) }}
{{- end }}
{{- if eq $secret "hub-tls" }}
{{- range concat $.Values.hub.hostnames (list "localhost" "127.0.0.1") }}
{{- if include "vocfleet.isAddress" . }}{{ $addresses = append $addresses . }}{{ else }}{{ $names = append $names . }}{{ end }}
{{- end }}
{{- end }}
{{- $authority := get $authorities $signer }}
{{- $terms := list $authority.Cert $names $addresses | toJson | sha256sum }}
{{- $year := include "vocfleet.certificateYear" $ }}
{{- $issued := lookup "v1" "Secret" $.Release.Namespace (print $name "-" $secret) }}
{{- $sameTerms := dig "metadata" "annotations" "checksum/terms" "" $issued | eq $terms }}
{{- $sameYear := dig "metadata" "annotations" "vocfleet/issued-in" "" $issued | eq $year }}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata: {{- include "vocfleet.metadata" (list $ $secret) | nindent 2 }}
  annotations:
    checksum/terms: {{ quote $terms }}
    vocfleet/issued-in: {{ quote $year }}
data:
  ca.crt: {{ b64enc $trusted }}
  {{- if and $sameTerms $sameYear }}
  {{- pick $issued.data "tls.crt" "tls.key" | toYaml | nindent 2 }}
  {{- else }}
  {{- /* Apple's browsers refuse a certificate of more than 825 days. */}}
  {{- $days := 820 }}
  {{- $certificate := genSignedCert (first $names) $addresses $names $days $authority }}
  tls.crt: {{ b64enc $certificate.Cert }}
  tls.key: {{ b64enc $certificate.Key }}
  {{- end }}
{{- end }}
{{- end }}
{{- with .Values.tls.extraAuthorities }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "vocfleet.metadata" (list $ "trust") | nindent 2 }}
data:
  extra.crt: {{ quote . }}
{{- end }}
