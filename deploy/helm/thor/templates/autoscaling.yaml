{{- $name := include "thor.name" . }}
{{- $settings := .Values.settings }}
{{- with .Values.roles.host }}
{{- if .autoscaling.enabled }}
{{- if gt (int .autoscaling.maxReplicas) (int $settings.THOR_PARTITIONS) }}
{{- fail "roles.host.autoscaling.maxReplicas exceeds settings.THOR_PARTITIONS, so some hosts would be assigned no partition." }}
{{- end }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {{ $name }}-host
  labels: {{- include "thor.labels" $ | nindent 4 }}
spec:
  scaleTargetRef: { name: {{ $name }}-host }
  minReplicaCount: {{ .replicas }}
  maxReplicaCount: {{ .autoscaling.maxReplicas }}
  advanced:
    horizontalPodAutoscalerConfig:
      # Scale slowly: each step causes a rebalance, and each host adds load on the source.
      behavior:
        scaleUp: { policies: [{ type: Pods, value: 2, periodSeconds: 60 }] }
        scaleDown: { stabilizationWindowSeconds: 600, policies: [{ type: Pods, value: 1, periodSeconds: 120 }] }
  triggers:
    - type: kafka
      metadata:
        bootstrapServers: {{ $settings.THOR_KAFKA_BROKERS | nospace | quote }}
        topic: {{ $settings.THOR_NAMESPACE }}.signals
        consumerGroup: {{ $settings.THOR_NAMESPACE }}.hosts
        lagThreshold: {{ include "thor.quoteValue" .autoscaling.lagThreshold }}
        offsetResetPolicy: earliest
        # An offset that does not advance indicates an outage, which more hosts would not resolve.
        excludePersistentLag: "true"
      {{- with .autoscaling.authenticationRef }}
      authenticationRef: { name: {{ quote . }} }
      {{- end }}
{{- end }}
{{- end }}
{{- with .Values.roles.api }}
{{- if .autoscaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ $name }}-api
  labels: {{- include "thor.labels" $ | nindent 4 }}
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: {{ $name }}-api }
  minReplicas: {{ .replicas }}
  maxReplicas: {{ .autoscaling.maxReplicas }}
  metrics:
    - type: ContainerResource
      containerResource:
        container: thor
        name: cpu
        target: { type: Utilization, averageUtilization: {{ .autoscaling.cpuPercent }} }
{{- end }}
{{- end }}
