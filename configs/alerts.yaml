# Prometheus alert rules for what hosts serve at /metrics. Load them with `rule_files`.
groups:
  - name: wasmark
    rules:
      - alert: WasmarkPipelineStopped
        expr: wasmark_pipeline_state{state="stopped"} == 1
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.pipeline }} has stopped, and needs a person"
          description: "`wasmark status {{ $labels.pipeline }}` gives the cause and the way on."

      - alert: WasmarkPipelineWaiting
        expr: wasmark_pipeline_state{state="waiting"} == 1
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.pipeline }} is waiting for its source, its sink or the broker"

      - alert: WasmarkFreshnessMissed
        expr: wasmark_watermark_delay_seconds > wasmark_sla_freshness_seconds
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.pipeline }} trails the clock by {{ $value | humanizeDuration }}"
          description: "`wasmark status {{ $labels.pipeline }}` names what holds its watermark back."

      - alert: WasmarkBacklogGrowing
        expr: wasmark_backlog > 10000 and deriv(wasmark_backlog[10m]) > 0
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.pipeline }} reads more slowly than its sources fill"

      - alert: WasmarkRecordsLeftOut
        expr: >
          sum by (pipeline, outcome) (rate(wasmark_records_total{outcome=~"late|rejected"}[10m]))
          / on (pipeline) group_left sum by (pipeline) (rate(wasmark_records_total[10m])) > 0.01
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the records of {{ $labels.pipeline }} are {{ $labels.outcome }}"

      - alert: WasmarkWindowsRejected
        expr: increase(wasmark_rejected_windows_total[10m]) > 0
        labels: {severity: ticket}
        annotations:
          summary: "Some windows of {{ $labels.pipeline }} gave no result"

      - alert: WasmarkAccumulatorNearLimit
        expr: wasmark_accumulator_near_limit == 1
        labels: {severity: ticket}
        annotations:
          summary: "An accumulator of {{ $labels.pipeline }} may soon need more than limits.memory"
          description: "`wasmark status {{ $labels.pipeline }}` gives its key and its size."

      - alert: WasmarkPluginTrapping
        expr: increase(wasmark_plugin_traps_total[10m]) > 100
        labels: {severity: ticket}
        annotations:
          summary: "The plugin of {{ $labels.pipeline }} keeps crashing"

      - alert: WasmarkCommitsSlow
        expr: histogram_quantile(0.99, sum by (instance, le) (rate(wasmark_commit_duration_seconds_bucket[5m]))) > 1
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "Commits on {{ $labels.instance }} take over a second"
