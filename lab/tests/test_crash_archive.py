"""Power cuts and faults cost nothing that is in an archive, or on its way there."""

import pytest

from lab.crash.archive import ArchiveSimulation
from lab.crash.simulation import Broken

ARCHIVING_FILES = "archiver.py", "folder.py", "membership.py", "ownership.py"


@pytest.mark.parametrize("seed", [1, 10])
def test_power_may_fail_at_any_file_call(seed):
    assert ArchiveSimulation(seed, checked_share=0.03).run().crashes > 10


def test_removing_any_one_of_the_archives_syncs_makes_it_fail():
    syncs = ArchiveSimulation(1, checked_share=0).run().syncs
    sites = sorted(site for site in syncs if site.startswith(ARCHIVING_FILES))
    assert len(sites) >= 7
    for site in sites:
        with pytest.raises(Broken):
            for seed in range(1, 10):
                ArchiveSimulation(seed, skipped_sync=site).run()
            print("nothing missed the sync at", site)
