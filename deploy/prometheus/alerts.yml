# Each alert has an entry of the same name in docs/monitoring.md.
#
# Every process reports the same queue gauges, so these rules take their max.
# Counters hold one process's own work, so they are summed.

groups:
  - name: countersign
    rules:
      - alert: CountersignProcessDown
        expr: up{job="countersign"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."
          runbook: docs/monitoring.md#countersignprocessdown

      - alert: CountersignRoleMissing
        expr: |
          absent(countersign_role{role="review-service"})
          or absent(countersign_role{role="review-projector"})
          or absent(countersign_role{role="effect-worker"})
          or absent(countersign_role{role="reconciler"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No process runs {{ $labels.role }}."
          runbook: docs/monitoring.md#countersignrolemissing

      - alert: CountersignUnknownOutcome
        expr: max by (tenant) (countersign_unknown_oldest_seconds) > 900
        labels: {severity: critical}
        annotations:
          summary: "An outcome in {{ $labels.tenant }} has been unknown for over 15 minutes."
          runbook: docs/monitoring.md#countersignunknownoutcome

      - alert: CountersignDispatchOverdue
        expr: max by (tenant) (countersign_dispatch_overdue_seconds) > 300
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Approved operations in {{ $labels.tenant }} are not being run."
          runbook: docs/monitoring.md#countersigndispatchoverdue

      - alert: CountersignReviewWaiting
        expr: max by (tenant) (countersign_queue_oldest_seconds{status=~"pending|claimed|escalated"}) > 12 * 3600
        labels: {severity: warning}
        annotations:
          summary: "A review in {{ $labels.tenant }} has waited for over 12 hours."
          runbook: docs/monitoring.md#countersignreviewwaiting

      - alert: CountersignAttemptsFailing
        expr: |
          sum(rate(countersign_outcomes_total{outcome!="succeeded"}[10m]))
          / sum(rate(countersign_outcomes_total[10m])) > 0.2
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Over a fifth of attempts do not succeed."
          runbook: docs/monitoring.md#countersignattemptsfailing

      - alert: CountersignOperationsBlocked
        expr: sum by (cause) (increase(countersign_denials_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Operations were blocked: {{ $labels.cause }}."
          runbook: docs/monitoring.md#countersignoperationsblocked

      - alert: CountersignCallersRefused
        expr: sum(rate(countersign_refusals_total{code=~"unauthenticated|forbidden|not_found|denied"}[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Callers are denied more than once a second."
          runbook: docs/monitoring.md#countersigncallersrefused

      - alert: CountersignCommandsFailing
        expr: sum by (code) (rate(countersign_refusals_total{code=~"busy|unavailable"}[5m])) > 0.1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Commands are answered with {{ $labels.code }}."
          runbook: docs/monitoring.md#countersigncommandsfailing

      - alert: CountersignAppendsSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(countersign_append_seconds_bucket[5m]))) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One append in a hundred takes over half a second."
          runbook: docs/monitoring.md#countersignappendsslow

      - alert: CountersignConflictsHigh
        expr: |
          sum(rate(countersign_cas_conflicts_total[5m])) > 1
          and sum(rate(countersign_cas_conflicts_total[5m])) > 0.25 * sum(rate(countersign_events_total[5m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Many appends lose their compare-and-swap."
          runbook: docs/monitoring.md#countersignconflictshigh

      - alert: CountersignProjectorLagging
        expr: |
          max by (tenant) (
            countersign_projector_lag_events > 10000
            or (countersign_projector_lag_events > 0 and resets(countersign_projector_lag_events[5m]) == 0)
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The index of {{ $labels.tenant }} is far behind its log, or stuck."
          runbook: docs/monitoring.md#countersignprojectorlagging

      - alert: CountersignQuarantine
        expr: max by (tenant) (countersign_quarantined_operations) > 0
        labels: {severity: critical}
        annotations:
          summary: "The history of an operation in {{ $labels.tenant }} does not verify."
          runbook: docs/monitoring.md#countersignquarantine

      - alert: CountersignControlBroken
        expr: max by (tenant) (countersign_control_broken) == 1
        labels: {severity: critical}
        annotations:
          summary: "The control chain of {{ $labels.tenant }} cannot be trusted, so nothing is decided."
          runbook: docs/monitoring.md#countersigncontrolbroken

      - alert: CountersignControlSkipped
        expr: max(increase(countersign_control_skipped_total[1h])) > 0
        labels: {severity: critical}
        annotations:
          summary: "A control message did not verify."
          runbook: docs/monitoring.md#countersigncontrolskipped

      - alert: CountersignRecoveryMode
        expr: max by (tenant) (countersign_recovery_mode) == 1
        labels: {severity: critical}
        annotations:
          summary: "The log of {{ $labels.tenant }} has lost events, and an operator has to recover it."
          runbook: docs/monitoring.md#countersignrecoverymode

      - alert: CountersignCheckpointStale
        expr: max(countersign_checkpoint_age_seconds) > 900
        labels: {severity: warning}
        annotations:
          summary: "No checkpoint has been written for 15 minutes."
          runbook: docs/monitoring.md#countersigncheckpointstale

      - alert: CountersignStorageFilling
        expr: min(predict_linear(countersign_storage_free_bytes[6h], 24 * 3600)) < 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "At this rate the store is full within a day."
          runbook: docs/monitoring.md#countersignstoragefilling

      - alert: CountersignStorageLow
        expr: max(countersign_storage_low) == 1
        labels: {severity: critical}
        annotations:
          summary: "New proposals and attempts are refused for lack of room."
          runbook: docs/monitoring.md#countersignstoragelow

      - alert: CountersignNotificationsDelayed
        expr: max by (tenant, project, channel) (countersign_notification_delay_seconds) > 300
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Channel {{ $labels.channel }} of {{ $labels.tenant }}/{{ $labels.project }} is over 5 minutes behind."
          runbook: docs/monitoring.md#countersignnotificationsdelayed
