# Alert rules for toolcatalog. docs/monitoring.md says how to load them.
groups:
  - name: toolcatalog
    rules:
      - alert: ToolcatalogDown
        expr: up{job="toolcatalog"} == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} cannot be scraped."}

      - alert: ToolDisabled
        expr: max by (tool) (ai_tool_disabled) == 1
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.tool }} was disabled automatically."}

      - alert: ToolTimingOut
        expr: |
          sum by (tool) (rate(ai_tool_timeout_count_total[5m]))
            / sum by (tool) (rate(ai_tool_invocation_count_total[5m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the calls of {{ $labels.tool }} time out."

      - alert: ToolFailing
        expr: |
          sum by (tool) (rate(ai_tool_invocation_count_total{status="error"}[5m]))
            / sum by (tool) (rate(ai_tool_invocation_count_total[5m])) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the calls of {{ $labels.tool }} fail."

      - alert: ToolQueueFilling
        expr: ai_tool_queue_depth / ai_tool_queue_limit > 0.2
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The queue is {{ $value | humanizePercentage }} full. One tool may fill a quarter."

      - alert: ToolCallsRejected
        expr: increase(ai_tool_rejections_total[5m]) > 0
        labels: {severity: critical}
        annotations: {summary: Calls are getting no slot.}

      - alert: WriteOutcomeUnknown
        expr: increase(ai_tool_unknown_outcomes_total[15m]) > 0
        labels: {severity: critical}
        annotations: {summary: A write may or may not have taken effect.}

      - alert: TurnsFailing
        expr: |
          sum by (assistant) (rate(ai_chat_turns_total{status=~"failed|timeout"}[5m]))
            / sum by (assistant) (rate(ai_chat_turns_total[5m])) > 0.1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the turns of {{ $labels.assistant }} fail."

      - alert: FirstWordSlow
        expr: |
          histogram_quantile(
            0.95, sum by (assistant, le) (rate(ai_chat_first_word_seconds_bucket[10m]))
          ) > 10
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One in twenty users of {{ $labels.assistant }} waits over 10 s for a word."

      - alert: AlertReceiverFailing
        expr: max by (receiver) (ai_alert_receiver_failing) == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Alerts are not reaching {{ $labels.receiver }}."}
