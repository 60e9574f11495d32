"""A real filesystem that a test mounts and unmounts, in a namespace of its own."""

import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

UNSHARE = ["unshare", "--map-root-user", "--mount"]


class RemovableDisk:
    """Only one shell has the mounts, so `point` and `contents` lead through that process's root."""

    def __init__(self, shell, folder):
        self._shell = shell
        self._folder = folder
        self.bare = folder / "point"  # what lies beneath the mount point
        root = Path(f"/proc/{shell.pid}/root{folder}")
        self.point = root / "point"
        self.contents = root / "contents"  # the same filesystem, whether or not it is mounted at the point
        self._run("mkdir point contents && mount -t tmpfs none contents")

    def mount(self):
        self._run("mount --bind contents point")

    def unmount(self):
        self._run("umount --lazy point")

    def _run(self, command):
        print(f"cd '{self._folder}' && {command}; echo $?", file=self._shell.stdin, flush=True)
        assert self._shell.stdout.readline() == "0\n"


def require_mounts():
    if not shutil.which("unshare") or subprocess.run([*UNSHARE, "true"]).returncode:
        pytest.skip("this user may not mount a filesystem")


@contextmanager
def removable_disk(folder):
    require_mounts()
    with subprocess.Popen([*UNSHARE, "sh"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as shell:
        disk = RemovableDisk(shell, folder)
        disk.mount()
        yield disk
