global:
  slack_api_url_file: /run/secrets/slack-webhook

route:
  receiver: slack
  group_by: [alertname, job]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 12h
  routes:
    - matchers: [severity="critical"]
      repeat_interval: 1h

inhibit_rules:
  - source_matchers: [alertname="ThorDown"]
    target_matchers: [alertname="ThorProcessDown"]
    equal: [job]
  - source_matchers: [alertname="ThorRoleMissing", role="router"]
    target_matchers: [alertname="ThorSlotUnread"]
    equal: [job]

receivers:
  - name: slack
    slack_configs:
      - send_resolved: true
        title: "[{{ .Status | toUpper }}] {{ .CommonLabels.alertname }} {{ .CommonLabels.job }}"
        text: |-
          {{ range .Alerts }}{{ .Annotations.summary }}
          {{ end }}See docs/operations/runbook.md#{{ .CommonLabels.alertname | toLower }}
