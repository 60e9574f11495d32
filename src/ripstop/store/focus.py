"""Which nodes an admin has asked for closer metrics, and until when. A restart forgets it."""

import time

from msgspec import Struct, field

from ripstop.common.units import SECOND, format_time, parse_duration
from ripstop.errors import BadInput, Conflict, NotFound
from ripstop.limits import FOCUS_S_MAX
from ripstop.protocol.shipment import Receipt, Shipment


class FocusRequest(Struct, forbid_unknown_fields=True):
    node: str
    duration: str = field(default="5m", name="for")


class Focus:
    def __init__(self) -> None:
        self._allowed: dict[str, bool] = {}
        self._until: dict[str, float] = {}

    def ask(self, request: FocusRequest) -> dict[str, str]:
        node = request.node
        duration = parse_duration(request.duration)
        if duration > FOCUS_S_MAX * SECOND:
            raise BadInput(f"a focus lasts at most {FOCUS_S_MAX // 60}m")
        if node not in self._allowed:
            raise NotFound(f"no agent called {node!r} has reported since the server started")
        if not self._allowed[node]:
            raise Conflict(f"the agent on {node} does not allow it; start that with --allow-focus")
        self._until[node] = time.monotonic() + duration / SECOND
        return {"node": node, "until": format_time(time.time_ns() + duration)}

    def receipt_for(self, shipments: list[Shipment]) -> Receipt:
        """Return the answer to shipments, which tells an agent how much of a focus is left."""
        if not shipments or not shipments[-1].origin.clock:
            return Receipt()
        origin = shipments[-1].origin
        self._allowed[origin.node] = origin.focusable
        return Receipt(max(0, self._until.get(origin.node, 0) - time.monotonic()))
