"""What the parent and the child say to each other, as MessagePack. Rows go as Arrow IPC streams."""

from msgspec import Struct

OUT_OF_MEMORY = "the SQL needs more memory than --sql-memory allows"


class Statement(Struct):
    """What the child is to run, and within which limits."""

    query: str
    memory: int
    seconds: float
    limit_data: bool  # whether the system can hold the child to its memory


class Fetch(Struct, tag=True):
    """Asks for the next record batch of one of DuckDB's scans. After the last, the answer is empty."""

    table: str
    columns: list[str]
    start: int
    end: int
    scan: int = 0  # a query may scan a table several times at once


class Finished(Struct, tag=True):
    """The statement's rows, each as JSON, or why there are none."""

    rows: list[bytes] = []
    error: str = ""


Message = Fetch | Finished
