# promtool test rules alerts.test.yml
# Each alert is quiet at first, and then fires once.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="tenure", instance="a"}', values: 1x4 0x10}
      - {series: 'up{job="tenure", instance="b"}', values: 1x15}
      - {series: 'up{job="other"}', values: 0x15}
    alert_rule_test:
      - {alertname: TenureUnreachable, eval_time: 6m}
      - alertname: TenureUnreachable
        eval_time: 8m
        exp_alerts:
          - exp_labels: {job: tenure, instance: a, severity: warning}
            exp_annotations:
              summary: "a does not answer. See its log, and `tenure status`."

  - interval: 1m
    input_series:
      - {series: 'up{job="tenure", instance="a"}', values: 0x15}
      - {series: 'up{job="tenure", instance="b"}', values: 1x4 0x10}
      - {series: 'up{job="other"}', values: 0x15}
    alert_rule_test:
      - {alertname: TenureAllUnreachable, eval_time: 4m}
      - alertname: TenureAllUnreachable
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: tenure, severity: critical}
            exp_annotations:
              summary: "No node answers, so perhaps nothing runs. See `tenure status`."

  - interval: 1m
    input_series:
      - {series: 'tenure_healthy{job="tenure", instance="a"}', values: 1 0 1 1 1 0x10}
      - {series: 'tenure_healthy{job="tenure", instance="b"}', values: 1x15}
    alert_rule_test:
      - {alertname: TenureCutOff, eval_time: 1m}
      - alertname: TenureCutOff
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: tenure, instance: a, severity: critical}
            exp_annotations:
              summary: "a cannot reach the store, and runs nothing. Run `tenure doctor` there."

  - interval: 1m
    input_series:
      - {series: 'tenure_is_leader{job="tenure", instance="a", lease="tenure/coordinator"}', values: 1x4 0x10}
      - {series: 'tenure_is_leader{job="tenure", instance="b", lease="tenure/coordinator"}', values: 0x15}
      - {series: 'tenure_is_leader{job="tenure", instance="b", lease="relay"}', values: 1x15}
    alert_rule_test:
      - {alertname: TenureNoCoordinator, eval_time: 4m}
      - alertname: TenureNoCoordinator
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: tenure, severity: critical}
            exp_annotations:
              summary: "No node coordinates, so failed work does not move. See `tenure status`."

  - interval: 1m
    input_series:
      - {series: 'tenure_services{job="tenure", instance="a", state="stopped"}', values: 2x20}
      - {series: 'tenure_services{job="tenure", instance="a", state="unplaced"}', values: 0x6 1x13}
      - {series: 'tenure_services{job="tenure", instance="b", state="unplaced"}', values: 0x6 1x13}
    alert_rule_test:
      - {alertname: TenureServiceDown, eval_time: 8m}
      - alertname: TenureServiceDown
        eval_time: 13m
        exp_alerts:
          - exp_labels: {job: tenure, severity: critical}
            exp_annotations:
              summary: "Services that should run and do not: 1. `tenure service list` says why."

  - interval: 1m
    input_series:
      - {series: 'tenure_leases_lost_total{job="tenure", instance="a"}', values: 3x4 4x10}
    alert_rule_test:
      - {alertname: TenureLeaseLost, eval_time: 4m}
      - alertname: TenureLeaseLost
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: tenure, instance: a, severity: warning}
            exp_annotations:
              summary: "a lost a lease that it meant to keep. See its log."

  - interval: 1m
    input_series:
      - {series: 'tenure_renewal_duration_seconds_bucket{job="tenure", instance="a", le="0.256"}', values: 0+30x9 270x15}
      - {series: 'tenure_renewal_duration_seconds_bucket{job="tenure", instance="a", le="1.024"}', values: 0+30x25}
      - {series: 'tenure_renewal_duration_seconds_bucket{job="tenure", instance="a", le="+Inf"}', values: 0+30x25}
    alert_rule_test:
      - {alertname: TenureSlowStore, eval_time: 9m}
      - alertname: TenureSlowStore
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: tenure, instance: a, severity: warning}
            exp_annotations:
              summary: "The heartbeats of a are slow. Run `tenure doctor` there."

  - interval: 1m
    input_series:
      - {series: 'tenure_job_overdue_seconds{job="tenure", instance="a", name="backup"}', values: 0+60x10}
      - {series: 'tenure_job_overdue_seconds{job="tenure", instance="b", name="backup"}', values: 0+60x10}
    alert_rule_test:
      - {alertname: TenureJobOverdue, eval_time: 2m}
      - alertname: TenureJobOverdue
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: tenure, name: backup, severity: warning}
            exp_annotations:
              summary: "The job backup should have started. See `tenure cron list`."

  - interval: 1m
    input_series:
      - {series: 'tenure_crontab_nodes{job="tenure", instance="a"}', values: 2x4 0x10}
    alert_rule_test:
      - {alertname: TenureCrontabUnserved, eval_time: 5m}
      - alertname: TenureCrontabUnserved
        eval_time: 8m
        exp_alerts:
          - exp_labels: {job: tenure, severity: critical}
            exp_annotations:
              summary: "No node that takes work has the crontab in force. See `tenure cron list`."

  - interval: 1m
    input_series:
      - {series: 'tenure_queue_waiting{job="tenure", instance="a", destination="/queue/idle"}', values: 5x40}
      - {series: 'tenure_queue_acknowledged_total{job="tenure", instance="a", destination="/queue/idle"}', values: 7x40}
      - {series: 'tenure_queue_waiting{job="tenure", instance="a", destination="/queue/busy"}', values: 5x40}
      - {series: 'tenure_queue_acknowledged_total{job="tenure", instance="a", destination="/queue/busy"}', values: 0+1x40}
      - {series: 'tenure_queue_waiting{job="tenure", instance="a", destination="/queue/idle.dead"}', values: 5x40}
      - {series: 'tenure_queue_acknowledged_total{job="tenure", instance="a", destination="/queue/idle.dead"}', values: 0x40}
    alert_rule_test:
      - {alertname: TenureQueueStalled, eval_time: 10m}
      - alertname: TenureQueueStalled
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: tenure, instance: a, destination: /queue/idle, severity: warning}
            exp_annotations:
              summary: "Nobody takes the messages of /queue/idle. See `tenure queue list`."

  - interval: 1m
    input_series:
      - {series: 'tenure_queue_waiting{job="tenure", instance="a", destination="/queue/jobs"}', values: 9x15}
      - {series: 'tenure_queue_waiting{job="tenure", instance="a", destination="/queue/jobs.dead@billing"}', values: 0x5 1x9}
    alert_rule_test:
      - {alertname: TenureDeadLetters, eval_time: 7m}
      - alertname: TenureDeadLetters
        eval_time: 12m
        exp_alerts:
          - exp_labels: {job: tenure, instance: a, destination: /queue/jobs.dead@billing, severity: warning}
            exp_annotations:
              summary: "/queue/jobs.dead@billing has messages. See `tenure queue peek` and `redrive`."

  - interval: 1m
    input_series:
      - {series: 'tenure_queue_damaged_records{job="tenure", instance="a", destination="/queue/jobs"}', values: 0x4 1x5}
    alert_rule_test:
      - {alertname: TenureQueueDamaged, eval_time: 4m}
      - alertname: TenureQueueDamaged
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: tenure, instance: a, destination: /queue/jobs, severity: critical}
            exp_annotations:
              summary: "A stored record of /queue/jobs is damaged. `tenure queue list` names it."

  - interval: 1m
    input_series:
      - {series: 'tenure_queue_group_owned{job="tenure", instance="a", group="billing"}', values: 0x9}
      - {series: 'tenure_queue_group_owned{job="tenure", instance="b", group="billing"}', values: 1x4 0x4}
    alert_rule_test:
      - {alertname: TenureQueuesUnowned, eval_time: 5m}
      - alertname: TenureQueuesUnowned
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: tenure, group: billing, severity: critical}
            exp_annotations:
              summary: "No node owns the queues of billing. See `tenure status`."
