# docs/monitoring.md says what to do about each.
groups:
  - name: lymphlens
    rules:
      - alert: LymphLensDown
        expr: absent(up{job="lymphlens"} == 1)
        for: 5m
        labels: { severity: critical }
        annotations: { summary: The service does not answer. }
      - alert: LymphLensDatabaseDown
        expr: lymphlens_database_up == 0
        for: 5m
        labels: { severity: critical }
        annotations: { summary: The database does not answer. }
      - alert: LymphLensQueueStalled
        expr: >-
          lymphlens_queue_age_seconds > 900
          unless on (job, instance) sum by (job, instance) (increase(lymphlens_slides_total{outcome!="skipped"}[15m])) > 0
        for: 5m
        labels: { severity: critical }
        annotations: { summary: "Slides are waiting, and none has finished for 15 minutes." }
      - alert: LymphLensSlidesFailing
        expr: increase(lymphlens_slides_total{outcome="failed"}[1h]) > 0
        labels: { severity: warning }
        annotations: { summary: A slide was set aside because its analysis kept failing. }
      - alert: LymphLensScannerSilent
        expr: time() - lymphlens_scanner_last_slide_timestamp_seconds > 72 * 3600
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.scanner }} has sent nothing for three days." }
      - alert: LymphLensFallenBackToCpu
        expr: lymphlens_cpu_fallback == 1
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.worker }} has a GPU, and runs on the CPU." }
      - alert: LymphLensDeliveryFailing
        expr: lymphlens_outbox_age_seconds > 900
        labels: { severity: critical }
        annotations: { summary: "A report has waited 15 minutes to reach {{ $labels.destination }}." }
      - alert: LymphLensDeliveryRejected
        expr: lymphlens_outbox_rejected > 0
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.destination }} has rejected a report." }
      - alert: LymphLensLookUpFailing
        expr: lymphlens_look_up_age_seconds > 900
        for: 5m
        labels: { severity: critical }
        annotations: { summary: New reports cannot be signed until the FHIR server answers. }
      - alert: LymphLensDiskLow
        expr: lymphlens_disk_free_bytes - lymphlens_disk_reserve_bytes < 0.1 * lymphlens_disk_size_bytes
        for: 15m
        labels: { severity: warning }
        annotations: { summary: Less than a tenth of the disk is left before intake stops. }
      - alert: LymphLensDiskFull
        expr: lymphlens_disk_free_bytes <= lymphlens_disk_reserve_bytes
        labels: { severity: critical }
        annotations: { summary: Slides are refused because the disk is full. }
      - alert: LymphLensDrift
        expr: abs(lymphlens_scanner_drift) > 1
        for: 1h
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.quantity }} has shifted on {{ $labels.scanner }}." }
      - alert: LymphLensAuditShrank
        expr: resets(lymphlens_audit_entries_total[1h]) > 0
        labels: { severity: critical }
        annotations: { summary: The audit trail has lost entries. }
