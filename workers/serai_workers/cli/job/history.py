"""`serai job history` and `serai job tag`."""

from typing import Any

import click

from serai.client import Client
from serai.model.job_history import VersionTag
from serai.model.stored_job import StoredJob
from serai.preview.diff import Diff, history_diffs
from serai.submissions.tags import chosen
from serai_workers.cli.display import output
from serai_workers.cli.flags import command, json_switch, option, refuse_flags, switch, with_client
from serai_workers.cli.job import nomad_flags
from serai_workers.cli.job.diff import show_diff
from serai_workers.cli.job.lookup import find_job


@refuse_flags(nomad_flags.HISTORY)
@command
@click.argument("prefix", metavar="JOB")
@switch("p", "Show how each version differs from the one before it.", "with_diffs")
@option("diff-tag", metavar="TAG", help="Show how each version differs from the one with this tag.")
@option("diff-version", type=click.IntRange(0), metavar="N", help="Show how each version differs from this one.")
@option("version", "wanted", type=click.IntRange(0), metavar="N", help="Only this version.")
@json_switch
@with_client
def history(
    client: Client,
    prefix: str,
    with_diffs: bool,
    diff_tag: str | None,
    diff_version: int | None,
    wanted: int | None,
    as_json: bool,
) -> None:
    """List the versions of a job that are kept, newest first. A stable one has had a successful deployment."""
    if diff_tag and diff_version is not None:
        raise click.UsageError("Give -diff-tag or -diff-version, and not both.")
    found = find_job(client, prefix)
    client, job_id = client.in_namespace(found.stored.job.namespace), found.stored.job.id
    versions, tags = client.versions(job_id)[::-1], client.tags(job_id)
    compared = diff_tag or diff_version
    reference = None if compared is None else chosen(versions, tags, compared)
    diffs = history_diffs(versions, reference) if with_diffs or reference else []
    diff_of = {stored.version: diff for stored, diff in zip(versions, diffs, strict=False) if stored is not reference}
    tag_of, stable = {tag.version: tag for tag in tags}, found.state.stable_versions
    entries = [
        (each, each.version in stable, tag_of.get(each.version), diff_of.get(each.version))
        for each in (versions if wanted is None else [chosen(versions, tags, wanted)])
    ]
    if as_json:
        output.print_json([_as_json(*entry) for entry in entries])
        return
    for number, entry in enumerate(entries):
        if number:
            output.line()
        _show(*entry)


def _as_json(stored: StoredJob, stable: bool, tag: VersionTag | None, diff: Diff | None) -> dict[str, Any]:
    entry = {"version": stored.version, "stable": stable, "stop": stored.stop, "tag": tag}
    submission = {"submitted_at": stored.submitted_at, "submitted_by": stored.submitted_by}
    return {**entry, **submission, "job": stored.job.to_api(), "diff": diff}


def _show(stored: StoredJob, stable: bool, tag: VersionTag | None, diff: Diff | None) -> None:
    fields = [("Version", stored.version), ("Stable", stable), ("Submit Date", output.timestamp(stored.submitted_at))]
    optional = {
        "Submitter": stored.submitted_by,
        "Tag Name": tag and tag.name,
        "Tag Description": tag and tag.description,
    }
    output.fields([*fields, *((name, value) for name, value in optional.items() if value)])
    if diff:
        output.line("Diff        =")
        show_diff(diff)


@command
@click.argument("job_id", metavar="JOB")
@option("name", required=True, metavar="TAG", help="The tag. It takes the place of any that the version has.")
@option("description", default="", metavar="TEXT", help="What the version is.")
@option("version", type=click.IntRange(0), metavar="N", help="Tag this version, not the latest.")
@json_switch
@with_client
def apply_tag(client: Client, job_id: str, name: str, description: str, version: int | None, as_json: bool) -> None:
    """Name a version of a job. It is then kept, and `job revert` and `job history -diff-tag` take its name."""
    tag = client.tag(job_id, name, version=version, description=description)
    if as_json:
        output.print_json(tag)
    else:
        output.line(f'Job version {tag.version} tagged with name "{tag.name}"')


@command
@click.argument("job_id", metavar="JOB")
@option("name", required=True, metavar="TAG", help="The tag to remove.")
@with_client
def unset_tag(client: Client, job_id: str, name: str) -> None:
    """Remove a tag. Its version is then collected as any other is."""
    client.untag(job_id, name)
    output.line(f'Tag "{name}" removed from job "{job_id}"')
