"""systemd's journal, through the real journalctl."""

import os
import subprocess
from pathlib import Path

import pytest

from support.agent import bodies, gaps, write_journal
from support.server import eventually

START = 1_700_000_000_000_001
THIS_BOOT = Path("/proc/sys/kernel/random/boot_id").read_text().strip().replace("-", "")
BOOTS = "a" * 32, "b" * 32, THIS_BOOT
MOUNTING = ["unshare", "--map-root-user", "--mount"]


def as_a_directory(folder):
    return folder, ["--journald-directory", folder], []


def as_the_systems_own(folder):
    """The agent gets a view of the machine in which the folder is /var/log."""
    if subprocess.run([*MOUNTING, "true"]).returncode:
        pytest.skip("this user may not mount a filesystem")
    machine = Path("/etc/machine-id").read_text().strip()
    mounting = [*MOUNTING, "sh", "-c", 'mount --bind "$0" /var/log && mount -t tmpfs none /run && exec "$@"', folder]
    return folder / "journal" / machine, ["--journald"], mounting


@pytest.mark.parametrize("mount", [as_a_directory, as_the_systems_own])
def test_entries_are_read_once_across_reboots_and_only_a_vacuum_is_a_gap(tmp_path, start_server, start_agent, mount):
    server = start_server()
    folder, flags, under = mount(tmp_path / "log")
    journal = folder / "system.journal"
    write_journal(journal, THIS_BOOT, [(START, b"one"), (START + 1, b"tw\xf6")])
    agent = start_agent(server, *flags, under=under)
    assert bodies(server, 2) == ["one", "tw\ufffd"]
    agent.stop()
    for number, boot in enumerate(BOOTS, 2):
        write_journal(journal, boot, [(START + number, b"boot %d" % number)])
    agent = start_agent(server, *flags, under=under)
    eventually(lambda: server.rows('"boot 4"'))
    assert bodies(server, 3)[2:] == ["boot 2", "boot 3", "boot 4"] and not gaps(server)
    agent.stop()
    journal.unlink()
    write_journal(journal, THIS_BOOT, [(START + 2000, b"after the vacuum")])
    start_agent(server, *flags, under=under)
    assert bodies(server, 6)[5:] == ["after the vacuum"]
    assert [(gap["reason"], gap["from"]) for gap in gaps(server)] == [
        ("journald removed entries that may not have been read", "2023-11-14T22:13:20.000005000Z")
    ]
    row = server.rows()[0]
    assert (row["service"], row["level"], row["time"]) == ("sshd", "warn", "2023-11-14T22:13:20.000001000Z")


def test_a_journal_that_cannot_be_read_is_an_open_gap(tmp_path, start_server, start_agent):
    server = start_server()
    start_agent(server, "--journald", PATH=os.devnull)
    (gap,) = eventually(lambda: gaps(server))
    assert gap["reason"].startswith("journald cannot be read") and gap["to"] is None
