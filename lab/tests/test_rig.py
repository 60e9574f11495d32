"""The rig on which the sealing experiments run still fits the product."""

from lab import rig


def test_the_experiments_rig_seals_what_it_prepares(tmp_path):
    figures, trace = rig.seal(rig.prepare(tmp_path / "journal", "text", [1], seed=1), tmp_path / "out", rig.Setup())
    assert figures["throughput"] > 0 and len(trace) == len(list(tmp_path.glob("out/segments/*/manifest.json"))) == 1
