"""Runs a real agent in a process of its own."""

import subprocess

from support.server import COMMAND, TOKEN, clean_environment


class Agent:
    def __init__(self, state, url, *flags, **environment):
        self.log = state.with_suffix(".out")
        command = [*COMMAND, "agent", "--server", url, "--state", state, "--node", "web-1", *flags]
        with self.log.open("ab") as log:
            environment = clean_environment(RIPSTOP_TOKEN=TOKEN) | environment
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=environment)

    def stop(self):
        self.process.terminate()
        assert self.process.wait(30) == 0, self.log.read_text()

    def kill(self):
        assert self.process.poll() in (None, 0, -9), self.log.read_text()
        self.process.kill()
        self.process.wait()
