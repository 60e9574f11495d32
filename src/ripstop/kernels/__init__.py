"""The loops over rows and bytes, in Cython's pure-Python mode. The build compiles all these files into one module."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ripstop.kernels.best import BestRows
    from ripstop.kernels.bloom import (
        ValueHashes,
        build_filter,
        key_hash,
        number_hash,
        probe_filters,
        text_hash,
    )
    from ripstop.kernels.buckets import sum_buckets
    from ripstop.kernels.clock import Clock
    from ripstop.kernels.column import Column
    from ripstop.kernels.entries import Listing, digest_entries, number_words
    from ripstop.kernels.from_json import ENUMS, protobuf_of_json
    from ripstop.kernels.from_loki import protobuf_of_push
    from ripstop.kernels.grams import gram_hashes, needle_hashes
    from ripstop.kernels.json_out import escaped
    from ripstop.kernels.json_values import go_unescaped
    from ripstop.kernels.labels import parsed_label
    from ripstop.kernels.lines import LineReader
    from ripstop.kernels.locate import Locator
    from ripstop.kernels.members import extract_member, list_members
    from ripstop.kernels.names import label_name
    from ripstop.kernels.outline import join_request, outlines_of
    from ripstop.kernels.pages import put_page
    from ripstop.kernels.rebuild import Rebuilder
    from ripstop.kernels.records import Records, gather
    from ripstop.kernels.regular import regularise
    from ripstop.kernels.render import Piece, hash_members, render_rows
    from ripstop.kernels.requests import Requests
    from ripstop.kernels.schema import FIELDS, MESSAGES
    from ripstop.kernels.search import mark_containing, mark_equal
    from ripstop.kernels.severity import severity_of_priority
    from ripstop.kernels.shred import Plan, Shredder
    from ripstop.kernels.streams import RECORD_LABELS, StreamWriter
    from ripstop.kernels.tally import count_cells
    from ripstop.kernels.validate import Validator
    from ripstop.kernels.view import View, narrowed
else:
    from ripstop.kernels._compiled import *  # noqa: F403
