"""Finds a job's targets: those that it names, and those in files of Prometheus's file-based discovery."""

import glob
import json
import os
import time
from pathlib import Path
from typing import NamedTuple

import msgspec
import yaml

from ripstop.agent.gaps import Problem
from ripstop.agent.scrape.jobs import ScrapeJob, Target
from ripstop.errors import BadInput


class TargetGroup(msgspec.Struct, forbid_unknown_fields=True):
    targets: list[str] | None = None
    labels: dict[str, str | None] | None = None


class TargetFile(NamedTuple):
    """A file as it last was when it could be read."""

    content: bytes
    targets: list[Target]


class Discovery:
    """Keeps a job's targets. A file that cannot be read keeps those that it last had, and is a problem meanwhile."""

    def __init__(self, job: ScrapeJob, loopback_name: str) -> None:
        self.problems: dict[str, Problem] = {}  # by path
        self._job = job
        self._loopback_name = loopback_name
        self._named = [job.target(address, {}, loopback_name) for address in job.targets]
        self._files: dict[str, TargetFile] = {}

    def refresh(self) -> list[Target]:
        """Read the files again, and return all the targets."""
        files = {}
        problems = {}
        for pattern in self._job.files:
            for path in sorted(glob.glob(os.path.expanduser(pattern))):
                try:
                    files[path] = self._read(path)
                except (OSError, msgspec.ValidationError, BadInput) as error:
                    since = self.problems[path].since if path in self.problems else time.time_ns()
                    problems[path] = Problem.unreadable(f"the targets in {path}", error, since)
                    if path in self._files:
                        files[path] = self._files[path]
        self._files = files
        self.problems = problems
        return [*self._named, *(target for file in files.values() for target in file.targets)]

    def _read(self, path: str) -> TargetFile:
        content = Path(path).read_bytes()
        if path in self._files and self._files[path].content == content:
            return self._files[path]
        targets = [
            self._job.target(address, group.labels or {}, self._loopback_name)
            for group in _groups_in(content, is_json=path.lower().endswith(".json"))
            for address in group.targets or ()
        ]
        return TargetFile(content, targets)


def _groups_in(content: bytes, is_json: bool) -> list[TargetGroup]:
    """A label is the text that was written: `1.10` is no number, and `no` is not false."""
    try:
        document = json.loads(content, parse_int=str, parse_float=str) if is_json else yaml.load(content, TextLoader)
    except (ValueError, RecursionError, yaml.YAMLError) as error:
        detail = " ".join(str(error).replace('in "<byte string>", ', "at ").split())
        raise BadInput(f"it is not {'JSON' if is_json else 'YAML'}: {detail}") from None
    return msgspec.convert(document or [], list[TargetGroup])


class TextLoader(yaml.SafeLoader):
    """Reads every plain scalar as text, but for nulls and merge keys."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }
