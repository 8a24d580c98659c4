{{/* The second Service is for the console and /ops/, which must respond while the API is not ready during the initial load. */}}
{{- range $suffix, $role := dict "" "api" "-ops" "worker" }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "thor.name" $ }}{{ $suffix }}
  labels: {{- include "thor.labels" $ | nindent 4 }}
spec:
  selector: {{- include "thor.roleLabels" (list $ $role) | nindent 4 }}
  ports:
    - { name: http, port: 7400, targetPort: http }
{{- end }}
