# Prometheus alert rules for fastify-loopwatch. Add this file to `rule_files`.
#
# The gauges cover the last minute, so one stall shows in them for that long. Each `for` on a gauge is longer.
groups:
  - name: fastify-loopwatch
    rules:
      - alert: LoopwatchLagHigh
        expr: loopwatch_lag_p99_seconds > 0.1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "p99 event-loop lag on {{ $labels.instance }} is {{ $value | humanizeDuration }}"
          description: The block and saturation lines in its log name the routes and the code.

      - alert: LoopwatchUtilizationHigh
        expr: loopwatch_utilization_ratio > 0.9
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The event loop on {{ $labels.instance }} is busy {{ $value | humanizePercentage }} of the time"
          description: Add processes, or speed up the routes with the most loop time.

      - alert: LoopwatchRouteBlocks
        expr: sum without (loopwatch_cause) (rate(loopwatch_blocked_seconds_total[2m])) > 0.05
        for: 3m
        labels:
          severity: warning
        annotations:
          summary: '{{ if $labels.loopwatch_operation }}{{ or $labels.http_route "Job" }} "{{ $labels.loopwatch_operation }}"{{ else }}{{ or $labels.http_route "Work outside any route" }}{{ end }} blocks {{ $labels.instance }} for {{ $value | humanizePercentage }} of the time'
          description: Its block lines in the log name the code and the fix.

      # These three are rare, so most are the first of their series, which `increase` does not see.
      - alert: LoopwatchHang
        expr: |
          increase(loopwatch_findings_total{loopwatch_kind="hang"}[10m]) > 0
          or (
            loopwatch_findings_total{loopwatch_kind="hang"}
            unless last_over_time(loopwatch_findings_total{loopwatch_kind="hang"}[1h] offset 10m)
          )
        labels:
          severity: critical
        annotations:
          summary: '{{ if $labels.loopwatch_operation }}{{ or $labels.http_route "Job" }} "{{ $labels.loopwatch_operation }}"{{ else }}{{ or $labels.http_route "Work outside any route" }}{{ end }} hung {{ $labels.instance }}'
          description: The hang line on its stderr has the stack.

      - alert: LoopwatchPoolLeak
        expr: |
          increase(loopwatch_findings_total{loopwatch_kind="pool-leak"}[10m]) > 0
          or (
            loopwatch_findings_total{loopwatch_kind="pool-leak"}
            unless last_over_time(loopwatch_findings_total{loopwatch_kind="pool-leak"}[1h] offset 10m)
          )
        labels:
          severity: warning
        annotations:
          summary: '{{ if $labels.loopwatch_operation }}{{ or $labels.http_route "Job" }} "{{ $labels.loopwatch_operation }}"{{ else }}{{ or $labels.http_route "Work outside any route" }}{{ end }} leaks connections of pool {{ $labels.loopwatch_pool }} on {{ $labels.instance }}'
          description: The pool-leak line in its log names the code that acquired them.

      - alert: LoopwatchSocketChurn
        expr: |
          increase(loopwatch_findings_total{loopwatch_kind="socket-churn"}[10m]) > 0
          or (
            loopwatch_findings_total{loopwatch_kind="socket-churn"}
            unless last_over_time(loopwatch_findings_total{loopwatch_kind="socket-churn"}[1h] offset 10m)
          )
        labels:
          severity: info
        annotations:
          summary: '{{ if $labels.loopwatch_operation }}{{ or $labels.http_route "Job" }} "{{ $labels.loopwatch_operation }}"{{ else }}{{ or $labels.http_route "Work outside any route" }}{{ end }} keeps opening outbound connections on {{ $labels.instance }}'
          description: Share one agent or client between requests, with keep-alive on.

      - alert: LoopwatchCpuStarved
        expr: rate(loopwatch_paused_seconds_total{loopwatch_cause="cpu-starved"}[2m]) > 0.05
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} waits for a processor {{ $value | humanizePercentage }} of the time"
          description: No route is at fault. Raise its CPU limit, or move its busy neighbours.

      - alert: LoopwatchThreadPoolStarved
        expr: loopwatch_threadpool_wait_p99_seconds > 0.1
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "Jobs on {{ $labels.instance }} wait {{ $value | humanizeDuration }} for the libuv thread pool"
          description: The threadpool-starvation lines in its log name the routes that fill it.

      # A starved pool gives a finding each second, by the pool's own `waitMs`, also in a deadlock.
      - alert: LoopwatchPoolStarved
        expr: sum without (http_request_method, http_route, loopwatch_operation, loopwatch_kind) (rate(loopwatch_findings_total{loopwatch_kind="pool-starvation"}[2m])) > 0.25
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "Requests on {{ $labels.instance }} keep waiting for pool {{ $labels.loopwatch_pool }}"
          description: The pool-starvation lines in its log name the routes that hold it.

      - alert: LoopwatchPacing
        expr: loopwatch_protect_pacing{loopwatch_dry_run=""} > 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} is pacing {{ or $labels.http_route $labels.loopwatch_operation }}"
          description: Its requests wait their turn or are rejected. The line that began the pacing names the code to fix.

      # The plugin has already judged this over its own window, with the app's thresholds.
      - alert: LoopwatchAlertFiring
        expr: loopwatch_alert_firing == 1
        labels:
          severity: info
        annotations:
          summary: "The {{ $labels.loopwatch_alert }} alert is firing in {{ $labels.instance }}"
          description: Its line in the log names the culprits.
