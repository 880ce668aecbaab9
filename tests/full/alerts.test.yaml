# For `promtool test rules`. Each rule has a series that must raise it and, where it has a threshold, one that must not.
rule_files: [../../helm/vocfleet/files/alerts.yaml]
evaluation_interval: 1m

tests:
  - name: a service is down when its last replica is, or has gone
    interval: 1m
    input_series:
      - {series: 'up{job="vocfleet", component="hub", instance="a"}', values: 1x10}
      - {series: 'up{job="vocfleet", component="hub", instance="b"}', values: 0x10}
      - {series: 'up{job="vocfleet", component="calibration"}', values: 1x4 0x5}
      - {series: 'up{job="vocfleet", component="filter-lifecycle"}', values: 1x10}
      - {series: 'up{job="vocfleet", component="surrogate-predictor"}', values: 1x10}
      - {series: 'up{job="vocfleet", component="optimizer"}', values: 1x7 0 1 1}
      - {series: 'up{job="vocfleet", component="historian"}', values: 1x4 stale}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 6m, exp_samples: []}
      - expr: count without (alertstate, severity, job) (ALERTS{alertstate="firing"})
        eval_time: 9m
        exp_samples:
          - {labels: '{alertname="VocfleetServiceDown", component="calibration"}', value: 1}
          - {labels: '{alertname="VocfleetServiceDown", component="historian"}', value: 1}

  - name: the servers
    interval: 1m
    input_series:
      - {series: 'vocfleet_database_up{job="vocfleet", component="hub"}', values: 1x9 0x20}
      - {series: 'vocfleet_database_up{job="vocfleet", component="optimizer"}', values: 1 0 1x30}
      - {series: 'vocfleet_bus_errors_total{job="vocfleet"}', values: 0 40x9 40+120x20}
      - {series: 'vocfleet_task_failing{job="vocfleet", component="historian", task="a"}', values: 1x30}
      - {series: 'vocfleet_task_failing{job="vocfleet", component="historian", task="b"}', values: 1x10 0x20}
    promql_expr_test:
      - expr: &others count without (alertstate, severity, job) (ALERTS{alertstate="firing", alertname!="VocfleetServiceDown"})
        eval_time: 9m
        exp_samples: []
      - expr: *others
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="VocfleetDatabaseDown", component="hub"}', value: 1}
          - {labels: '{alertname="VocfleetRedisDown"}', value: 1}
          - {labels: '{alertname="VocfleetTaskFailing", component="historian", task="a"}', value: 1}

  - name: messages that keep failing, which are tried every ten minutes, and not one that failed once
    interval: 1m
    input_series:
      - {series: 'vocfleet_notices_failed_total{job="vocfleet"}', values: 0x4 1x39 2x9 3x9 4x9}
    promql_expr_test:
      - {expr: *others, eval_time: 18m, exp_samples: []}
      - {expr: *others, eval_time: 70m, exp_samples: [{labels: '{alertname="VocfleetAlarmsUndelivered"}', value: 1}]}

  - name: a backlog's burst is no drop afterwards, but losing most sites is
    interval: 1m
    input_series:
      - series: vocfleet_scans_stored_total{job="vocfleet"}
        values: 0+1000x120 1000000+1000x120 1120000+300x60
    promql_expr_test:
      - {expr: *others, eval_time: 3h, exp_samples: []}
      - expr: *others
        eval_time: 4h30m
        exp_samples: [{labels: '{alertname="VocfleetScansDropped"}', value: 1}]

  - name: the stages
    interval: 1m
    input_series:
      - {series: 'vocfleet_stage_checkpoint_lag_seconds{job="vocfleet", stage="behind"}', values: 0+60x30}
      - {series: 'vocfleet_stage_checkpoint_lag_seconds{job="vocfleet", stage="well"}', values: 75x30}
      - {series: 'vocfleet_stage_restarts_total{job="vocfleet", stage="stuck"}', values: 0+100x30}
      - {series: 'vocfleet_stage_restarts_total{job="vocfleet", stage="well"}', values: 0x14 8x15}
      - {series: 'vocfleet_stage_skipped_total{job="vocfleet", stage="lately"}', values: 0x14 1x15}
      - {series: 'vocfleet_stage_skipped_total{job="vocfleet", stage="well"}', values: 0 1x29}
      - {series: 'vocfleet_sites_set_aside{job="vocfleet"}', values: 0x9 2x20}
      # Prometheus 3 writes the bound so, and Prometheus 2 as "1".
      - {series: 'vocfleet_stage_delay_seconds_bucket{job="vocfleet", stage="calibration", le="1.0"}', values: 0+90x30}
      - {series: 'vocfleet_stage_delay_seconds_count{job="vocfleet", stage="calibration"}', values: 0+100x30}
    promql_expr_test:
      - expr: *others
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="VocfleetStageBehind", stage="behind"}', value: 1}
          - {labels: '{alertname="VocfleetStageRestarting", stage="stuck"}', value: 1}
          - {labels: '{alertname="VocfleetRecordsSkipped", stage="lately"}', value: 1}
          - {labels: '{alertname="VocfleetReadingsSlow"}', value: 1}
          - {labels: '{alertname="VocfleetSiteSetAside"}', value: 1}

  - name: a certificate is due two weeks before it expires
    interval: 1m
    input_series:
      - {series: 'vocfleet_certificate_remaining_seconds{job="vocfleet", component="hub"}', values: 1200000x30}
      - {series: 'vocfleet_certificate_remaining_seconds{job="vocfleet", component="historian"}', values: 1300000x30}
    promql_expr_test:
      - expr: *others
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="VocfleetCertificateExpiring", component="hub"}', value: 1}

  - name: a caller's mistakes are no failures, and quick readings are not slow
    interval: 1m
    input_series:
      - {series: 'vocfleet_rpc_duration_seconds_count{job="vocfleet", component="hub", code="Ok"}', values: 0+900x30}
      - {series: 'vocfleet_rpc_duration_seconds_count{job="vocfleet", component="hub", code="NotFound"}', values: 0+900x30}
      - {series: 'vocfleet_rpc_duration_seconds_count{job="vocfleet", component="hub", code="Unavailable"}', values: 0+9x30}
      - {series: 'vocfleet_rpc_duration_seconds_count{job="vocfleet", component="hub", code="Unauthenticated"}', values: 0+90x30}
      - {series: 'vocfleet_rpc_duration_seconds_count{job="vocfleet", component="hub", code="PermissionDenied"}', values: 0+9x30}
      - {series: 'vocfleet_rpc_duration_seconds_count{job="vocfleet", component="historian", code="Ok"}', values: 0+90x30}
      - {series: 'vocfleet_rpc_duration_seconds_count{job="vocfleet", component="historian", code="Internal"}', values: 0+10x30}
      - {series: 'vocfleet_stage_delay_seconds_bucket{job="vocfleet", stage="calibration", le="1"}', values: 0+99x30}
      - {series: 'vocfleet_stage_delay_seconds_count{job="vocfleet", stage="calibration"}', values: 0+100x30}
    promql_expr_test:
      - expr: *others
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="VocfleetCallsFailing", component="historian"}', value: 1}
          - {labels: '{alertname="VocfleetCallsRefused", code="Unauthenticated"}', value: 1}
