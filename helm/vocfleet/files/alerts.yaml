# Each selector says job="vocfleet", which the chart replaces with its release's own job.
groups:
  - name: vocfleet
    rules:
      - alert: VocfleetServiceDown
        expr: |
          max by (job, component) (up{job="vocfleet"}) == 0
          or absent(up{job="vocfleet", component="hub"})
          or absent(up{job="vocfleet", component="calibration"})
          or absent(up{job="vocfleet", component="filter-lifecycle"})
          or absent(up{job="vocfleet", component="surrogate-predictor"})
          or absent(up{job="vocfleet", component="optimizer"})
          or absent(up{job="vocfleet", component="historian"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica of {{ $labels.component }} answers
          action: >-
            Read its last log lines and its pod's events: look for a refused setting, an unreachable database or a
            memory limit. Scans wait in the gateways' spools or in the journal, and it catches up by itself.
            While the historian is down, nobody is told of any site's alarms.

      - alert: VocfleetDatabaseDown
        expr: max by (job, component) (vocfleet_database_up{job="vocfleet"}) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.component }} cannot reach PostgreSQL"
          action: >-
            Check the server, its disk and its connection limit. If only one service is affected, its own connections
            are all busy: look in pg_stat_activity, and raise VOCFLEET_DATABASE_CONNECTIONS. Gateways keep their
            scans meanwhile, and plants in closed loop go back to their PLCs.

      - alert: VocfleetRedisDown
        expr: sum by (job) (rate(vocfleet_bus_errors_total{job="vocfleet"}[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Redis does not answer
          action: >-
            The services read from PostgreSQL instead, seconds later and at more cost. Their logs give Redis's error.
            Restart or replace it; it holds nothing that must be kept.

      - alert: VocfleetScansDropped
        expr: |
          sum by (job) (rate(vocfleet_scans_stored_total{job="vocfleet"}[5m]))
          < 0.5 * quantile_over_time(0.5, sum by (job) (rate(vocfleet_scans_stored_total{job="vocfleet"}[5m]))[6h:5m])
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Fewer than half of the usual scans arrive
          action: >-
            Many sites at once points to the centre. From outside, check the hub's DNS name, load balancer and
            certificate; `vocfleet gateway check` on one box names the cause. Gateways send their backlog afterwards.
            This alert ends after three hours even if the scans stay away.

      - alert: VocfleetStageBehind
        expr: max by (job, stage) (vocfleet_stage_checkpoint_lag_seconds{job="vocfleet"}) > 300
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.stage }} is {{ $value | humanizeDuration }} behind"
          action: >-
            Its results and alarms are late, and the journal grows until it catches up. Start with the first stage
            that is behind, as the others wait for calibration. If its log says "going back to the checkpoint", mend
            that cause; if it is short of CPU, add replicas, up to the number of shards.

      - alert: VocfleetReadingsSlow
        expr: |
          sum by (job) (rate(vocfleet_stage_delay_seconds_bucket{job="vocfleet", stage="calibration", le=~"1|1.0"}[5m]))
          / sum by (job) (rate(vocfleet_stage_delay_seconds_count{job="vocfleet", stage="calibration"}[5m])) < 0.95
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Only {{ $value | humanizePercentage }} of readings are made within a second
          action: >-
            This is usual while gateways send a backlog. Otherwise check Redis, the CPU of calibration and the time
            that PostgreSQL takes to commit, and add calibration replicas.

      - alert: VocfleetStageRestarting
        expr: sum by (job, stage) (rate(vocfleet_stage_restarts_total{job="vocfleet"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.stage }} keeps going back to its checkpoint"
          action: >-
            Its log gives the shard and the error. Nothing is lost, but that shard's sites may stand still. Look
            at the database first: a fault of one site sets only that site aside.

      - alert: VocfleetSiteSetAside
        expr: max by (job) (vocfleet_sites_set_aside{job="vocfleet"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} sites are set aside, and get no results"
          action: >-
            `vocfleet alarm list` gives each site and its cause. Its data is kept, and it catches up once the cause is
            mended. After a rollback, a state that the later release wrote can be the cause: upgrade again.

      - alert: VocfleetRecordsSkipped
        expr: sum by (job, stage) (increase(vocfleet_stage_skipped_total{job="vocfleet"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.stage }} passed over records that it could not apply"
          action: >-
            An admin allowed this with `vocfleet site resume`. The log's "passed over a record" names the site and the
            error. That site's results have a gap; its scans are stored. Report the error as a bug.

      - alert: VocfleetCallsFailing
        expr: |
          sum by (job, component) (rate(vocfleet_rpc_duration_seconds_count{job="vocfleet", code=~"Unknown|Internal|Unavailable|DataLoss|DeadlineExceeded"}[5m]))
          / sum by (job, component) (rate(vocfleet_rpc_duration_seconds_count{job="vocfleet"}[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the calls to {{ $labels.component }} fail"
          action: >-
            The platform dashboard shows the method and the code. Unavailable at the hub means that it cannot reach
            PostgreSQL or the service that answers that method: check that service and its certificate.

      - alert: VocfleetCallsRefused
        expr: |
          sum by (job, code) (rate(vocfleet_rpc_duration_seconds_count{job="vocfleet", component="hub", code=~"Unauthenticated|PermissionDenied|ResourceExhausted"}[5m])) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The hub keeps refusing calls as {{ $labels.code }}
          action: >-
            ResourceExhausted is a token over its rate, or back-pressure from calibration or PostgreSQL. The others
            are a wrong, expired or revoked token, or someone guessing: compare `vocfleet token list` with the silent
            sites. A restored backup forgets the tokens that were made after it.

      - alert: VocfleetAlarmsUndelivered
        expr: sum by (job) (increase(vocfleet_notices_failed_total{job="vocfleet"}[15m])) > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: Alarms do not reach a recipient
          action: >-
            Someone is not being told of their sites' alarms. `vocfleet alarm recipient list` gives the last
            error: mend
            the address, or VOCFLEET_SMTP_URL if all mail fails. Messages are tried again for seven days.

      - alert: VocfleetCertificateExpiring
        expr: min by (job, component) (vocfleet_certificate_remaining_seconds{job="vocfleet"}) < 14 * 86400
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "The certificate of {{ $labels.component }} has less than two weeks left"
          action: >-
            Renew it: with helm upgrade if the chart made it, or with docker/prepare.sh and a restart under Compose.
            Once it has expired, gateways and the other services cannot connect.

      - alert: VocfleetTaskFailing
        expr: max by (job, component, task) (vocfleet_task_failing{job="vocfleet"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.task }} keeps failing in {{ $labels.component }}"
          action: >-
            The error is logged once, when the failures begin. Changes to partitions give way to a long backup or
            query; they are prepared a month ahead, after which nothing more can be archived.
