# promtool test rules examples/monitoring/alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a healthy cluster raises nothing
    interval: 1m
    input_series:
      - { series: 'up{job="serai", instance="api:4646"}', values: 1x70 }
      - { series: 'up{job="other", instance="other:80"}', values: 0x70 }
      - { series: 'serai_workers{queue="keeper"}', values: 1x30 0 1x40 }
      - { series: 'serai_queue_age_seconds{queue="keeper"}', values: 0x30 40 0x40 }
      - { series: 'serai_queue_parked{queue="keeper"}', values: 0x70 }
      - { series: serai_audit_placed_total, values: 2x70 }
      - { series: 'serai_blocked_jobs{reason="other_jobs"}', values: 5x70 }
      - { series: 'serai_nodes{status="down"}', values: 0x70 }
      - { series: 'serai_node_memory_used_bytes{node="n1"}', values: 90x70 }
      - { series: 'serai_node_memory_capacity_bytes{node="n1"}', values: 100x70 }
      - { series: 'serai_node_cpu_used_mhz{node="n1"}', values: 500x30 1000x5 500x35 }
      - { series: 'serai_node_cpu_capacity_mhz{node="n1"}', values: 1000x70 }
      - { series: 'serai_task_restarts_total{task="app"}', values: 0x10 1x20 2x20 3x20 }
      - { series: 'serai_task_memory_used_bytes{task="app"}', values: 80x70 }
      - { series: 'serai_task_memory_limit_bytes{task="app"}', values: 100x70 }
      - { series: 'serai_task_memory_used_bytes{task="unlimited"}', values: 9000x70 }
      - { series: 'serai_task_cpu_used_mhz{task="app"}', values: 150x70 }
      - { series: 'serai_task_cpu_requested_mhz{task="app"}', values: 100x70 }
    promql_expr_test:
      - { expr: 'count_over_time(ALERTS{alertstate="firing"}[70m])', eval_time: 70m, exp_samples: [] }

  - name: the cluster
    interval: 1m
    input_series:
      - { series: 'up{job="serai", instance="api:4646"}', values: 0x40 }
      - { series: 'serai_workers{queue="keeper"}', values: 0x40 }
      - { series: 'serai_queue_age_seconds{queue="placement"}', values: 90x40 }
      - { series: 'serai_queue_parked{queue="placement"}', values: 1x40 }
      - { series: serai_audit_placed_total, values: 0x10 1x30 }
      - { series: 'serai_blocked_jobs{reason="memory"}', values: 2x40 }
    alert_rule_test:
      - alertname: SeraiUnreachable
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: critical, job: serai, instance: "api:4646" }
            exp_annotations: { summary: "The api worker at api:4646, or its Redis, does not answer.", next: serai doctor }
      - alertname: SeraiWorkersMissing
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: critical, queue: keeper }
            exp_annotations: { summary: No keeper worker is running., next: serai doctor }
      - alertname: SeraiQueueBehind
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, queue: placement }
            exp_annotations: { summary: The placement workers are 1m 30s behind., next: serai queue status }
      - alertname: SeraiWorkParked
        eval_time: 1m
        exp_alerts:
          - exp_labels: { severity: warning, queue: placement }
            exp_annotations:
              summary: The placement queue has set work aside, so a job or a node is not being looked after.
              next: serai queue status
      - alertname: SeraiWakeUpMissed
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: The audit placed a job that no change had woken, which is a bug in serai.
              next: serai doctor
      - { alertname: SeraiJobsBlocked, eval_time: 29m, exp_alerts: [] }
      - alertname: SeraiJobsBlocked
        eval_time: 31m
        exp_alerts:
          - exp_labels: { severity: warning, reason: memory }
            exp_annotations:
              summary: "Jobs have been waiting for a node for half an hour. The reason: memory."
              next: serai why

  - name: nodes
    interval: 1m
    input_series:
      - { series: 'serai_nodes{status="down"}', values: 2x20 }
      - { series: 'serai_node_memory_used_bytes{node="n1", node_id="5e1f"}', values: 97x20 }
      - { series: 'serai_node_memory_capacity_bytes{node="n1", node_id="5e1f"}', values: 100x20 }
      - { series: 'serai_node_cpu_used_mhz{node="n1", node_id="5e1f"}', values: 990x20 }
      - { series: 'serai_node_cpu_capacity_mhz{node="n1", node_id="5e1f"}', values: 1000x20 }
    alert_rule_test:
      - alertname: SeraiNodesDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, status: down }
            exp_annotations: { summary: "Nodes that are down: 2.", next: serai node status }
      - alertname: SeraiNodeMemoryLow
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical, node: n1, node_id: 5e1f }
            exp_annotations: { summary: Node n1 uses 97% of its memory., next: serai node status 5e1f }
      - alertname: SeraiNodeCpuSaturated
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: warning, node: n1, node_id: 5e1f }
            exp_annotations: { summary: Node n1 uses 99% of its CPU., next: serai node status 5e1f }

  - name: tasks
    interval: 1m
    input_series:
      - series: 'serai_task_oom_killed_timestamp_seconds{namespace="shop", job_id="web", task="app", alloc_id="a1", node="n1"}'
        values: _ 60x40
      - { series: 'serai_task_restarts_total{namespace="shop", job_id="web", task="app", alloc_id="a1"}', values: 3x40 }
      - { series: 'serai_task_memory_used_bytes{namespace="shop", job_id="web", task="app", alloc_id="a1"}', values: 95x40 }
      - { series: 'serai_task_memory_limit_bytes{namespace="shop", job_id="web", task="app", alloc_id="a1"}', values: 100x40 }
      - { series: 'serai_task_cpu_used_mhz{namespace="shop", job_id="web", task="app", alloc_id="a1"}', values: 400x40 }
      - { series: 'serai_task_cpu_requested_mhz{namespace="shop", job_id="web", task="app", alloc_id="a1"}', values: 100x40 }
    alert_rule_test:
      - alertname: SeraiTaskKilledForMemory
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: critical, namespace: shop, job_id: web, task: app, alloc_id: a1, node: n1 }
            exp_annotations:
              summary: Task app of job web was killed for memory on n1.
              next: serai why -namespace=shop a1
      - { alertname: SeraiTaskKilledForMemory, eval_time: 12m, exp_alerts: [] }
      - alertname: SeraiTaskRestarting
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: warning, namespace: shop, job_id: web, task: app, alloc_id: a1 }
            exp_annotations:
              summary: Task app of job web restarted 3 times in 15 minutes.
              next: serai why -namespace=shop a1
      - { alertname: SeraiTaskRestarting, eval_time: 16m, exp_alerts: [] }
      - alertname: SeraiTaskNearMemoryLimit
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, namespace: shop, job_id: web, task: app, alloc_id: a1 }
            exp_annotations:
              summary: Task app of job web uses 95% of its memory limit.
              next: serai alloc status -namespace=shop a1
      - alertname: SeraiTaskUsesMoreCpuThanAsked
        eval_time: 31m
        exp_alerts:
          - exp_labels: { severity: info, namespace: shop, job_id: web, task: app, alloc_id: a1 }
            exp_annotations:
              summary: Task app of job web uses 4 times the CPU that it asked for, and will slow down on a busy node.
              next: serai alloc status -namespace=shop a1
