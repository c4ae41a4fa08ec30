# For `promtool test rules`. Each case has a series that must fire its alert, and one that must not.
rule_files: [../../helm/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="lymphlens"}', values: 1x10 0x200 }
      - { series: 'lymphlens_database_up', values: 1x10 0x200 }
      - { series: 'lymphlens_queue_age_seconds{instance="stalled"}', values: 0+60x200 }
      - { series: 'lymphlens_slides_total{instance="stalled",outcome="skipped"}', values: 0+1x200 }
      - { series: 'lymphlens_queue_age_seconds{instance="busy"}', values: 0+60x200 }
      - { series: 'lymphlens_slides_total{instance="busy",outcome="analysed"}', values: 0+1x200 }
      - { series: 'lymphlens_slides_total{instance="busy",outcome="failed"}', values: 0x60 1x200 }
      - { series: 'lymphlens_scanner_last_slide_timestamp_seconds{scanner="silent"}', values: -258000+0x200 }
      - { series: 'lymphlens_scanner_last_slide_timestamp_seconds{scanner="in use"}', values: 0+60x200 }
      - { series: 'lymphlens_cpu_fallback{worker="fallen"}', values: 0x10 1x200 }
      - { series: 'lymphlens_cpu_fallback{worker="sound"}', values: 0x200 }
      - { series: 'lymphlens_outbox_age_seconds{destination="fhir"}', values: 0+60x200 }
      - { series: 'lymphlens_outbox_age_seconds{destination="pacs"}', values: 30x200 }
      - { series: 'lymphlens_outbox_rejected{destination="pacs"}', values: 0x10 1x200 }
      - { series: 'lymphlens_look_up_age_seconds', values: 0+60x200 }
      - { series: 'lymphlens_disk_free_bytes', values: 500x10 50x60 2x200 }
      - { series: 'lymphlens_disk_reserve_bytes', values: 2x200 }
      - { series: 'lymphlens_disk_size_bytes', values: 1000x200 }
      - { series: 'lymphlens_scanner_drift{scanner="faded",quantity="eosin"}', values: 0x10 -2+0x200 }
      - { series: 'lymphlens_scanner_drift{scanner="steady",quantity="eosin"}', values: 0.3x200 }
      - { series: 'lymphlens_audit_entries_total', values: 100+1x60 50x200 }
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 9m
        exp_samples: []
      - expr: max by (alertname, instance, scanner, worker, destination) (ALERTS{alertstate="firing"})
        eval_time: 90m
        exp_samples:
          - { value: 1, labels: '{alertname="LymphLensDown"}' }
          - { value: 1, labels: '{alertname="LymphLensDatabaseDown"}' }
          - { value: 1, labels: '{alertname="LymphLensQueueStalled",instance="stalled"}' }
          - { value: 1, labels: '{alertname="LymphLensSlidesFailing",instance="busy"}' }
          - { value: 1, labels: '{alertname="LymphLensScannerSilent",scanner="silent"}' }
          - { value: 1, labels: '{alertname="LymphLensFallenBackToCpu",worker="fallen"}' }
          - { value: 1, labels: '{alertname="LymphLensDeliveryFailing",destination="fhir"}' }
          - { value: 1, labels: '{alertname="LymphLensDeliveryRejected",destination="pacs"}' }
          - { value: 1, labels: '{alertname="LymphLensLookUpFailing"}' }
          - { value: 1, labels: '{alertname="LymphLensDiskLow"}' }
          - { value: 1, labels: '{alertname="LymphLensDiskFull"}' }
          - { value: 1, labels: '{alertname="LymphLensDrift",scanner="faded"}' }
          - { value: 1, labels: '{alertname="LymphLensAuditShrank"}' }
