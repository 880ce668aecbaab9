{{- $name := include "vocfleet.name" . }}
{{- range $service, $overrides := .Values.services }}
{{- $own := mergeOverwrite (deepCopy $.Values.defaults) $overrides }}
{{- $component := list $ $service }}
{{- $isHub := eq $service "hub" }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "vocfleet.metadata" $component | nindent 2 }}
spec:
  {{- if not $own.autoscaling.enabled }}
  replicas: {{ $own.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {{- include "vocfleet.component" $component | nindent 6 }}
  template:
    metadata:
      labels: {{- include "vocfleet.component" $component | nindent 8 }}
      annotations:
        # A renewed certificate is taken up without a restart, but the authorities are read only at the start.
        checksum/trust: {{ toJson $.Values.tls | sha256sum }}
        {{- with $own.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      {{- include "vocfleet.restrictedPod" (list $ 10001) | nindent 6 }}
      # The sleep below, and up to 25 s to finish calls and write checkpoints.
      terminationGracePeriodSeconds: 40
      {{- range $key, $value := pick $own "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- if $value }}
      {{ $key }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "vocfleet.component" $component | nindent 14 }}
        {{- end }}
      {{- if not $.Values.postgresql.urlSecret }}
      initContainers:
        - name: wait-for-postgresql
          image: {{ $.Values.postgresql.image | quote }}
          command: [sh, -c, "until pg_isready -h {{ $name }}-postgresql -U vocfleet; do sleep 2; done"]
          {{- include "vocfleet.restrictedContainer" $ | nindent 10 }}
          resources: {{- toYaml $own.resources | nindent 12 }}
      {{- end }}
      containers:
        - name: {{ $service }}
          image: {{ include "vocfleet.image" (list $ ($own.imageSuffix | default "")) | quote }}
          args: [serve, {{ $service }}]
          {{- include "vocfleet.restrictedContainer" $ | nindent 10 }}
          resources: {{- toYaml $own.resources | nindent 12 }}
          ports:
            - {name: grpc, containerPort: 7400}
            - {name: metrics, containerPort: 9400}
          {{- with $own.envSecret }}
          envFrom:
            - secretRef: {name: {{ quote . }}}
          {{- end }}
          env:
            {{- include "vocfleet.databaseEnv" $ | nindent 12 }}
            {{- include "vocfleet.redisEnv" $ | nindent 12 }}
            {{- if $isHub }}
            {{- include "vocfleet.secretEnv" (list $ "VOCFLEET_ADMIN_TOKEN" "admin-token") | nindent 12 }}
            {{- end }}
            {{- if $.Values.monitoring.otlpEndpoint }}
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            {{- end }}
            {{- $settings := include "vocfleet.settings" (list $ $own) | fromYaml }}
            {{- range $variable, $value := mergeOverwrite $settings $own.env }}
            - {name: {{ $variable }}, value: {{ kindIs "string" $value | ternary $value (toJson $value) | quote }}}
            {{- end }}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            # Migrations run before the port opens.
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          lifecycle:
            # New connections go on arriving until every node has heard that the pod is leaving.
            preStop:
              sleep: {seconds: 5}
          volumeMounts:
            - {name: tls, mountPath: /etc/vocfleet/tls, readOnly: true}
            - {name: trust, mountPath: /etc/vocfleet/trust, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tls
          secret:
            secretName: {{ include ($isHub | ternary "vocfleet.hubTlsSecretName" "vocfleet.tlsSecretName") $ | quote }}
            defaultMode: 0440
        {{- include "vocfleet.trustVolume" $ | nindent 8 }}
        - name: tmp
          emptyDir: {sizeLimit: 1Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "vocfleet.metadata" $component | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "vocfleet.component" $component | nindent 6 }}
{{- if $own.autoscaling.enabled }}
{{- if not (le 1 (int $own.replicas) | and (le (int $own.replicas) (int $own.autoscaling.maxReplicas))) }}
{{- fail (print $service ": with autoscaling, replicas must be from 1 to maxReplicas") }}
{{- end }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{- include "vocfleet.metadata" $component | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ $name }}-{{ $service }}}
  minReplicas: {{ $own.replicas }}
  maxReplicas: {{ $own.autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ $own.autoscaling.cpuPercent }}}
  behavior:
    # Each change moves shards between replicas.
    scaleDown:
      stabilizationWindowSeconds: 600
      policies: [{type: Pods, value: 1, periodSeconds: 120}]
{{- end }}
{{- end }}
