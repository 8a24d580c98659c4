# Each Thor cluster is one job, named "thor" or "thor/ANYTHING". docs/operations/runbook.md has an entry per alert.
groups:
  - name: thor
    rules:
      - alert: ThorDown
        # A cluster with no pods has no current series, so it is detected from the series of the last day.
        expr: |
          max by (job) (max_over_time(up{job=~"thor(/.*)?"}[1d])) unless max by (job) (up) == 1
          or absent_over_time(up{job=~"thor(/.*)?"}[1d])
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No Thor process is reachable.

      - alert: ThorProcessDown
        expr: up{job=~"thor(/.*)?"} == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is unreachable."

      - alert: ThorRoleMissing
        expr: max by (job, role) (thor_role) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No process has the role {{ $labels.role }}.

      - alert: ThorLagging
        # Use max_over_time: even a lagging router reports zero between batches.
        expr: |
          max by (job) (
            thor_lag_seconds
            or max_over_time(thor_router_lag_seconds[1m])
            or thor_oldest_work_seconds{lane=~"highway|live"}
          ) > 30
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Live changes are {{ $value | humanizeDuration }} behind.

      - alert: ThorFanOutsLate
        expr: max by (job) (thor_oldest_sweep_seconds{lane="fanout"}) > 900
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A fan-out or wake-up has been unfinished for {{ $value | humanizeDuration }}.

      - alert: ThorStalled
        # The 10m window covers the restart that a failing /healthz causes.
        expr: max by (job, instance, part) (max_over_time(thor_stalled_seconds[10m])) > 0
        labels: { severity: critical }
        annotations:
          summary: On {{ $labels.instance }}, "{{ $labels.part }}" stalled without an error.

      - alert: ThorPartFailing
        expr: max by (job, part) (thor_failing_seconds) > 120
        labels: { severity: warning }
        annotations:
          summary: '"{{ $labels.part }}" has been failing for {{ $value | humanizeDuration }}.'

      - alert: ThorSurveyFailing
        expr: max by (job, survey) (thor_survey_up) == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The metrics query "{{ $labels.survey }}" fails on every worker, so its alerts cannot fire.

      - alert: ThorDeadLetters
        expr: max by (job, view) (thor_dead_letters) > 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} documents of {{ $labels.view }} are stale, and their retries are exhausted."

      - alert: ThorDeadMessages
        expr: |
          sum by (job, topic) (increase(thor_dead_messages_total[30m])) > 0
          or on (job) max by (job) (thor_dead_messages_pending) > 0
        labels: { severity: warning }
        annotations:
          summary: Messages{{ with $labels.topic }} of {{ . }}{{ end }} could not be decoded, and were published to the dead-letter topic.

      - alert: ThorSlotGrowing
        expr: max by (job, source) (thor_slot_lag_bytes) > 2 ^ 30
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: The replication slot of {{ $labels.source }} is {{ $value | humanize1024 }}B behind.

      - alert: ThorSlotUnread
        expr: max by (job, source) (thor_slot_active) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No router or connector is reading the changes of {{ $labels.source }}.

      - alert: ThorLostChanges
        expr: time() - (max by (job, stream) (thor_lost_changes_timestamp_seconds) > 0) < 3600
        labels: { severity: critical }
        annotations:
          summary: Changes of {{ $labels.stream }} were permanently lost, so Thor rebuilds the affected documents.

      - alert: ThorMassRemoval
        expr: |
          sum by (job, view, output) (increase(thor_removals_total[1h])) >= 10
          and sum by (job, view, output) (increase(thor_removals_total[1h]))
            > 0.2 * max by (job, view, output) (max_over_time(thor_live_documents[1h]))
        labels: { severity: critical }
        annotations:
          summary: Over 20% of the documents of {{ $labels.output }} were removed within an hour.

      - alert: ThorSourceClockSteppedBack
        expr: sum by (job, view) (increase(thor_clock_corrections_total[10m])) > 0
        labels: { severity: warning }
        annotations:
          summary: The source's clock stepped back, and documents of {{ $labels.view }} were rebuilt.

      - alert: ThorDrift
        expr: |
          sum by (job, view) (max by (job, view, kind) (thor_drift_documents)) > 0
          and time() - max by (job, view) (thor_audit_timestamp_seconds) < 3600
          or time() - (max by (job, view) (thor_drift_timestamp_seconds) > 0) < 3600
        labels: { severity: warning }
        annotations:
          summary: An audit found documents of {{ $labels.view }} that differ from a fresh build.
