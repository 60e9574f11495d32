"""The levels of log records, and the other names that they go by."""

LEVELS = ["unknown", "trace", "debug", "info", "warn", "error", "fatal"]
# Syslog's, Java's, .NET's and Python's names, placed as the OpenTelemetry log data model places them.
OTHER_NAMES = {
    "trace": "finest verbose trc vrb",
    "debug": "fine finer config dbg dbug",
    "info": "information informational notice inf",
    "warn": "warning wrn",
    "error": "err severe eror erro",
    "fatal": "critical crit alert emerg emergency panic ftl",
}
RANKS = {name: rank for rank, level in enumerate(LEVELS) for name in [level, *OTHER_NAMES.get(level, "").split()]}
