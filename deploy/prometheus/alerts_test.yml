# promtool test rules deploy/prometheus/alerts_test.yml
#
# The first test is a healthy deployment, in which nothing fires. Each other one fires one alert.

rule_files: [alerts.yml]

tests:
  - name: healthy
    interval: 1m
    input_series:
      - {series: 'up{job="countersign", instance="a"}', values: 1x40}
      - {series: 'countersign_role{job="countersign", instance="a", role="review-service"}', values: 1x40}
      - {series: 'countersign_role{job="countersign", instance="a", role="review-projector"}', values: 1x40}
      - {series: 'countersign_role{job="countersign", instance="a", role="effect-worker"}', values: 1x40}
      - {series: 'countersign_role{job="countersign", instance="a", role="reconciler"}', values: 1x40}
      - {series: 'countersign_unknown_oldest_seconds{job="countersign", instance="a", tenant="acme"}', values: 600x40}
      - {series: 'countersign_dispatch_overdue_seconds{job="countersign", instance="a", tenant="acme"}', values: 30x40}
      - {series: 'countersign_queue_oldest_seconds{job="countersign", instance="a", tenant="acme", status="pending"}', values: 3600x40}
      - {series: 'countersign_queue_oldest_seconds{job="countersign", instance="a", tenant="acme", status="approved"}', values: 90000x40}
      - {series: 'countersign_outcomes_total{job="countersign", instance="a", outcome="succeeded"}', values: 0+10x40}
      - {series: 'countersign_outcomes_total{job="countersign", instance="a", outcome="failed_before_send"}', values: 0+1x40}
      - {series: 'countersign_denials_total{job="countersign", instance="a", cause="policy_replaced"}', values: 3x40}
      - {series: 'countersign_refusals_total{job="countersign", instance="a", verb="get", code="not_found"}', values: 0+10x40}
      - {series: 'countersign_refusals_total{job="countersign", instance="a", verb="propose", code="busy"}', values: 0+1x40}
      - {series: 'countersign_append_seconds_bucket{job="countersign", instance="a", le="0.256"}', values: 0+100x40}
      - {series: 'countersign_append_seconds_bucket{job="countersign", instance="a", le="1.024"}', values: 0+100x40}
      - {series: 'countersign_append_seconds_bucket{job="countersign", instance="a", le="+Inf"}', values: 0+100x40}
      - {series: 'countersign_cas_conflicts_total{job="countersign", instance="a"}', values: 0+120x40}
      - {series: 'countersign_events_total{job="countersign", instance="a", type="intent"}', values: 0+1200x40}
      - {series: 'countersign_projector_lag_events{job="countersign", instance="a", tenant="acme"}', values: 9 4 7 9 4 7 9 4 7 9 4 7 9 4 7 9 4 7 9 4 7 9 4 7}
      - {series: 'countersign_quarantined_operations{job="countersign", instance="a", tenant="acme"}', values: 0x40}
      - {series: 'countersign_control_broken{job="countersign", instance="a", tenant="acme"}', values: 0x40}
      - {series: 'countersign_control_skipped_total{job="countersign", instance="a"}', values: 0x40}
      - {series: 'countersign_recovery_mode{job="countersign", instance="a", tenant="acme"}', values: 0x40}
      - {series: 'countersign_checkpoint_age_seconds{job="countersign", instance="a"}', values: 20x40}
      - {series: 'countersign_storage_free_bytes{job="countersign", instance="a"}', values: 1000000-10x40}
      - {series: 'countersign_storage_low{job="countersign", instance="a"}', values: 0x40}
      - {series: 'countersign_notification_delay_seconds{job="countersign", instance="a", tenant="acme", project="billing", channel="risk"}', values: 2x40}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 20m, exp_samples: []}

  - name: CountersignProcessDown
    interval: 1m
    input_series:
      - {series: 'up{job="countersign", instance="a"}', values: 0x40}
    alert_rule_test:
      - alertname: CountersignProcessDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: countersign, instance: a}
            exp_annotations:
              summary: "a does not answer scrapes."
              runbook: docs/monitoring.md#countersignprocessdown

  - name: CountersignRoleMissing
    interval: 1m
    input_series:
      - {series: 'countersign_role{job="countersign", instance="a", role="review-service"}', values: 1x40}
      - {series: 'countersign_role{job="countersign", instance="a", role="review-projector"}', values: 1x40}
      - {series: 'countersign_role{job="countersign", instance="a", role="effect-worker"}', values: 1x40}
      - {series: 'countersign_role{job="countersign", instance="a", role="reconciler"}', values: stale}
    alert_rule_test:
      - alertname: CountersignRoleMissing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, role: reconciler}
            exp_annotations:
              summary: "No process runs reconciler."
              runbook: docs/monitoring.md#countersignrolemissing

  - name: CountersignUnknownOutcome
    interval: 1m
    input_series:
      - {series: 'countersign_unknown_oldest_seconds{job="countersign", instance="a", tenant="acme"}', values: 960x40}
    alert_rule_test:
      - alertname: CountersignUnknownOutcome
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, tenant: acme}
            exp_annotations:
              summary: "An outcome in acme has been unknown for over 15 minutes."
              runbook: docs/monitoring.md#countersignunknownoutcome

  - name: CountersignDispatchOverdue
    interval: 1m
    input_series:
      - {series: 'countersign_dispatch_overdue_seconds{job="countersign", instance="a", tenant="acme"}', values: 0+60x40}
    alert_rule_test:
      - alertname: CountersignDispatchOverdue
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, tenant: acme}
            exp_annotations:
              summary: "Approved operations in acme are not being run."
              runbook: docs/monitoring.md#countersigndispatchoverdue

  - name: CountersignReviewWaiting
    interval: 1m
    input_series:
      - {series: 'countersign_queue_oldest_seconds{job="countersign", instance="a", tenant="acme", status="pending"}', values: 44000x40}
      - {series: 'countersign_queue_oldest_seconds{job="countersign", instance="a", tenant="acme", status="approved"}', values: 0x40}
    alert_rule_test:
      - alertname: CountersignReviewWaiting
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, tenant: acme}
            exp_annotations:
              summary: "A review in acme has waited for over 12 hours."
              runbook: docs/monitoring.md#countersignreviewwaiting

  - name: CountersignAttemptsFailing
    interval: 1m
    input_series:
      - {series: 'countersign_outcomes_total{job="countersign", instance="a", outcome="succeeded"}', values: 0+10x40}
      - {series: 'countersign_outcomes_total{job="countersign", instance="a", outcome="failed_before_send"}', values: 0+5x40}
    alert_rule_test:
      - alertname: CountersignAttemptsFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Over a fifth of attempts do not succeed."
              runbook: docs/monitoring.md#countersignattemptsfailing

  - name: CountersignOperationsBlocked
    interval: 1m
    input_series:
      - {series: 'countersign_denials_total{job="countersign", instance="a", cause="policy_replaced"}', values: 0x10 1x30}
    alert_rule_test:
      - alertname: CountersignOperationsBlocked
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, cause: policy_replaced}
            exp_annotations:
              summary: "Operations were blocked: policy_replaced."
              runbook: docs/monitoring.md#countersignoperationsblocked

  - name: CountersignCallersRefused
    interval: 1m
    input_series:
      - {series: 'countersign_refusals_total{job="countersign", instance="a", verb="get", code="not_found"}', values: 0+120x40}
    alert_rule_test:
      - alertname: CountersignCallersRefused
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Callers are denied more than once a second."
              runbook: docs/monitoring.md#countersigncallersrefused

  - name: CountersignCommandsFailing
    interval: 1m
    input_series:
      - {series: 'countersign_refusals_total{job="countersign", instance="a", verb="propose", code="busy"}', values: 0+60x40}
    alert_rule_test:
      - alertname: CountersignCommandsFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, code: busy}
            exp_annotations:
              summary: "Commands are answered with busy."
              runbook: docs/monitoring.md#countersigncommandsfailing

  - name: CountersignAppendsSlow
    interval: 1m
    input_series:
      - {series: 'countersign_append_seconds_bucket{job="countersign", instance="a", le="0.256"}', values: 0+50x40}
      - {series: 'countersign_append_seconds_bucket{job="countersign", instance="a", le="1.024"}', values: 0+100x40}
      - {series: 'countersign_append_seconds_bucket{job="countersign", instance="a", le="+Inf"}', values: 0+100x40}
    alert_rule_test:
      - alertname: CountersignAppendsSlow
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "One append in a hundred takes over half a second."
              runbook: docs/monitoring.md#countersignappendsslow

  - name: CountersignConflictsHigh
    interval: 1m
    input_series:
      - {series: 'countersign_cas_conflicts_total{job="countersign", instance="a"}', values: 0+600x40}
      - {series: 'countersign_events_total{job="countersign", instance="a", type="intent"}', values: 0+1200x40}
    alert_rule_test:
      - alertname: CountersignConflictsHigh
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Many appends lose their compare-and-swap."
              runbook: docs/monitoring.md#countersignconflictshigh

  - name: CountersignProjectorLagging
    interval: 1m
    input_series:
      - {series: 'countersign_projector_lag_events{job="countersign", instance="a", tenant="acme"}', values: 3x40}
    alert_rule_test:
      - alertname: CountersignProjectorLagging
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, tenant: acme}
            exp_annotations:
              summary: "The index of acme is far behind its log, or stuck."
              runbook: docs/monitoring.md#countersignprojectorlagging

  - name: CountersignQuarantine
    interval: 1m
    input_series:
      - {series: 'countersign_quarantined_operations{job="countersign", instance="a", tenant="acme"}', values: 1x40}
    alert_rule_test:
      - alertname: CountersignQuarantine
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, tenant: acme}
            exp_annotations:
              summary: "The history of an operation in acme does not verify."
              runbook: docs/monitoring.md#countersignquarantine

  - name: CountersignControlBroken
    interval: 1m
    input_series:
      - {series: 'countersign_control_broken{job="countersign", instance="a", tenant="acme"}', values: 1x40}
    alert_rule_test:
      - alertname: CountersignControlBroken
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, tenant: acme}
            exp_annotations:
              summary: "The control chain of acme cannot be trusted, so nothing is decided."
              runbook: docs/monitoring.md#countersigncontrolbroken

  - name: CountersignControlSkipped
    interval: 1m
    input_series:
      - {series: 'countersign_control_skipped_total{job="countersign", instance="a"}', values: 0x10 1x30}
    alert_rule_test:
      - alertname: CountersignControlSkipped
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "A control message did not verify."
              runbook: docs/monitoring.md#countersigncontrolskipped

  - name: CountersignRecoveryMode
    interval: 1m
    input_series:
      - {series: 'countersign_recovery_mode{job="countersign", instance="a", tenant="acme"}', values: 1x40}
    alert_rule_test:
      - alertname: CountersignRecoveryMode
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, tenant: acme}
            exp_annotations:
              summary: "The log of acme has lost events, and an operator has to recover it."
              runbook: docs/monitoring.md#countersignrecoverymode

  - name: CountersignCheckpointStale
    interval: 1m
    input_series:
      - {series: 'countersign_checkpoint_age_seconds{job="countersign", instance="a"}', values: 0+60x40}
    alert_rule_test:
      - alertname: CountersignCheckpointStale
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "No checkpoint has been written for 15 minutes."
              runbook: docs/monitoring.md#countersigncheckpointstale

  - name: CountersignStorageFilling
    interval: 1m
    input_series:
      - {series: 'countersign_storage_free_bytes{job="countersign", instance="a"}', values: 1000000-1000x40}
    alert_rule_test:
      - alertname: CountersignStorageFilling
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "At this rate the store is full within a day."
              runbook: docs/monitoring.md#countersignstoragefilling

  - name: CountersignStorageLow
    interval: 1m
    input_series:
      - {series: 'countersign_storage_low{job="countersign", instance="a"}', values: 1x40}
    alert_rule_test:
      - alertname: CountersignStorageLow
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "New proposals and attempts are refused for lack of room."
              runbook: docs/monitoring.md#countersignstoragelow

  - name: CountersignNotificationsDelayed
    interval: 1m
    input_series:
      - {series: 'countersign_notification_delay_seconds{job="countersign", instance="a", tenant="acme", project="billing", channel="risk"}', values: 0+60x40}
    alert_rule_test:
      - alertname: CountersignNotificationsDelayed
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, tenant: acme, project: billing, channel: risk}
            exp_annotations:
              summary: "Channel risk of acme/billing is over 5 minutes behind."
              runbook: docs/monitoring.md#countersignnotificationsdelayed
