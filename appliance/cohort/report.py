"""One self-contained HTML page of sentences, tables and plots."""

import base64
import io
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from appliance.cohort.patients import Cohort
from appliance.domain.result import DISCLAIMER

LONGEST_TABLE = 40


@dataclass
class Report:
    title: str
    blocks: list[tuple[str, object]] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)
    """The main sentences, which name no patient and so may be printed."""

    def heading(self, text: str) -> None:
        self.blocks.append(("heading", text))

    def say(self, text: str) -> None:
        self.blocks.append(("text", text))

    def find(self, text: str) -> None:
        self.findings.append(text)
        self.blocks.append(("finding", text))

    def table(self, frame: pd.DataFrame, longest: int = LONGEST_TABLE) -> None:
        shown = frame.head(longest).map(
            lambda value: f"{value:.3g}" if isinstance(value, float) else value
        )
        self.blocks.append(("table", [list(shown.columns), *shown.to_numpy().tolist()]))
        if len(frame) > longest:
            self.say(f"These are the first {longest} of {len(frame):,} rows.")

    def plot(self, figure: Figure) -> None:
        picture = io.BytesIO()
        figure.savefig(picture, format="png", dpi=130, bbox_inches="tight")
        self.blocks.append(("plot", base64.b64encode(picture.getvalue()).decode()))

    def account_for(self, cohort: Cohort) -> None:
        """Every patient or row that was left out, with the reason."""
        if cohort.left_out:
            reasons = Counter(reason.rstrip(".") for _, reason in cohort.left_out)
            self.find(
                f"Left out: {'; '.join(f'{count}, {why}' for why, count in reasons.items())}."
            )
        self.list_left_out(cohort.left_out)

    def list_left_out(self, rows: Sequence[tuple[str, str]]) -> None:
        if rows:
            self.blocks.append(("folded", [("Patient or row", "Reason"), *rows]))

    def write(self, path: Path) -> None:
        source = Path(__file__).with_name("report.html").read_text("utf-8")
        page = jinja2.Template(source, autoescape=True).render(report=self, notice=DISCLAIMER)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(page, "utf-8")
