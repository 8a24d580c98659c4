{{- $labels := merge (include "thor.labels" . | fromYaml) .Values.monitoring.labels }}
{{- if .Values.monitoring.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "thor.name" . }}
  labels: {{ toJson $labels }}
spec:
  selector:
    matchLabels: {{- include "thor.labels" . | nindent 6 }}
  podMetricsEndpoints:
    - port: http
      interval: 15s
      relabelings:
        # The alerts and the dashboard identify a cluster by its job label.
        - { action: replace, targetLabel: job, replacement: "thor/{{ .Release.Namespace }}/{{ .Release.Name }}" }
{{- end }}
{{- with .Values.monitoring.rules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "thor.name" $ }}
  labels: {{ toJson $labels }}
spec: {{- . | nindent 2 }}
{{- end }}
