# For `promtool test rules`. Each rule has a series that fires it, and a control series that must not.
rule_files:
  - ../../fleet/prometheus-rules.yml
evaluation_interval: 30s

tests:
  - name: lag that lasts, and one stall
    interval: 30s
    input_series:
      - series: 'loopwatch_lag_p99_seconds{instance="slow"}'
        values: 0.25+0x20
      - series: 'loopwatch_lag_p99_seconds{instance="spike"}'
        values: 0.25+0x2 0.09+0x17
    alert_rule_test:
      - alertname: LoopwatchLagHigh
        eval_time: 1m30s
        exp_alerts: []
      - alertname: LoopwatchLagHigh
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: critical, instance: slow }
            exp_annotations:
              summary: "p99 event-loop lag on slow is 250ms"
              description: The block and saturation lines in its log name the routes and the code.

  - name: utilization that lasts, and one burst
    interval: 30s
    input_series:
      - series: 'loopwatch_utilization_ratio{instance="slow"}'
        values: 0.95+0x20
      - series: 'loopwatch_utilization_ratio{instance="spike"}'
        values: 0.95+0x2 0.85+0x17
    alert_rule_test:
      - alertname: LoopwatchUtilizationHigh
        eval_time: 4m30s
        exp_alerts: []
      - alertname: LoopwatchUtilizationHigh
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: warning, instance: slow }
            exp_annotations:
              summary: "The event loop on slow is busy 95% of the time"
              description: Add processes, or speed up the routes with the most loop time.

  - name: a starved thread pool, and one burst
    interval: 30s
    input_series:
      - series: 'loopwatch_threadpool_wait_p99_seconds{instance="slow"}'
        values: 0.25+0x20
      - series: 'loopwatch_threadpool_wait_p99_seconds{instance="spike"}'
        values: 0.25+0x2 0.09+0x17
    alert_rule_test:
      - alertname: LoopwatchThreadPoolStarved
        eval_time: 1m30s
        exp_alerts: []
      - alertname: LoopwatchThreadPoolStarved
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: warning, instance: slow }
            exp_annotations:
              summary: "Jobs on slow wait 250ms for the libuv thread pool"
              description: The threadpool-starvation lines in its log name the routes that fill it.

  - name: a starved pool, and one burst
    interval: 30s
    input_series:
      - series: 'loopwatch_findings_total{instance="slow", loopwatch_kind="pool-starvation", loopwatch_pool="db"}'
        values: 0+29x20
      - series: 'loopwatch_findings_total{instance="spike", loopwatch_kind="pool-starvation", loopwatch_pool="db"}'
        values: 1 1 11+0x18
    alert_rule_test:
      - alertname: LoopwatchPoolStarved
        eval_time: 2m
        exp_alerts: []
      - alertname: LoopwatchPoolStarved
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: critical, instance: slow, loopwatch_pool: db }
            exp_annotations:
              summary: "Requests on slow keep waiting for pool db"
              description: The pool-starvation lines in its log name the routes that hold it.

  - name: an operation and a job that block, and that hold one pool in turn
    interval: 30s
    input_series:
      - series: 'loopwatch_blocked_seconds_total{instance="slow", http_route="/graphql", loopwatch_operation="Feed"}'
        values: 0+3x20
      - series: 'loopwatch_blocked_seconds_total{instance="slow", loopwatch_operation="export"}'
        values: 0+3x20
      - series: 'loopwatch_findings_total{instance="slow", loopwatch_kind="pool-starvation", loopwatch_pool="db", loopwatch_operation="a"}'
        values: 0+6x20
      - series: 'loopwatch_findings_total{instance="slow", loopwatch_kind="pool-starvation", loopwatch_pool="db", loopwatch_operation="b"}'
        values: 0+6x20
    alert_rule_test:
      - alertname: LoopwatchRouteBlocks
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, instance: slow, http_route: /graphql, loopwatch_operation: Feed }
            exp_annotations:
              summary: '/graphql "Feed" blocks slow for 10% of the time'
              description: Its block lines in the log name the code and the fix.
          - exp_labels: { severity: warning, instance: slow, loopwatch_operation: export }
            exp_annotations:
              summary: 'Job "export" blocks slow for 10% of the time'
              description: Its block lines in the log name the code and the fix.
      - alertname: LoopwatchPoolStarved
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical, instance: slow, loopwatch_pool: db }
            exp_annotations:
              summary: "Requests on slow keep waiting for pool db"
              description: The pool-starvation lines in its log name the routes that hold it.

  - name: a route whose causes add up, background work, and one long block
    interval: 30s
    input_series:
      - series: 'loopwatch_blocked_seconds_total{instance="slow", http_route="/a", loopwatch_cause="cpu"}'
        values: 0+1.2x20
      - series: 'loopwatch_blocked_seconds_total{instance="slow", http_route="/a", loopwatch_cause="sync-io"}'
        values: 0+1.2x20
      - series: 'loopwatch_blocked_seconds_total{instance="slow", loopwatch_cause="gc"}'
        values: 0+3x20
      - series: 'loopwatch_blocked_seconds_total{instance="slow", http_route="/rare", loopwatch_cause="cpu"}'
        values: 0+0.3x20
      - series: 'loopwatch_blocked_seconds_total{instance="spike", http_route="/a", loopwatch_cause="cpu"}'
        values: 1+0x3 31+0x16
    alert_rule_test:
      - alertname: LoopwatchRouteBlocks
        eval_time: 3m
        exp_alerts: []
      - alertname: LoopwatchRouteBlocks
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: warning, instance: slow, http_route: /a }
            exp_annotations:
              summary: "/a blocks slow for 8% of the time"
              description: Its block lines in the log name the code and the fix.
          - exp_labels: { severity: warning, instance: slow }
            exp_annotations:
              summary: "Work outside any route blocks slow for 10% of the time"
              description: Its block lines in the log name the code and the fix.

  - name: the first hang of a series, a later one, and an old one behind a failed scrape
    interval: 30s
    input_series:
      - series: 'loopwatch_findings_total{instance="first", http_route="/a", loopwatch_kind="hang"}'
        values: _x40 1+0x40
      - series: 'loopwatch_findings_total{instance="again", http_route="/a", loopwatch_kind="hang"}'
        values: 1+0x39 2+0x40
      - series: 'loopwatch_findings_total{instance="old", http_route="/a", loopwatch_kind="hang"}'
        values: 1+0x19 stale _x3 1+0x56
      - series: 'loopwatch_findings_total{instance="first", http_route="/a", loopwatch_kind="block"}'
        values: _x40 1+1x40
    alert_rule_test:
      - alertname: LoopwatchHang
        eval_time: 19m
        exp_alerts: []
      - alertname: LoopwatchHang
        eval_time: 21m
        exp_alerts:
          - exp_labels: { severity: critical, instance: first, http_route: /a, loopwatch_kind: hang }
            exp_annotations:
              summary: "/a hung first"
              description: The hang line on its stderr has the stack.
          - exp_labels: { severity: critical, instance: again, http_route: /a, loopwatch_kind: hang }
            exp_annotations:
              summary: "/a hung again"
              description: The hang line on its stderr has the stack.
      - alertname: LoopwatchHang
        eval_time: 31m
        exp_alerts: []

  - name: the first pool-leak of a series, a later one, and an old one behind a failed scrape
    interval: 30s
    input_series:
      - series: 'loopwatch_findings_total{instance="first", http_route="/a", loopwatch_kind="pool-leak", loopwatch_pool="db"}'
        values: _x40 1+0x40
      - series: 'loopwatch_findings_total{instance="again", http_route="/a", loopwatch_kind="pool-leak", loopwatch_pool="db"}'
        values: 1+0x39 2+0x40
      - series: 'loopwatch_findings_total{instance="old", http_route="/a", loopwatch_kind="pool-leak", loopwatch_pool="db"}'
        values: 1+0x19 stale _x3 1+0x56
      - series: 'loopwatch_findings_total{instance="first", http_route="/a", loopwatch_kind="block", loopwatch_pool="db"}'
        values: _x40 1+1x40
    alert_rule_test:
      - alertname: LoopwatchPoolLeak
        eval_time: 19m
        exp_alerts: []
      - alertname: LoopwatchPoolLeak
        eval_time: 21m
        exp_alerts:
          - exp_labels:
              { severity: warning, instance: first, http_route: /a, loopwatch_kind: pool-leak, loopwatch_pool: db }
            exp_annotations:
              summary: "/a leaks connections of pool db on first"
              description: The pool-leak line in its log names the code that acquired them.
          - exp_labels:
              { severity: warning, instance: again, http_route: /a, loopwatch_kind: pool-leak, loopwatch_pool: db }
            exp_annotations:
              summary: "/a leaks connections of pool db on again"
              description: The pool-leak line in its log names the code that acquired them.
      - alertname: LoopwatchPoolLeak
        eval_time: 31m
        exp_alerts: []

  - name: the first socket-churn of a series, a later one, and an old one behind a failed scrape
    interval: 30s
    input_series:
      - series: 'loopwatch_findings_total{instance="first", http_route="/a", loopwatch_kind="socket-churn"}'
        values: _x40 1+0x40
      - series: 'loopwatch_findings_total{instance="again", http_route="/a", loopwatch_kind="socket-churn"}'
        values: 1+0x39 2+0x40
      - series: 'loopwatch_findings_total{instance="old", http_route="/a", loopwatch_kind="socket-churn"}'
        values: 1+0x19 stale _x3 1+0x56
      - series: 'loopwatch_findings_total{instance="first", http_route="/a", loopwatch_kind="block"}'
        values: _x40 1+1x40
    alert_rule_test:
      - alertname: LoopwatchSocketChurn
        eval_time: 19m
        exp_alerts: []
      - alertname: LoopwatchSocketChurn
        eval_time: 21m
        exp_alerts:
          - exp_labels: { severity: info, instance: first, http_route: /a, loopwatch_kind: socket-churn }
            exp_annotations:
              summary: "/a keeps opening outbound connections on first"
              description: Share one agent or client between requests, with keep-alive on.
          - exp_labels: { severity: info, instance: again, http_route: /a, loopwatch_kind: socket-churn }
            exp_annotations:
              summary: "/a keeps opening outbound connections on again"
              description: Share one agent or client between requests, with keep-alive on.
      - alertname: LoopwatchSocketChurn
        eval_time: 31m
        exp_alerts: []

  - name: a starved processor, and a process that is suspended
    interval: 30s
    input_series:
      - series: 'loopwatch_paused_seconds_total{instance="slow", loopwatch_cause="cpu-starved"}'
        values: 0+6x20
      - series: 'loopwatch_paused_seconds_total{instance="frozen", loopwatch_cause="suspended"}'
        values: 0+20x20
    alert_rule_test:
      - alertname: LoopwatchCpuStarved
        eval_time: 5m
        exp_alerts: []
      - alertname: LoopwatchCpuStarved
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: warning, instance: slow, loopwatch_cause: cpu-starved }
            exp_annotations:
              summary: "slow waits for a processor 20% of the time"
              description: No route is at fault. Raise its CPU limit, or move its busy neighbours.

  - name: the plugin's own alert
    interval: 30s
    input_series:
      - series: 'loopwatch_alert_firing{instance="slow", loopwatch_alert="lag"}'
        values: 0 1 0
      - series: 'loopwatch_alert_firing{instance="slow", loopwatch_alert="pool"}'
        values: 0 0 0
    alert_rule_test:
      - alertname: LoopwatchAlertFiring
        eval_time: 30s
        exp_alerts:
          - exp_labels: { severity: info, instance: slow, loopwatch_alert: lag }
            exp_annotations:
              summary: "The lag alert is firing in slow"
              description: Its line in the log names the culprits.
      - alertname: LoopwatchAlertFiring
        eval_time: 1m
        exp_alerts: []

  - name: pacing, unless it is a dry run
    interval: 30s
    input_series:
      - series: 'loopwatch_protect_pacing{instance="slow", http_route="/export"}'
        values: 1x6 0
      - series: 'loopwatch_protect_pacing{instance="trial", http_route="/export", loopwatch_dry_run="true"}'
        values: 1x7
    alert_rule_test:
      - alertname: LoopwatchPacing
        eval_time: 1m
        exp_alerts: []
      - alertname: LoopwatchPacing
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: warning, instance: slow, http_route: /export }
            exp_annotations:
              summary: "slow is pacing /export"
              description: Its requests wait their turn or are rejected. The line that began the pacing names the code to fix.
      - alertname: LoopwatchPacing
        eval_time: 3m30s
        exp_alerts: []
