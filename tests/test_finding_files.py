"""A real agent among many files, new files, files that it may not read, and logrotate's ways of naming them."""

import os
import resource
import time

import psutil

import ripstop
from ripstop.limits import OPEN_GAPS_MAX
from support.agent import WITHOUT_PRIVILEGES, bodies, gaps, logrotate
from support.server import TOKEN, eventually


def holds_open(agent, path):
    return any(file.path == str(path) for file in psutil.Process(agent.process.pid).open_files())


def test_with_over_a_thousand_files_open_it_reconnects_and_finds_a_log_in_a_folder_that_was_empty(
    tmp_path, start_server, start_agent
):
    server = start_server()
    server.stop()
    for number in range(1100):
        (pod := tmp_path / f"pods/{number}/main").mkdir(parents=True)
        (pod / "0.log").write_text(f"{number}\n")
    (late := tmp_path / "pods/late/main").mkdir(parents=True)
    agent = start_agent(server, "--tail", tmp_path / "pods/*/*/*.log")
    eventually(lambda: psutil.Process(agent.process.pid).num_fds() > 1100)
    server = start_server("--listen", server.address)
    assert sorted(map(int, bodies(server, 1100))) == list(range(1100))
    (late / "0.log").write_text("late\n")
    assert bodies(server, 1101)[-1] == "late"


def test_the_python_client_works_with_over_a_thousand_descriptors_open(server):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2048), hard))
    descriptors = [os.open(os.devnull, os.O_RDONLY) for _ in range(1100)]
    try:
        with ripstop.connect(server.url, TOKEN) as store:
            assert [list(store.logs()) for _ in range(2)] == [[], []]
    finally:
        for descriptor in descriptors:
            os.close(descriptor)
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def test_a_file_that_comes_and_goes_while_the_spool_is_full_is_read(tmp_path, start_server, start_agent):
    server = start_server()
    server.stop()
    (tmp_path / "large.txt").write_text(f"{'x' * 999}\n" * 3000)
    agent = start_agent(server, "--tail", tmp_path / "*.txt", "--spool", "1MiB")
    agent.wait_to_say("the spool is full")
    (job := tmp_path / "job.txt").write_text("came and went\n")
    eventually(lambda: holds_open(agent, job))
    job.unlink()
    server = start_server("--listen", server.address)
    assert bodies(server, 3001).count("came and went") == 1 and not gaps(server)


def test_what_cannot_be_read_is_an_open_gap_until_it_can(tmp_path, start_server, start_agent):
    def open_now():
        return sorted(gap["reason"] for gap in gaps(server) if gap["to"] is None)

    server = start_server()
    (folder := tmp_path / "logs/private").mkdir(parents=True)
    (folder / "inner.log").write_text("inner\n")
    (file := tmp_path / "logs/secret.log").write_text("secret\n")
    os.utime(file, (1_700_000_000, 1_700_000_000))
    folder.chmod(0)
    file.chmod(0)
    flags = "--tail", tmp_path / "logs/**/*.log", "--tail", tmp_path / "typo/*.log"
    agent = start_agent(server, *flags, under=WITHOUT_PRIVILEGES)
    expected = [f"{path} cannot be read: Permission denied" for path in (folder, file)]
    eventually(lambda: open_now() == expected)
    agent.wait_to_say("typo/*.log' matches no file")
    assert len(gaps(server, **{"from": "2023-11-14T22:13:20Z", "to": "2023-11-14T22:13:21Z"})) == 1
    folder.chmod(0o700)
    eventually(lambda: open_now() == expected[1:])
    agent.kill()
    restarted = time.time_ns()
    start_agent(server, *flags, under=WITHOUT_PRIVILEGES)
    eventually(lambda: any(gap["to"] for gap in gaps(server, **{"from": restarted})) and open_now() == expected[1:])
    file.chmod(0o600)
    eventually(lambda: not open_now())
    assert sorted(bodies(server, 2)) == ["inner", "secret"] and not gaps(server, **{"from": time.time_ns()})


def test_many_files_that_cannot_be_read_share_a_gap(tmp_path, start_server, start_agent):
    server = start_server()
    files = [tmp_path / f"{number}.txt" for number in range(200)]
    for file in files:
        file.write_text("line\n")
        file.chmod(0)
    start_agent(server, "--tail", tmp_path / "*.txt", under=WITHOUT_PRIVILEGES)
    assert sum(gap["to"] is None for gap in eventually(lambda: gaps(server))) == OPEN_GAPS_MAX + 1
    for file in files:
        file.chmod(0o600)
    assert len(bodies(server, 200)) == 200
    eventually(lambda: not gaps(server, **{"from": time.time_ns()}))


def test_logrotates_copies_under_other_names_and_in_other_folders_are_not_read_again(
    tmp_path, start_server, start_agent
):
    server = start_server()
    ways = {
        "dated": ("copytruncate", "dateext", "extension .log"),
        "copied": ("copytruncate", "olddir old"),
        "moved": ("create", "olddir old", "compress"),
    }
    for name in ways:
        (tmp_path / "logs" / name / "old").mkdir(parents=True)
        (tmp_path / "logs" / name / "app.log").write_text(f"{name} before\n")
    start_agent(server, "--tail", tmp_path / "logs")
    bodies(server, 3)
    for name, directives in ways.items():
        logrotate(tmp_path, log := tmp_path / "logs" / name / "app.log", "rotate 3", *directives)
        log.write_text(f"{name} after\n")
    bodies(server, 6)
    (tmp_path / "logs/last.log").write_text("last\n")
    eventually(lambda: server.rows("last"))
    assert sorted(bodies(server, 7)) == sorted(["last", *(f"{n} {when}" for n in ways for when in ("before", "after"))])
