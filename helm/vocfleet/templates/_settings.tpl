{{/* A service's settings that are no secrets, as a map. Takes the root and the service's values. */}}
{{- define "vocfleet.settings" -}}
{{- $ := first . -}}
VOCFLEET_LISTEN: 0.0.0.0:7400
VOCFLEET_PROBES_LISTEN: 0.0.0.0:9400
VOCFLEET_TLS_CERT: /etc/vocfleet/tls/tls.crt
VOCFLEET_TLS_KEY: /etc/vocfleet/tls/tls.key
VOCFLEET_CA: /etc/vocfleet/trust/ca.crt
SSL_CERT_DIR: /etc/ssl/certs:/etc/vocfleet/trust
VOCFLEET_SHARDS: {{ $.Values.shards }}
VOCFLEET_DATABASE_CONNECTIONS: {{ (last .).databaseConnections }}
VOCFLEET_LOG: {{ $.Values.monitoring.logLevel | quote }}
VOCFLEET_LOG_JSON: true
{{- range keys (omit $.Values.services "hub") }}
VOCFLEET_{{ upper . | replace "-" "_" }}_URL: https://{{ include "vocfleet.name" $ }}-{{ . }}:7400
{{- end }}
{{- with $.Values.monitoring.otlpEndpoint }}
OTEL_EXPORTER_OTLP_ENDPOINT: {{ quote . }}
OTEL_RESOURCE_ATTRIBUTES: service.namespace={{ include "vocfleet.job" $ }},service.instance.id=$(POD_NAME)
OTEL_TRACES_SAMPLER: parentbased_traceidratio
OTEL_TRACES_SAMPLER_ARG: {{ $.Values.monitoring.traceRatio }}
{{- end }}
{{- end }}
