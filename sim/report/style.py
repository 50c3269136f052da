"""How each protocol looks, the same in every chart and table.

No 30 colours can be told apart by everyone. The protocols compared most often have those of
Okabe and Ito's palette for colour-blind readers, the rest come from Paul Tol's, and every
protocol also has its own pair of marker and dash.
"""

from __future__ import annotations

from typing import NamedTuple
from zlib import crc32

SOLID, DASHED, DOTTED, MIXED = "-", "--", ":", "-."


class Look(NamedTuple):
    colour: str
    marker: str
    dash: str


LOOKS = {
    "pg18": Look("#000000", "o", SOLID),
    "pg19": Look("#0072b2", "s", SOLID),
    "watermark": Look("#009e73", "D", SOLID),
    "direct": Look("#d55e00", "X", MIXED),
    "alt1": Look("#e69f00", "^", DASHED),
    "alt2": Look("#cc79a7", "v", DOTTED),
    "hybrid": Look("#56b4e9", "P", MIXED),
    "alt3": Look("#882255", "p", DASHED),
    "alt1-v19": Look("#997700", "<", DOTTED),
    "alt1-v20": Look("#ddcc77", ">", MIXED),
    "alt2-v19": Look("#ee99aa", "d", DASHED),
    "alt3-v19": Look("#663333", "h", DOTTED),
    "pg19-landed": Look("#6699cc", "s", DOTTED),
    "single-listener": Look("#44aa99", "<", DASHED),
    "multicast": Look("#aa4499", ">", SOLID),
    "bgworker": Look("#666633", "h", MIXED),
    "targeted": Look("#999933", "d", SOLID),
    "lag-only": Look("#332288", "p", DOTTED),
    "state-machine": Look("#cc6677", "h", DASHED),
    "interrupts": Look("#117733", "P", DOTTED),
    "latency-target": Look("#777777", "X", DASHED),
    "skip-ranges": Look("#225555", "^", MIXED),
    "out-of-order": Look("#cc3311", "v", DASHED),
    "pg19-no-lock": Look("#ddaa33", "X", DOTTED),
    "pg19-short-lock": Look("#33bbee", "D", MIXED),
    "v23": Look("#bb5566", "<", SOLID),
    "v25": Look("#ee8866", ">", DOTTED),
    "v31": Look("#77aadd", "d", MIXED),
    "advancing-till": Look("#aaaa00", "p", SOLID),
    "wal": Look("#44bb99", "D", DASHED),
    "pg18-fixed": Look("#555555", "o", DASHED),
    "pg19-fixed": Look("#225599", "s", DASHED),
    # Other models never share a chart with those above.
    "idle-mask": Look("#000000", "o", SOLID),
    "round-robin": Look("#e69f00", "^", DASHED),
    "known-xids": Look("#000000", "o", SOLID),
    "csn": Look("#d55e00", "X", MIXED),
    "csn-cache4": Look("#e69f00", "^", DASHED),
    "csn-radix": Look("#0072b2", "s", SOLID),
}
_SPARE_COLOURS = ("#ee7733", "#0077bb", "#ee3377", "#009988", "#aa3377", "#228833", "#004488")
_MARKERS = "o^sDvP<X>pdh"
_DASHES = (DASHED, DOTTED, MIXED)


def look(protocol: str) -> Look:
    """A derived protocol or a plugin's gets a look from its name, so that it keeps it too."""
    if protocol in LOOKS:
        return LOOKS[protocol]
    rest, colour = divmod(crc32(protocol.encode(errors="replace")), len(_SPARE_COLOURS))
    rest, marker = divmod(rest, len(_MARKERS))
    return Look(_SPARE_COLOURS[colour], _MARKERS[marker], _DASHES[rest % len(_DASHES)])
