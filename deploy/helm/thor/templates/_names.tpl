{{- define "thor.name" -}}
{{- $name := contains "thor" .Release.Name | ternary .Release.Name (printf "%s-thor" .Release.Name) -}}
{{- $name | trunc 56 | trimSuffix "-" -}}
{{- end -}}

{{- define "thor.labels" -}}
app.kubernetes.io/name: thor
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* Argument: a list of the root context and a role name. */}}
{{- define "thor.roleLabels" -}}
{{ include "thor.labels" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{/* Helm reads numbers as floats, and would print a million as 1e+06. */}}
{{- define "thor.quoteValue" -}}
{{- kindIs "string" . | ternary . (toJson .) | quote -}}
{{- end -}}

{{- define "thor.unprivileged" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: { drop: [ALL] }
{{- end -}}
