"""Measure many jobs that start together, each with a job and customer that the server has never been asked for."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from tempfile import mkdtemp

from benchmarks.etcd import etcd_holding
from benchmarks.hosted import SCHEMA, VALUES, edit
from benchmarks.measure import meets
from benchmarks.storm import expected
from benchmarks.storm.expected import Pair
from benchmarks.storm.fetches import PLAIN, all_at_once, are_right, in_turn
from benchmarks.storm.site import STAND_IN, VAULT, Kind, Served, Site
from benchmarks.worker import cpu_seconds, peak_megabytes
from benchmarks.wrk import Load, show, wrk
from tests.server.estate import metric


def cold(site: Site, replicas: int = 1) -> Iterator[bool]:
    """Open a connection for every job at once, to servers that have only just started."""
    pairs = list(islice(site.pairs(), len(site.jobs)))
    for kind in site.kinds:
        with site.serving(kind.secrets, replicas, kind.rollouts) as served:
            answers, seconds, statuses = all_at_once(served, kind, pairs)
            megabytes = max(map(peak_megabytes, served.replicas))
        print(
            f"{len(pairs):,} {kind}: {len(answers):,} answered in {seconds:.1f} s,"
            f" after {statuses[503]:,} 503s and {statuses[0]:,} failed connections"
        )
        yield meets("  not answered within the default timeout", len(pairs) - len(answers), 0)
        yield meets("  a worker's peak MB", megabytes, 300)
        yield are_right(served, answers)


def cold_replicas(site: Site) -> Iterator[bool]:
    return cold(site, replicas=2)


def after_push(site: Site) -> Iterator[bool]:
    """Fetch new pairs in turn right after a push, from a server that has served each job once for another customer."""
    etcd = _etcd_reads(site)
    for kind in site.kinds:
        with site.serving(kind.secrets, rollouts=kind.rollouts) as served:
            if kind.secrets in (VAULT, STAND_IN) and kind.route == "context":
                vault = site.vault(kind.secrets)
                paths = [f"/v1/{vault.api_path(path)}" for path in served.passwords]
                reads = wrk(vault.address, paths, vault.token("secret/*"), seconds=2)
                show(f"Direct reads of {len(paths)} paths from {kind.secrets}", reads)
            pairs = site.pairs()
            seen = list(islice(pairs, len(site.jobs)))
            in_turn(served, kind, seen)
            for what, edited in (("values", VALUES), ("a schema", SCHEMA)):
                seen += (new := list(islice(pairs, len(site.jobs))))
                edit(served.project, served.files, edited)
                yield from _against(etcd, served, kind, new, f"after a push of {what}")
            if kind.secrets:
                continue
            # Few customers override a group of any one job, so the pairs above hardly measure that work.
            new = sorted(_overriding(site, served) - set(seen))[::4]
            edit(served.project, served.files, VALUES)
            yield from _against(etcd, served, kind, new, "whose customer overrides one of the job's groups")


def _against(etcd: Load, served: Served, kind: Kind, pairs: Sequence[Pair], which: str) -> Iterator[bool]:
    server, reads = served.project.server, metric(served.project, "ctx_vault_reads_total")
    cpu = cpu_seconds(server)
    fetched = in_turn(served, kind, pairs)
    cpu, reads = cpu_seconds(server) - cpu, metric(served.project, "ctx_vault_reads_total") - reads
    each = cpu / (len(fetched.answers) or 1) * 1000
    print(
        f"{len(pairs):,} {kind} {which}: {fetched.rate:,.0f} /s, {each:.2f} ms of CPU each"
        + (f", {reads:,.0f} Vault reads" if reads else "")
    )
    yield meets("  not answered", len(pairs) - len(fetched.answers), 0)
    yield meets("  etcd's rate / ours", etcd.rate / (fetched.rate or 1), 8 if kind.secrets else 4)
    yield are_right(served, fetched.answers)


def _overriding(site: Site, served: Served) -> set[Pair]:
    """Return the pairs in which the customer has values of its own for the job."""
    own = {customer: expected.overridden_group(served.files, customer) for customer in site.customers}
    used = {job: expected.groups(served.files, job) for job in site.jobs}
    return {Pair(job, customer) for job in used for customer in own if own[customer] in used[job]}


def _etcd_reads(site: Site) -> Load:
    with site.serving() as served:
        [context] = in_turn(served, PLAIN, [next(site.pairs())]).answers.values()
    with etcd_holding(context.body, Path(mkdtemp(dir=site.folder))) as (url, read):
        return show("etcd", *(wrk(url, ["/v3/kv/range"], body=read, seconds=2) for _ in range(3)))
