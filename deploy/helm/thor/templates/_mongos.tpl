{{/* A native sidecar: it starts before Thor and stops after Thor has shut down. */}}
{{- define "thor.mongos" -}}
name: mongos
image: {{ .image | quote }}
restartPolicy: Always
{{- if .keyFileSecretName }}
# Copy the key file: mongos rejects a group-readable one, and a mounted Secret is group-readable.
command: [sh, -c, 'install -m 400 /etc/mongos/keyfile /tmp/keyfile && exec mongos --keyFile /tmp/keyfile "$@"', mongos]
{{- else }}
command: [mongos]
{{- end }}
args:
  - --bind_ip=127.0.0.1
  - {{ required "Set mongos.configdb to the config servers' replica set." .configdb | printf "--configdb=%s" | quote }}
  {{- range .extraArgs }}
  - {{ quote . }}
  {{- end }}
startupProbe:
  exec: { command: [bash, -c, "</dev/tcp/127.0.0.1/27017"] }
  periodSeconds: 2
  failureThreshold: 90
resources: {{ toJson .resources }}
securityContext: {{- include "thor.unprivileged" . | nindent 2 }}
volumeMounts:
  - { name: mongos-tmp, mountPath: /tmp }
  {{- if .keyFileSecretName }}
  - { name: mongos-key, mountPath: /etc/mongos, readOnly: true }
  {{- end }}
{{- end -}}
