"""What PromQL says beside an answer about samples that it left out or doubts."""

from ripstop.otlp.arrays import Mask, Numbers

MIXED_TYPES = "floats and histograms are mixed, so some results are left out"
MIXED_BUCKETS = "histograms with exponential and with custom buckets are mixed, so some results are left out"


class Annotations:
    def __init__(self) -> None:
        self.warnings: list[str] = []
        self.infos: list[str] = []

    def warn(self, text: str) -> None:
        _add_once(self.warnings, f"PromQL warning: {text}")

    def inform(self, text: str) -> None:
        _add_once(self.infos, f"PromQL info: {text}")

    def warn_if_any(self, flags: Mask, text: str) -> None:
        if flags.any():
            self.warn(text)

    def check_quantiles(self, shares: Numbers) -> None:
        self.warn_if_any(~((shares >= 0) & (shares <= 1)), "quantile value should be between 0 and 1")


def _add_once(texts: list[str], text: str) -> None:
    if text not in texts:
        texts.append(text)
