"""Power cuts and faults cost nothing that is in an archive, or on its way there."""

import random
from copy import deepcopy
from unittest.mock import patch

import pytest

from lab.crash.archive import URL, ArchiveSimulation, SteppedArchivingStore, stand_ins, stored_batches
from lab.crash.disk import SimulatedDisk
from lab.crash.image import Folder
from lab.crash.simulation import Broken
from ripstop.otlp.batch import Batch, Signal
from ripstop.store.settings import Settings
from testkit.messages import log_request

ARCHIVING_FILES = "archiver.py", "folder.py", "membership.py", "ownership.py"


def test_power_may_fail_at_any_file_call():
    assert ArchiveSimulation(1, checked_share=0.03).run().crashes > 10


def test_removing_any_one_of_the_archives_syncs_makes_it_fail():
    syncs = ArchiveSimulation(1, checked_share=0).run().syncs
    sites = sorted(site for site in syncs if site.startswith(ARCHIVING_FILES))
    assert len(sites) >= 7
    for site in sites:
        with pytest.raises(Broken):
            for seed in range(1, 10):
                ArchiveSimulation(seed, skipped_sync=site).run()
            print("nothing missed the sync at", site)


@pytest.mark.parametrize("local_bytes", [0, None])
def test_what_a_killed_archiver_left_is_synced_before_it_is_relied_on(tmp_path, local_bytes):
    """The store is killed before each sync of its archiver. The next start finishes its work, and then loses power."""
    settings = Settings(archive=URL, local_bytes=local_bytes)
    rng = random.Random(1)
    images = []
    with stand_ins():
        disk = SimulatedDisk(tmp_path / "first", Folder(), rng)
        with SteppedArchivingStore(disk.root / "data", settings, disk) as store:
            store.append([Batch(Signal.logs, log_request("one"))])
            store.close_active()
            while store.sealer.step(rng):
                pass
            expected = stored_batches(store)
            disk.before_change = lambda call: images.append(deepcopy(disk.image)) if call == "sync" else None
            store.archiver.step()
        assert len(images) > 15
        for number, image in enumerate(images):
            for start in ("after the kill", "after the power cut"):
                disk = SimulatedDisk(tmp_path / f"{number} {start}", image, rng)
                with SteppedArchivingStore(disk.root / "data", settings, disk) as store:
                    store.archiver.step()
                    assert (stored_batches(store), store.archiver.error) == (expected, None)
                with patch("lab.crash.image.SURVIVAL_ODDS", [0]):
                    image.lose_power(rng)
