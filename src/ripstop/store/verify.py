"""Checks what is on disk, one Segment or journal file a call, past every cache."""

from collections.abc import Iterator

from msgspec import Struct

from ripstop.catalog.catalog import CHECKPOINT
from ripstop.catalog.checkpoint import Loss
from ripstop.common.units import format_time
from ripstop.errors import Damaged, Unavailable, Unreached, reason_of
from ripstop.journal.file import JournalFile, missing_runs
from ripstop.limits import MiB
from ripstop.otlp.batch import Signal
from ripstop.query.ranges import SIDECARS, Ranges
from ripstop.seal.restore import restore_batches
from ripstop.segment import batches
from ripstop.segment.filters import FilterReader
from ripstop.segment.manifest import MANIFEST, KeyRange, Manifest, RowGroup, Table, load, times_of
from ripstop.segment.reader import Segment
from ripstop.segment.survey import columns_for, sidecar, survey_group
from ripstop.store.store import Store

WORKING_BYTES = 48 * MiB


class VerifyRequest(Struct, forbid_unknown_fields=True):
    batch: int = 0  # from the last answer's `next`
    accept_loss: bool = False


class Finding(Struct):
    source: str
    reason: str
    covers: str
    state: str  # damaged, repaired, accepted, or harmless: a sidecar that cannot be rebuilt here


class Verdict(Struct):
    findings: list[Finding]
    next: int | None
    batches: int  # in the store


def verify(store: Store, request: VerifyRequest) -> Verdict:
    if request.accept_loss and not request.batch:
        store.seal()  # which turns damage in the journal into recorded losses
    with store.reading() as held, store.ledger.lease("verify") as lease:
        lease.require(WORKING_BYTES, patience_s=30)
        segment = next((one for one in held.sealed.segments if one.summary.next_batch > request.batch), None)
        file = next((one for one in held.files if one.committed.next_batch > request.batch), None)
        repairs: list[Finding] = []
        if not request.batch:
            following: int | None = 1
            losses = [loss for loss in held.checkpoint.losses if loss.of_batches]
            repairs += (Finding(CHECKPOINT, why, "no rows", "repaired") for why in store.catalog.take_repairs())
        elif segment:
            losses, following = list(_check_segment(store, segment, repairs)), segment.summary.next_batch
        elif file:
            losses, following = _check_journal(file, repairs), file.committed.next_batch
            following = None if file is held.files[-1] else following  # or it would chase a growing file for ever
        else:
            losses, following = [], None
        if request.accept_loss and losses and losses[0].first_batch < held.checkpoint.frontier:
            store.catalog.change(lambda checkpoint: checkpoint.accepting(losses))
    accepted = {(loss.source, loss.first_batch) for loss in store.catalog.checkpoint.losses if loss.accepted}
    findings = [
        Finding(it.source, it.reason, _covers(it), "accepted" if (it.source, it.first_batch) in accepted else "damaged")
        for it in losses
    ]
    return Verdict(repairs + findings, following, held.snapshot)


def _covers(loss: Loss) -> str:
    batches = f"Batches {loss.first_batch} to {loss.next_batch - 1}"
    return (
        f"rows from {format_time(loss.times[0])} to {format_time(loss.times[1])}, in {batches}"
        if loss.times
        else batches
    )


def _check_journal(file: JournalFile, repairs: list[Finding]) -> list[Loss]:
    committed, numbers, unreadable = file.committed, [], []
    for chunk in file.chunks(0, committed):
        numbers += [batch.number for _, batch in chunk.batches]
        unreadable += chunk.unreadable[:1]
    runs = list(missing_runs(file.first_batch, [*numbers, committed.next_batch]))
    if unreadable and not runs:
        reason = f"the frame at byte {unreadable[0]} fails its checksum; `ripstop seal` will replace this file"
        repairs.append(Finding(file.name, reason, "no rows", "damaged"))
    return [Loss.of_frames(file.name, run.start, run.stop) for run in runs]


def _check_segment(store: Store, segment: Segment, repairs: list[Finding]) -> Iterator[Loss]:
    summary = segment.summary

    def loss(part: str, error: Exception, *spans: KeyRange | RowGroup) -> Loss:
        if isinstance(error, Unreached):
            raise Unavailable(reason_of(error))
        return Loss(segment.name + part, reason_of(error), summary.first_batch, summary.next_batch, times_of(spans))

    if not (is_local := segment.folder.is_dir()):
        segment.forget_files()
    try:
        manifest = segment.read_manifest(summary)[0]
    except (Damaged, OSError) as error:
        yield loss(f"/{MANIFEST}", error, *summary.spans.values())
        return
    for path in sorted((store.folder / SIDECARS / segment.folder.name).glob("*.json")):
        try:
            load(store.disk.read(path), Ranges, path.name)
        except Damaged as error:
            store.disk.remove(path)  # queries will build it again if it is worth it
            repairs.append(Finding(str(path.relative_to(store.folder)), str(error), "no rows", "repaired"))
    sound = True
    for name, table in manifest.tables.items():
        faults = list(_check_table(segment, name, table))
        yield from (loss(f"/{name}.parquet{place}", error, *spans) for place, error, spans in faults)
        sound &= not faults
        if name != batches.NAME:
            repairs += _check_sidecars(store, segment, manifest, name, repairable=is_local and not faults)
    if sound:
        failures: list[Exception] = []
        try:
            for _ in restore_batches(segment, lambda _, error: failures.append(error)):
                pass
        except (Damaged, OSError) as error:
            failures.append(error)
        yield from (loss("", failure, *summary.spans.values()) for failure in failures[:1])


def _check_table(segment: Segment, name: str, table: Table) -> Iterator[tuple[str, Exception, list[RowGroup]]]:
    try:
        reader = segment.open_table(name)
        reader.check_frame()
    except (Damaged, OSError) as error:
        yield "", error, table.groups
        return
    for place, group in enumerate(table.groups):
        try:
            reader.check_group(place)
        except (Damaged, OSError) as error:
            yield f"#{place}", error, [group]


def _check_sidecars(
    store: Store, segment: Segment, manifest: Manifest, name: str, repairable: bool
) -> Iterator[Finding]:
    for kind, filter in manifest.tables[name].filters.items():
        path = segment.folder / f"{name}.{kind}"
        try:
            FilterReader(segment.disk, path, kind, filter).check()
        except (Damaged, OSError) as error:
            state = "harmless"
            if repairable:
                reader = segment.open_table(name)
                groups = enumerate(reader.each(columns_for(reader.table)))
                rebuilt, content = sidecar([survey_group(Signal[name], reader.table, *group) for group in groups], kind)
                state = "repaired" if rebuilt == filter else "damaged"
                store.disk.replace(path, content.tobytes())
                segment.forget_files()
            yield Finding(f"{segment.name}/{path.name}", reason_of(error), "no rows", state)
