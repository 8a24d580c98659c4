{{- $_ := required "Set settings.THOR_KAFKA_BROKERS." .Values.settings.THOR_KAFKA_BROKERS }}
{{- $image := required "Set image.repository to the image that holds your views." .Values.image.repository }}
{{- $mongos := .Values.mongos }}
{{- range $role, $roleValues := .Values.roles }}
{{- $labels := include "thor.roleLabels" (list $ $role) }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "thor.name" $ }}-{{ $role }}
  labels: {{- $labels | nindent 4 }}
spec:
  {{- if not ($roleValues.autoscaling).enabled }}
  replicas: {{ $roleValues.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
      {{- with $roleValues.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      # Covers the preStop delay plus Thor's shutdown timeouts, which total 17 seconds.
      terminationGracePeriodSeconds: 30
      automountServiceAccountToken: false
      # A Service named thor would otherwise set THOR_PORT.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile: { type: RuntimeDefault }
      {{- range $field, $value := pick $roleValues "nodeSelector" "tolerations" "affinity" }}
      {{ $field }}: {{ toJson $value }}
      {{- end }}
      {{- with $.Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- $labels | nindent 14 }}
      {{- if $mongos.sidecar }}
      initContainers:
        - {{ include "thor.mongos" $mongos | indent 10 | trim }}
      {{- end }}
      containers:
        - name: thor
          image: "{{ $image }}:{{ $.Values.image.tag | default $.Chart.AppVersion }}"
          args: [start, --roles, {{ $role }}{{ if $.Values.allowRemovals }}, --allow-removals{{ end }}]
          ports:
            - { name: http, containerPort: 7400 }
          envFrom:
            - secretRef:
                name: {{ required "Set secretName to the Secret that holds THOR_TOKEN and the servers' URLs." $.Values.secretName | quote }}
          env:
            - name: POD_IP
              valueFrom: { fieldRef: { fieldPath: status.podIP } }
            {{- $overrides := dict "THOR_PORT" "7400" }}
            {{- $defaults := dict "THOR_ADVERTISED_URL" "http://$(POD_IP):7400" }}
            {{- range $name, $value := mergeOverwrite $defaults $.Values.settings $overrides }}
            - { name: {{ $name }}, value: {{ include "thor.quoteValue" $value }} }
            {{- end }}
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          # Allow a minute of failures, so that Prometheus records the stall before the restart.
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          {{- if eq $role "api" }}
          # Requests still arrive until the pod is removed from the Service's endpoints.
          lifecycle:
            preStop: { exec: { command: [sleep, "5"] } }
          {{- end }}
          resources: {{ toJson $roleValues.resources }}
          securityContext: {{- include "thor.unprivileged" $ | nindent 12 }}
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
            {{- if $.Values.filesSecretName }}
            - { name: files, mountPath: /etc/thor, readOnly: true }
            {{- end }}
      volumes:
        - { name: tmp, emptyDir: {} }
        {{- with $.Values.filesSecretName }}
        - { name: files, secret: { secretName: {{ quote . }} } }
        {{- end }}
        {{- if $mongos.sidecar }}
        - { name: mongos-tmp, emptyDir: {} }
        {{- with $mongos.keyFileSecretName }}
        - { name: mongos-key, secret: { secretName: {{ quote . }} } }
        {{- end }}
        {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "thor.name" $ }}-{{ $role }}
  labels: {{- $labels | nindent 4 }}
spec:
  maxUnavailable: 1
  # Otherwise API pods, which are not ready during the initial load, would block a node drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- $labels | nindent 6 }}
{{- end }}
