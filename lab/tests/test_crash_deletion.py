"""No power cut brings a deleted row back, or leaves a trace of one that was purged."""

import random
from unittest.mock import patch

import pytest

from lab.crash import archive
from lab.crash.deletion import ArchivedDeletionSimulation, DeletionSimulation
from lab.crash.disk import SimulatedDisk
from lab.crash.image import Folder
from lab.crash.stepped import SteppedStore
from ripstop.catalog.recovery import keep_aside
from ripstop.otlp.batch import Batch, Signal
from ripstop.store.deletion import DeleteRequest, delete
from ripstop.store.settings import Settings
from testkit.files import files_holding
from testkit.messages import log_request


@pytest.mark.parametrize("simulation_type", [DeletionSimulation, ArchivedDeletionSimulation])
def test_power_may_fail_at_any_file_call(simulation_type):
    simulations = (simulation_type(seed, checked_share=0.003).run() for seed in range(1, 10))
    assert any(simulation.crashes and simulation.searches for simulation in simulations)


def purge_and_lose_power(folder, skipped_sync=None):
    """Return the lines that synced once the rows were gone, and the files that have the secret afterwards."""
    rng = random.Random(1)
    folder.mkdir()
    disk = SimulatedDisk(folder / "before", Folder(), rng, skipped_sync)
    with patch("ripstop.store.purge.PURGE_AFTER_NS", 0), SteppedStore(disk.root / "data", Settings(), disk) as store:
        store.append([Batch(Signal.logs, log_request("hunter2", "other"))])
        keep_aside(disk, store.folder, [store.journal.active.file.path])
        delete(store, DeleteRequest(filter="hunter2"), gone=lambda: False)
        while store.purger.unpurged():
            while store.sealer.step(rng):
                pass
            disk.syncs.clear()
            store.upkeep.do_duties()
    with patch("lab.crash.image.SURVIVAL_ODDS", [0]):
        disk.image.lose_power(rng)
    disk.image.write_to(folder / "after")
    return disk.syncs, files_holding(folder / "after", "hunter2")


def test_removing_any_one_of_a_purges_syncs_leaves_a_trace(tmp_path):
    syncs, holding = purge_and_lose_power(tmp_path / "sound")
    sites = [site for site in syncs if site.startswith(("purge.py", "catalog.py"))]
    assert (len(sites), holding) == (3, [])
    for site in sites:
        _, holding = purge_and_lose_power(tmp_path / site, skipped_sync=site)
        assert holding, site


def test_a_power_cut_does_not_bring_a_purged_segment_back_to_an_archive(tmp_path):
    rng = random.Random(1)
    disk = SimulatedDisk(tmp_path / "before", Folder(), rng)
    with (
        archive.stand_ins(),
        patch("ripstop.store.purge.PURGE_AFTER_NS", 0),
        archive.SteppedArchivingStore(disk.root / "data", Settings(archive=archive.URL), disk) as store,
    ):

        def settle():
            while store.sealer.step(rng):
                pass
            store.upkeep.do_duties()
            store.archiver.step()

        store.append([Batch(Signal.logs, log_request("hunter2", "other"))])
        store.close_active()
        settle()
        assert files_holding(disk.root / "archive", "hunter2")
        delete(store, DeleteRequest(filter="hunter2"), gone=lambda: False)
        while store.purger.unpurged():
            settle()
    with patch("lab.crash.image.SURVIVAL_ODDS", [0]):
        disk.image.lose_power(rng)
    disk.image.write_to(tmp_path / "after")
    assert files_holding(tmp_path / "after", "hunter2") == []
