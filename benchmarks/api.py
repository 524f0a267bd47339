"""How long `GET /v1/nodes` takes in serai and in Nomad, on the same fleet: `python -m benchmarks.api`.

A time runs from the request to the last byte of the reply. The two are asked in turn, so that noise hits both alike.
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import serai
from benchmarks.nomad_server import NomadServer
from benchmarks.workloads import make_nodes
from tests.support.api import connect
from tests.support.cluster import Cluster


def list_ms(http, count, encoding="identity", **params):
    start = time.perf_counter()
    reply = http.get("/v1/nodes", params=params, headers={"Accept-Encoding": encoding})
    elapsed_ms = (time.perf_counter() - start) * 1000
    assert len(json.loads(reply.content)) == count
    return elapsed_ms


def measure(count, rounds):
    """Each case's label, with serai's time and Nomad's."""
    nodes = make_nodes(count)
    with tempfile.TemporaryDirectory() as folder, closing(Cluster(Path(folder))) as cluster, NomadServer() as nomad:
        cluster.redis()
        cluster.client.report_nodes(serai.Node(**node) for node in nodes)
        nomad.register_nodes(nodes)
        cluster.worker("api")
        with closing(connect(cluster.api_port)) as ours:

            def change_one(turn):
                node = nodes[turn % count] | {"node_class": f"changed-{turn}"}
                cluster.client.report_nodes([serai.Node(**node)])
                nomad.register_node(node)

            def medians(turns, before=lambda turn: None, listed=count, **options):
                pairs = []
                for turn in range(turns):
                    before(turn)
                    pairs.append([list_ms(http, listed, **options) for http in (ours, nomad._http)])
                return map(statistics.median, zip(*pairs, strict=True))

            page = min(100, count)
            yield "The first list, as soon as a new api worker answers", *medians(1)
            yield "The list", *medians(rounds)
            yield "The list, after a node has changed", *medians(rounds, change_one)
            yield "The list, offering gzip as the nomad CLI does", *medians(rounds, encoding="gzip")
            yield f"A page of {page}", *medians(rounds, listed=page, per_page=page)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=15)
    options = parser.parse_args()
    print(f"| {options.nodes:,} nodes | serai | Nomad | Times better |\n|---|--:|--:|--:|")
    slower = []
    for label, ours_ms, theirs_ms in measure(options.nodes, options.rounds):
        print(f"| {label} | {ours_ms:,.1f} ms | {theirs_ms:,.1f} ms | {theirs_ms / ours_ms:.1f} |", flush=True)
        if label.startswith("The list") and ours_ms > theirs_ms:
            slower.append(label)
    if slower:
        sys.exit(f"Slower than Nomad: {'; '.join(slower)}")


if __name__ == "__main__":
    main()
