# Prometheus alert rules for serai. They expect the scrape jobs' names to start with "serai".
groups:
  - name: serai-cluster
    rules:
      - alert: SeraiUnreachable
        expr: up{job=~"serai.*"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: The api worker at {{ $labels.instance }}, or its Redis, does not answer.
          next: serai doctor
      - alert: SeraiWorkersMissing
        expr: serai_workers == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No {{ $labels.queue }} worker is running.
          next: serai doctor
      - alert: SeraiQueueBehind
        expr: serai_queue_age_seconds > 30
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The {{ $labels.queue }} workers are {{ $value | humanizeDuration }} behind.
          next: serai queue status
      - alert: SeraiWorkParked
        expr: serai_queue_parked > 0
        labels: { severity: warning }
        annotations:
          summary: The {{ $labels.queue }} queue has set work aside, so a job or a node is not being looked after.
          next: serai queue status
      - alert: SeraiWakeUpMissed
        expr: increase(serai_audit_placed_total[1h]) > 0
        labels: { severity: warning }
        annotations:
          summary: The audit placed a job that no change had woken, which is a bug in serai.
          next: serai doctor
      - alert: SeraiJobsBlocked
        expr: serai_blocked_jobs{reason!="other_jobs"} > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "Jobs have been waiting for a node for half an hour. The reason: {{ $labels.reason }}."
          next: serai why

  - name: serai-nodes
    rules:
      - alert: SeraiNodesDown
        expr: serai_nodes{status="down"} > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Nodes that are down: {{ $value }}."
          next: serai node status
      - alert: SeraiNodeMemoryLow
        expr: serai_node_memory_used_bytes / serai_node_memory_capacity_bytes > 0.95
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Node {{ $labels.node }} uses {{ $value | humanizePercentage }} of its memory.
          next: serai node status {{ $labels.node_id }}
      - alert: SeraiNodeCpuSaturated
        expr: avg_over_time(serai_node_cpu_used_mhz[15m]) / serai_node_cpu_capacity_mhz > 0.95
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Node {{ $labels.node }} uses {{ $value | humanizePercentage }} of its CPU.
          next: serai node status {{ $labels.node_id }}

  - name: serai-tasks
    rules:
      - alert: SeraiTaskKilledForMemory
        expr: time() - serai_task_oom_killed_timestamp_seconds < 600
        labels: { severity: critical }
        annotations:
          summary: Task {{ $labels.task }} of job {{ $labels.job_id }} was killed for memory on {{ $labels.node }}.
          next: serai why -namespace={{ $labels.namespace }} {{ $labels.alloc_id }}
      - alert: SeraiTaskRestarting
        # A task that never runs for a second has no series before its first restart, so all of its restarts count.
        expr: |
          serai_task_restarts_total - (serai_task_restarts_total offset 15m or 0 * serai_task_restarts_total) >= 3
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: Task {{ $labels.task }} of job {{ $labels.job_id }} restarted {{ $value }} times in 15 minutes.
          next: serai why -namespace={{ $labels.namespace }} {{ $labels.alloc_id }}
      - alert: SeraiTaskNearMemoryLimit
        expr: serai_task_memory_used_bytes / serai_task_memory_limit_bytes > 0.9
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Task {{ $labels.task }} of job {{ $labels.job_id }} uses {{ $value | humanizePercentage }} of its memory limit.
          next: serai alloc status -namespace={{ $labels.namespace }} {{ $labels.alloc_id }}
      - alert: SeraiTaskUsesMoreCpuThanAsked
        expr: avg_over_time(serai_task_cpu_used_mhz[30m]) / serai_task_cpu_requested_mhz > 2
        for: 30m
        labels: { severity: info }
        annotations:
          summary: Task {{ $labels.task }} of job {{ $labels.job_id }} uses {{ $value | humanize }} times the CPU that it asked for, and will slow down on a busy node.
          next: serai alloc status -namespace={{ $labels.namespace }} {{ $labels.alloc_id }}
