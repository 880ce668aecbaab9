global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [/etc/vocfleet/alerts.yaml]

scrape_configs:
  - job_name: vocfleet
    # By DNS, so that each replica of a scaled service is found.
    dns_sd_configs:
      - names: [hub, calibration, filter-lifecycle, surrogate-predictor, optimizer, historian]
        type: A
        port: 9400
    relabel_configs:
      - {source_labels: [__meta_dns_name], target_label: component}
