PYTHON ?= python3
BIN := .venv/bin
KERNELS := $(wildcard src/ripstop/kernels/*/*.py) setup.py pyproject.toml
PROGRAMS := curl libestr0 libfastjson4 logrotate systemd systemd-journal-remote
PROJECT := import tomllib; project = tomllib.load(open("pyproject.toml", "rb"))["project"]
SERVERS := nginx prometheus prometheus-alertmanager prometheus-node-exporter rsyslog rsyslog-elasticsearch rsyslog-openssl
SBIN := PATH=".venv/debian/usr/sbin:$$PATH:/usr/sbin"

# The tests start Python a thousand times, and without its bytecode each start takes twice as long.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-slow lint browser programs docs bench crashes kills fleet fuzz soak agent-soak model simulate experiments

run: .venv/product
	$(BIN)/ripstop serve --host-metrics $(FLAGS)

# Compiling the kernels takes one core for as long as all the rest of the setting up and the linting take the other.
test: | $(BIN)/python
	$(MAKE) --jobs 3 .venv/kernels browser lint
	$(BIN)/pytest --numprocesses 3 --dist loadfile

test-slow: .venv/tools browser
	$(BIN)/pytest --numprocesses 3 --dist loadfile -m slow

lint: .venv/libraries
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=src $(BIN)/lint-imports

# The system's Chromium if there is one; else Debian's, for root; else Playwright's own.
browser: .venv/libraries programs
	$(BIN)/python -m testkit.browser \
	|| { [ "$$(id -u)" = 0 ] && apt-get update && apt-get install --yes chromium; } \
	|| $(BIN)/playwright install chromium

# The agent is tested against the real logrotate and journalctl. systemd-journal-remote writes the journals.
# The libraries are rsyslog's.
programs: .venv/debian
	command -v journalctl && test -x /usr/lib/systemd/systemd-journal-remote \
	&& $(SBIN) command -v logrotate && $(SBIN) rsyslogd -v > /dev/null && command -v curl \
	|| { [ "$$(id -u)" = 0 ] && apt-get update && apt-get install --yes $(PROGRAMS); } \
	|| { echo "Install these packages, which the tests need: $(PROGRAMS)"; exit 1; }

docs: .venv/tools
	$(BIN)/python docs/generate_commands.py > docs/commands.md
	$(BIN)/python docs/generate_chart.py > docs/performance.svg

bench: .venv/tools
	$(BIN)/python -m bench.peers $(or $(FLAGS),text)

crashes kills fleet soak: .venv/tools
	$(BIN)/python -m lab.$(@:crashes=crash) $(FLAGS)

# Needs clang, with its sanitizers' libraries.
fuzz: .venv/tools
	$(BIN)/pip install --quiet --editable '.[fuzz]'
	$(BIN)/python -m lab.fuzz $(FLAGS)

agent-soak: .venv/tools programs
	SOAK_SEEDS=5 SOAK_SECONDS=40 $(BIN)/pytest -s tests/test_agent_under_fire.py

model: .venv/tools
	$(BIN)/python -m lab.model

simulate: .venv/tools
	$(BIN)/python -m lab.simulator

experiments: .venv/tools
	$(BIN)/python -m lab.experiments $(FLAGS)

# The servers that the tests run. Debian's packages are only unpacked, so no service starts.
.venv/debian: | $(BIN)/python
	! command -v apt-get && mkdir $@ || { \
	{ [ "$$(id -u)" != 0 ] || apt-get update; } && mkdir -p $@.part && cd $@.part && apt-get download $(SERVERS) \
	&& for package in *.deb; do dpkg --extract $$package . || exit; done && rm *.deb && mv ../debian.part ../debian; } \
	|| { echo "Install these packages, which the tests need: $(SERVERS)"; exit 1; }

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/kernels: $(KERNELS) | $(BIN)/python
	$(BIN)/pip install --quiet --no-deps --editable .
	touch $@

.venv/product: .venv/kernels
	$(BIN)/python -c '$(PROJECT); print(*project["dependencies"], sep="\n")' > $@.txt
	$(BIN)/pip install --quiet --requirement $@.txt
	touch $@

.venv/libraries: pyproject.toml | $(BIN)/python
	$(BIN)/python -c '$(PROJECT); print(*project["dependencies"], *project["optional-dependencies"]["dev"], sep="\n")' > $@.txt
	$(BIN)/pip install --quiet --no-compile --requirement $@.txt
	touch $@

.venv/tools: .venv/kernels .venv/libraries
	touch $@
