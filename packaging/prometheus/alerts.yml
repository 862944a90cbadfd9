# Alerts for Tenure. They take one scrape job to be one cluster, and expect its name to start with
# "tenure". Every node reports the whole cluster, so those rules are reduced to one alert a job.
groups:
  - name: tenure-nodes
    rules:
      - alert: TenureUnreachable
        expr: up{job=~"tenure.*"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer. See its log, and `tenure status`."
      # The rules below need a node that answers, so they are all silent in this case.
      - alert: TenureAllUnreachable
        expr: max by (job) (up{job=~"tenure.*"}) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No node answers, so perhaps nothing runs. See `tenure status`."
      - alert: TenureCutOff
        expr: tenure_healthy == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach the store, and runs nothing. Run `tenure doctor` there."
      - alert: TenureNoCoordinator
        expr: max by (job) (tenure_is_leader{lease="tenure/coordinator"}) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No node coordinates, so failed work does not move. See `tenure status`."
      - alert: TenureServiceDown
        expr: max by (job) (sum by (job, instance) (tenure_services{state!~"running|stopped"})) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Services that should run and do not: {{ $value }}. `tenure service list` says why."
      - alert: TenureLeaseLost
        expr: increase(tenure_leases_lost_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} lost a lease that it meant to keep. See its log."
      - alert: TenureSlowStore
        # A twentieth of the default ttl.
        expr: histogram_quantile(0.99, rate(tenure_renewal_duration_seconds_bucket[5m])) > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The heartbeats of {{ $labels.instance }} are slow. Run `tenure doctor` there."

  - name: tenure-cron
    rules:
      - alert: TenureJobOverdue
        expr: max by (job, name) (tenure_job_overdue_seconds) > 120
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The job {{ $labels.name }} should have started. See `tenure cron list`."
      - alert: TenureCrontabUnserved
        expr: max by (job) (tenure_crontab_nodes) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No node that takes work has the crontab in force. See `tenure cron list`."

  - name: tenure-queues
    rules:
      - alert: TenureQueuesUnowned
        expr: max by (job, group) (tenure_queue_group_owned) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No node owns the queues of {{ $labels.group }}. See `tenure status`."
      - alert: TenureQueueStalled
        expr: |
          min_over_time(tenure_queue_waiting{destination!~".*[.]dead(@.*)?"}[15m]) > 0
            and increase(tenure_queue_acknowledged_total[15m]) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Nobody takes the messages of {{ $labels.destination }}. See `tenure queue list`."
      - alert: TenureDeadLetters
        expr: tenure_queue_waiting{destination=~".*[.]dead(@.*)?"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.destination }} has messages. See `tenure queue peek` and `redrive`."
      - alert: TenureQueueDamaged
        expr: tenure_queue_damaged_records > 0
        labels: {severity: critical}
        annotations:
          summary: "A stored record of {{ $labels.destination }} is damaged. `tenure queue list` names it."
