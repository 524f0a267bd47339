"""Fan out and fan in: count the primes in many ranges, one run for each, and then run one job after them all.

Start `serai dev -raw-exec`, then run `python examples/fan_out.py [RUNS]`.
"""

import sys

import serai

STEP = 100

COUNT_PRIMES = """
job "count-primes" {
  type = "batch"

  parameterized {
    meta_required = ["first", "last"]
  }

  group "count" {
    task "count" {
      driver = "raw_exec"
      config {
        command = "/bin/sh"
        args    = ["-c", "seq $NOMAD_META_first $NOMAD_META_last | factor | awk 'NF == 2 { n++ } END { print n + 0 }'"]
      }
      resources {
        memory = 64
      }
    }
  }
}
"""

count = int(sys.argv[1]) if sys.argv[1:] else 2000

with serai.Client() as client:
    client.submit(COUNT_PRIMES).accepted()
    ranges = [{"meta": {"first": str(n * STEP + 1), "last": str((n + 1) * STEP)}} for n in range(count)]
    runs = client.dispatch_many("count-primes", ranges)
    report = client.run(["echo", "Every range is counted."], after=runs)

    primes = 0
    for run in serai.as_completed(runs):
        outcome = run.result()
        if not outcome.ok:
            sys.exit(f"{run.job_id}: {outcome.reason}")
        [task] = outcome.tasks
        primes += int(task.stdout)
        print(f"{run.job_id} found {int(task.stdout)} on {task.node}", flush=True)

    print(f"{report.job_id} says: {report.result().tasks[0].stdout}", end="")
    print(f"There are {primes:,} primes up to {count * STEP:,}.")
