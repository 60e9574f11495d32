"""Made-up log lines in eight styles, for those who bring no corpus of their own."""

import random
import re

LINES = 2000
WORDS = """accounts archive billing browser capacity checkout cluster compactor database delivery endpoint exporter
frontend gateway inventory journal keystore listener mailbox manifest notifier operator partition payments quorum
recorder registry renderer replica resolver scheduler session shipping snapshot storage subscriber telemetry uploader
validator warehouse watchdog"""
HEADS = {
    "web": '<ip> - - [02/Jan/2027:<clock> +0000] "GET /<word>/<word>/<n> HTTP/1.1" 200 <n> <level>',
    "jvm": "2027-01-02 <clock>,<n> <level> [<word>-<n>] org.example.<word>.<word>.Service:",
    "syslog": "Jan  2 <clock> node-<n> <word>d[<n>]: <level>",
    "queue": "[2027-01-02 <clock>] <level> [Partition <word>-<n> broker=<n>]",
    "proxy": "ts=2027-01-02T<clock>Z level=<level> caller=<word>.go:<n> request=<hex> msg=",
    "database": "2027-01-02 <clock> UTC [<n>] <word>@<word> <level>:",
    "mobile": "01-02 <clock>.<n> <n> <n> <level> <word>Manager:",
    "cloud": "2027-01-02 <clock> <n> <level> <word>.<word> [req-<hex>-<hex> <hex>]",
}
PHRASES = """connection to <ip>:<n> established|\
received block <hex> of size <n> from <ip>|retrying <word> after <n> ms|\
<word> finished in <n> ms|could not reach <word>: connection refused|opened /var/lib/<word>/<word>/<hex>.dat|\
lease for <word> renewed until <clock>|dropping <n> messages for <word>|authenticated <word> from <ip> port <n>|\
checkpoint complete: wrote <n> buffers|state of <word> changed from starting to running|deadline exceeded"""


def generated_corpus() -> dict[str, list[str]]:
    """Each service has sixty templates, a few of them common, in which only numbers, ids and times vary."""
    rng, corpus = random.Random(0), {}
    fixed = {"word": lambda: rng.choice(WORDS.split()), "level": lambda: rng.choice(["INFO"] * 8 + ["WARN", "ERROR"])}
    varying = {
        "n": lambda: str(int(rng.paretovariate(0.4)) % 100_000),
        "hex": lambda: rng.randbytes(4).hex(),
        "ip": lambda: f"10.0.{rng.randrange(4)}.{rng.randrange(100)}",
        "clock": lambda: f"10:{len(lines) // 60:02d}:{len(lines) % 60:02d}",
    }

    def fill(text, makers):
        return re.sub(r"<(\w+)>", lambda hole: makers[hole[1]]() if hole[1] in makers else hole[0], text)

    for service, head in HEADS.items():
        templates = [fill(f"{head} {', '.join(rng.sample(PHRASES.split('|'), 2))}", fixed) for _ in range(60)]
        lines = corpus[service] = []
        for template in rng.choices(templates, [1 / rank for rank in range(1, 61)], k=LINES):
            lines.append(fill(template, varying))
    return corpus
