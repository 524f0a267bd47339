"""Services that run, crash or wait on real runners, for tests that look at them in the dashboard."""

from tests.support import fleet
from tests.support.programs import wait_for

SLEEPS = "exec sleep 3600"


def service(name, script=SLEEPS, *, count=1, update="", group="", env="", on=None, attempts=500, delay="1s"):
    """It is healthy once it has run for a moment. `on` is the name of the only node that it may use."""
    pinned = f'constraint {{\n attribute = "${{node.unique.name}}"\n value = "{on}"\n}}' if on else ""
    blocks = f"""
    count = {count}
    update {{
      min_healthy_time = "500ms"
      {update}
    }}
    migrate {{ min_healthy_time = "500ms" }}
    {pinned}
    {group}"""
    task = fleet.shell("app", script, extra=f"env {{\n{env}\n}}" if env else "")
    return fleet.job(name, blocks, task, attempts=attempts, delay=delay)


def deploy(client, source):
    """Submits the job, and returns its status once that version is stable."""
    job_id = client.submit(source).wait(60).job_id
    return stable(client, job_id)


def stable(client, job_id):
    def current_is_stable():
        found = client.job(job_id)
        return found.stored.version in found.state.stable_versions and found

    return wait_for(f"a stable version of {job_id}", current_is_stable)


def awaiting_promotion(client, job_id):
    """The job's deployment, once its canaries are healthy."""

    def ready():
        latest = client.deployments(job_id)[-1]
        return latest.needs_manual_promotion and all(g.canaries_healthy for g in latest.groups.values()) and latest

    return wait_for(f"healthy canaries of {job_id}", ready)


def live(client, job_id):
    return [each for each in client.allocations(job_id) if each.live]
