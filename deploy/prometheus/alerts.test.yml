# promtool test rules alerts.test.yml
# Each test checks one time at which the alert is inactive, and one at which it fires.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: ThorDown fires when every process is down, but not while one is up
    interval: 1m
    input_series:
      - { series: 'up{job="thor",instance="a"}', values: 0x20 }
      - { series: 'up{job="thor",instance="b"}', values: 1x4 0x15 }
    alert_rule_test:
      - { alertname: ThorDown, eval_time: 4m }
      - alertname: ThorDown
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: critical, job: thor }
            exp_annotations: { summary: "No Thor process is reachable." }

  - name: ThorDown fires when one cluster's targets disappear while another's are up
    interval: 1m
    input_series:
      - { series: 'up{job="thor/a"}', values: 1x20 }
      - { series: 'up{job="thor/b"}', values: 1x4 stale }
    alert_rule_test:
      - { alertname: ThorDown, eval_time: 4m }
      - alertname: ThorDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: critical, job: thor/b }
            exp_annotations: { summary: "No Thor process is reachable." }

  - name: ThorDown fires when Prometheus finds no process at all
    interval: 1m
    input_series:
      - { series: 'up{job="kafka"}', values: 1x20 }
    alert_rule_test:
      - { alertname: ThorDown, eval_time: 1m }
      - alertname: ThorDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: "No Thor process is reachable." }

  - name: ThorProcessDown fires when one process stays down
    interval: 1m
    input_series:
      - { series: 'up{job="thor/shop",instance="a"}', values: 0x20 }
      - { series: 'up{job="kafka",instance="k"}', values: 0x20 }
    alert_rule_test:
      - { alertname: ThorProcessDown, eval_time: 4m }
      - alertname: ThorProcessDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, job: thor/shop, instance: a }
            exp_annotations: { summary: "a is unreachable." }

  - name: ThorRoleMissing fires when the last process of a role exits
    interval: 1m
    input_series:
      - { series: 'thor_role{job="thor",instance="a",role="host"}', values: 0x20 }
      - { series: 'thor_role{job="thor",instance="b",role="host"}', values: 1x4 stale }
    alert_rule_test:
      - { alertname: ThorRoleMissing, eval_time: 6m }
      - alertname: ThorRoleMissing
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: critical, job: thor, role: host }
            exp_annotations: { summary: "No process has the role host." }

  - name: ThorLagging fires when lag is sustained, but not for a burst
    interval: 1m
    input_series:
      - { series: 'thor_lag_seconds{job="thor",reader="r"}', values: 90x3 0 90x15 }
    alert_rule_test:
      - { alertname: ThorLagging, eval_time: 8m }
      - alertname: ThorLagging
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: critical, job: thor }
            exp_annotations: { summary: "Live changes are 1m 30s behind." }

  - name: ThorLagging fires when the router is blocked
    interval: 1m
    input_series:
      - { series: 'thor_router_lag_seconds{job="thor",source="s"}', values: 45x20 }
      - { series: 'thor_lag_seconds{job="thor",reader="r"}', values: 0x20 }
    alert_rule_test:
      - { alertname: ThorLagging, eval_time: 4m }
      - alertname: ThorLagging
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical, job: thor }
            exp_annotations: { summary: "Live changes are 45s behind." }

  - name: ThorLagging fires when an actor has an old unprocessed change, but not for a backfill
    interval: 1m
    input_series:
      - { series: 'thor_oldest_work_seconds{job="thor",lane="backfill"}', values: 9000x20 }
      - { series: 'thor_oldest_work_seconds{job="thor",lane="live"}', values: 0x6 45x10 }
    alert_rule_test:
      - { alertname: ThorLagging, eval_time: 6m }
      - alertname: ThorLagging
        eval_time: 13m
        exp_alerts:
          - exp_labels: { severity: critical, job: thor }
            exp_annotations: { summary: "Live changes are 45s behind." }

  - name: ThorFanOutsLate fires when a fan-out is old, but not for a backfill
    interval: 1m
    input_series:
      - { series: 'thor_oldest_sweep_seconds{job="thor",lane="backfill"}', values: 9000x20 }
      - { series: 'thor_oldest_sweep_seconds{job="thor",lane="fanout"}', values: 0x6 1200x10 }
    alert_rule_test:
      - { alertname: ThorFanOutsLate, eval_time: 6m }
      - alertname: ThorFanOutsLate
        eval_time: 13m
        exp_alerts:
          - exp_labels: { severity: warning, job: thor }
            exp_annotations: { summary: "A fan-out or wake-up has been unfinished for 20m 0s." }

  - name: ThorStalled fires when a part stalled, even if it was restarted since
    interval: 1m
    input_series:
      - {
          series: 'thor_stalled_seconds{job="thor",instance="a",part="changes of catalog"}',
          values: _ _ 130 stale,
        }
    alert_rule_test:
      - { alertname: ThorStalled, eval_time: 15m }
      - alertname: ThorStalled
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: critical, job: thor, instance: a, part: changes of catalog }
            exp_annotations: { summary: 'On a, "changes of catalog" stalled without an error.' }

  - name: ThorPartFailing fires when a part keeps failing
    interval: 1m
    input_series:
      - { series: 'thor_failing_seconds{job="thor",part="cache"}', values: 0+60x10 }
    alert_rule_test:
      - { alertname: ThorPartFailing, eval_time: 2m }
      - alertname: ThorPartFailing
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: warning, job: thor, part: cache }
            exp_annotations: { summary: '"cache" has been failing for 3m 0s.' }

  - name: ThorDeadLetters fires when there are dead letters, counted once for all workers
    interval: 1m
    input_series:
      - { series: 'thor_dead_letters{job="thor",instance="a",view="product"}', values: 0x3 7x10 }
      - { series: 'thor_dead_letters{job="thor",instance="b",view="product"}', values: 0x3 7x10 }
    alert_rule_test:
      - { alertname: ThorDeadLetters, eval_time: 3m }
      - alertname: ThorDeadLetters
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, job: thor, view: product }
            exp_annotations: { summary: "7 documents of product are stale, and their retries are exhausted." }

  - name: ThorDeadMessages fires when a message was recently dead-lettered
    interval: 1m
    input_series:
      - { series: 'thor_dead_messages_total{job="thor",topic="stock"}', values: 0x3 1x50 }
    alert_rule_test:
      - { alertname: ThorDeadMessages, eval_time: 40m }
      - alertname: ThorDeadMessages
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, job: thor, topic: stock }
            exp_annotations:
              {
                summary: "Messages of stock could not be decoded, and were published to the dead-letter topic.",
              }

  - name: ThorSlotGrowing fires when the slot stays far behind
    interval: 1m
    input_series:
      - { series: 'thor_slot_lag_bytes{job="thor",source="catalog"}', values: 1000000x11 2147483648x15 }
    alert_rule_test:
      - { alertname: ThorSlotGrowing, eval_time: 15m }
      - alertname: ThorSlotGrowing
        eval_time: 23m
        exp_alerts:
          - exp_labels: { severity: critical, job: thor, source: catalog }
            exp_annotations: { summary: "The replication slot of catalog is 2GiB behind." }

  - name: ThorSlotUnread fires when no router reads the slot, but not during a failover
    interval: 1m
    input_series:
      - { series: 'thor_slot_active{job="thor",source="catalog"}', values: 1 0 1 1 0x10 }
    alert_rule_test:
      - { alertname: ThorSlotUnread, eval_time: 3m }
      - alertname: ThorSlotUnread
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: critical, job: thor, source: catalog }
            exp_annotations: { summary: "No router or connector is reading the changes of catalog." }

  - name: ThorLostChanges fires when changes were lost within the hour
    interval: 1m
    input_series:
      - {
          series: 'thor_lost_changes_timestamp_seconds{job="thor",stream="source:catalog"}',
          values: 0x3 240x80,
        }
      - { series: 'thor_lost_changes_timestamp_seconds{job="thor",stream="source:community"}', values: 0x80 }
    alert_rule_test:
      - { alertname: ThorLostChanges, eval_time: 70m }
      - alertname: ThorLostChanges
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: critical, job: thor, stream: "source:catalog" }
            exp_annotations:
              {
                summary: "Changes of source:catalog were permanently lost, so Thor rebuilds the affected documents.",
              }

  - name: ThorSurveyFailing fires when the query fails on every worker, but not while it succeeds on one
    interval: 1m
    input_series:
      - { series: 'thor_survey_up{job="thor",instance="a",survey="audits"}', values: 0x40 }
      - { series: 'thor_survey_up{job="thor",instance="b",survey="audits"}', values: 1x15 0x24 }
    alert_rule_test:
      - { alertname: ThorSurveyFailing, eval_time: 15m }
      - alertname: ThorSurveyFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: warning, job: thor, survey: audits }
            exp_annotations:
              { summary: 'The metrics query "audits" fails on every worker, so its alerts cannot fire.' }

  - name: ThorDrift fires when an audit found drift within the hour
    interval: 1m
    input_series:
      - { series: 'thor_drift_documents{job="thor",instance="a",view="product",kind="extra"}', values: 2x80 }
      - { series: 'thor_drift_documents{job="thor",instance="b",view="product",kind="extra"}', values: 2x80 }
      - {
          series: 'thor_drift_documents{job="thor",instance="a",view="product",kind="missing"}',
          values: 1x80,
        }
      - { series: 'thor_audit_timestamp_seconds{job="thor",view="product"}', values: 1x80 }
    alert_rule_test:
      - { alertname: ThorDrift, eval_time: 70m }
      - alertname: ThorDrift
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: warning, job: thor, view: product }
            exp_annotations:
              { summary: "An audit found documents of product that differ from a fresh build." }

  - name: ThorDrift fires when the background audit found drift within the hour
    interval: 1m
    input_series:
      - { series: 'thor_drift_timestamp_seconds{job="thor",view="product"}', values: 1x80 }
      - { series: 'thor_drift_timestamp_seconds{job="thor",view="qna"}', values: 0x80 }
    alert_rule_test:
      - { alertname: ThorDrift, eval_time: 70m }
      - alertname: ThorDrift
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: warning, job: thor, view: product }
            exp_annotations:
              { summary: "An audit found documents of product that differ from a fresh build." }

  - name: ThorMassRemoval fires when a fifth of an output is removed, but not for steady turnover or a few documents
    interval: 1m
    input_series:
      - {
          series: 'thor_removals_total{job="thor",instance="a",view="product",output="products"}',
          values: 0x9 150x90,
        }
      - {
          series: 'thor_removals_total{job="thor",instance="b",view="product",output="products"}',
          values: 0x9 100x90,
        }
      - { series: 'thor_live_documents{job="thor",view="product",output="products"}', values: 1000x9 750x90 }
      - { series: 'thor_removals_total{job="thor",instance="a",view="qna",output="posts"}', values: 0+2x100 }
      - { series: 'thor_live_documents{job="thor",view="qna",output="posts"}', values: 1000x100 }
      - {
          series: 'thor_removals_total{job="thor",instance="a",view="deal",output="deals"}',
          values: 0x9 3x90,
        }
      - { series: 'thor_live_documents{job="thor",view="deal",output="deals"}', values: 4x9 1x90 }
    alert_rule_test:
      - { alertname: ThorMassRemoval, eval_time: 9m }
      - { alertname: ThorMassRemoval, eval_time: 80m }
      - alertname: ThorMassRemoval
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: critical, job: thor, view: product, output: products }
            exp_annotations: { summary: "Over 20% of the documents of products were removed within an hour." }

  - name: ThorSourceClockSteppedBack fires for 10 minutes after a correction
    interval: 1m
    input_series:
      - { series: 'thor_clock_corrections_total{job="thor",instance="a",view="product"}', values: 0x4 7x30 }
    alert_rule_test:
      - { alertname: ThorSourceClockSteppedBack, eval_time: 20m }
      - alertname: ThorSourceClockSteppedBack
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, job: thor, view: product }
            exp_annotations:
              { summary: "The source's clock stepped back, and documents of product were rebuilt." }

  - name: ThorDeadMessages keeps firing while a dead message is pending
    interval: 1m
    input_series:
      - { series: 'thor_dead_messages_total{job="thor",instance="a",topic="orders"}', values: 0 1x90 }
      - { series: 'thor_dead_messages_pending{job="thor",instance="b"}', values: 0 1x60 0x30 }
    alert_rule_test:
      - { alertname: ThorDeadMessages, eval_time: 70m }
      - alertname: ThorDeadMessages
        eval_time: 50m
        exp_alerts:
          - exp_labels: { severity: warning, job: thor }
            exp_annotations:
              { summary: "Messages could not be decoded, and were published to the dead-letter topic." }
