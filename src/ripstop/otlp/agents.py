"""What agents say of themselves in their Batches. Other senders on the same host do not count."""

from collections.abc import Iterable

from msgspec import Struct

from ripstop.common.units import SECOND
from ripstop.limits import SILENCE_INTERVALS
from ripstop.otlp.batch import Batch
from ripstop.otlp.locate import NodeSeen, NodesSeen

DEFAULT_INTERVAL_NS = 10 * SECOND  # for a report that states none
DELIVERY_NS = 2 * SECOND  # which a report may take on top of its interval


class AgentReport(Struct, frozen=True, array_like=True):
    """An agent's last Batch."""

    batch: int
    received: int
    clock: int  # the agent's own
    interval: int = 0
    started: int = 0  # when its run began, by its own clock

    def is_overdue(self, now: int) -> bool:
        """A report that seems to lie ahead was stamped by a wrong clock, and vouches for nothing either."""
        patience = SILENCE_INTERVALS * (self.interval or DEFAULT_INTERVAL_NS) + DELIVERY_NS
        return abs(now - self.received) > patience


AgentReports = dict[str, AgentReport]  # by node


def reports_in(batches: Iterable[Batch]) -> AgentReports:
    """Return each agent's last, of Batches that are in order."""
    reports = {}
    for batch in batches:
        origin = batch.origin
        if origin.clock:
            reports[origin.node] = AgentReport(
                batch.number, batch.received, origin.clock, origin.interval, origin.started
            )
    return reports


def merge_reports(known: AgentReports, more: AgentReports) -> None:
    """Keep the later of each. Batch numbers decide, since the server's clock may have jumped in between."""
    for node, report in more.items():
        if node not in known or report.batch >= known[node].batch:
            known[node] = report


def with_reports(nodes: NodesSeen, agents: AgentReports) -> NodesSeen:
    """A node with an agent was last heard when that reported, whatever else has sent from its host since."""
    nodes = dict(nodes)
    for node, report in agents.items():
        newest = nodes[node].newest if node in nodes else 0
        nodes[node] = NodeSeen(newest, report.received, report.clock, tracked=True)
    return nodes


def reports_of_format_1(nodes: NodesSeen, last_batch: int) -> AgentReports:
    """Format 1 kept only when an agent's host was last heard from."""
    return {node: AgentReport(last_batch, seen.received, seen.clock) for node, seen in nodes.items() if seen.tracked}
