"""What is known of a node, merged from several sources."""

import time

import pytest

from ripstop.common.units import DURATIONS
from ripstop.otlp.locate import NodeSeen, merge_nodes_seen


@pytest.mark.parametrize("order", [1, -1])
def test_a_batch_received_while_the_clock_was_ahead_does_not_stay_the_last(order):
    now = time.time_ns()
    ahead = NodeSeen(newest=7, received=now + 365 * DURATIONS["d"], clock=1)
    known = {}
    for seen in [NodeSeen(5, now - 1, 2), ahead, NodeSeen(6, now, 3)][::order]:
        merge_nodes_seen(known, {"web": seen})
    assert known == {"web": NodeSeen(newest=7, received=now, clock=3)}
