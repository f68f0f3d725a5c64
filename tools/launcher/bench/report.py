"""Shows figures as a table, as JSON, and as a chart of those that have targets."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from launcher.bench.model import METHODS, PEERS, Figure, Peer

VERDICTS = {True: "met", False: "missed", None: ""}
COLOURS = ("#1f77b4", "#ff7f0e", "#999999", "#2ca02c", "#9467bd")  # by column
ROW_HEIGHT = 0.81  # of a figure's bars together
LABEL_BOX = {"color": "white", "pad": 0}  # keeps a target's line out of a number


def _number(figure: Figure, value: float | None) -> str:
    return "-" if value is None else f"{value:,.{figure.decimals}f}"


def _by_group(figures: Sequence[Figure]) -> dict[str, list[Figure]]:
    groups: dict[str, list[Figure]] = {}
    for figure in figures:
        groups.setdefault(figure.group, []).append(figure)
    return groups


def _columns(figures: Sequence[Figure]) -> Sequence[Peer]:
    measured = {peer for figure in figures for peer in figure.values}
    return PEERS if measured <= set(PEERS) else METHODS


def _row(figure: Figure, columns: Sequence[Peer]) -> list[str]:
    cells = [f"  {figure.name}", *(_number(figure, figure.values.get(peer)) for peer in columns)]
    if figure.target is None:
        return cells
    limit = _number(figure, figure.target.limit)
    return [*cells, limit, figure.target.rule, VERDICTS[figure.met]]


def table(figures: Sequence[Figure]) -> str:
    columns = _columns(figures)
    rows: list[list[str]] = []
    for group, members in _by_group(figures).items():
        target = ["at most"] if any(figure.target for figure in members) else []
        rows += [[group, *columns, *target], *(_row(each, columns) for each in members), []]
    alignments = "<" + ">" * len(columns) + "><<"
    widths = [
        max((len(row[column]) for row in rows if column < len(row)), default=0)
        for column in range(len(alignments))
    ]
    lines = (
        "  ".join(f"{cell:{alignments[column]}{widths[column]}}" for column, cell in enumerate(row))
        for row in rows
    )
    return "\n".join(line.rstrip() for line in lines)


def _chart(path: Path, name: str, figures: Sequence[Figure]) -> None:
    # Imported here, so that the launcher's other commands run without it.
    from matplotlib.figure import Figure as Canvas

    groups = _by_group([figure for figure in figures if figure.target] or figures)
    columns = _columns(figures)
    bar = ROW_HEIGHT / len(columns)
    heights = [len(members) * len(columns) / len(PEERS) + 1.5 for members in groups.values()]
    canvas = Canvas(figsize=(9, 0.5 * sum(heights) + 1), layout="constrained")
    canvas.suptitle(f"{name}: counted in an emulator; less is better")
    panels = canvas.subplots(len(groups), squeeze=False, height_ratios=heights)[:, 0]
    legend = {}
    for panel, (group, members) in zip(panels, groups.items(), strict=True):
        for row, figure in enumerate(members):
            for peer, value in figure.values.items():
                column = columns.index(peer)
                place = row + (column + 0.5) * bar - ROW_HEIGHT / 2
                legend[peer] = panel.barh(place, value, bar, color=COLOURS[column])
                label = _number(figure, value)
                panel.bar_label(legend[peer], [label], padding=3, fontsize=7, bbox=LABEL_BOX)
            if figure.target and figure.target.limit is not None:
                legend["target"] = panel.vlines(figure.target.limit, row - 0.45, row + 0.45, "red")
        panel.set_yticks(range(len(members)), [figure.name for figure in members])
        panel.set_title(group, loc="left", fontsize=10)
        panel.margins(x=0.1)
        panel.invert_yaxis()
    canvas.legend(legend.values(), legend.keys(), loc="outside lower center", ncols=len(legend))
    canvas.savefig(path, metadata={"Date": None})


def write(folder: Path, name: str, figures: Sequence[Figure]) -> tuple[Path, Path]:
    """Writes NAME.json and NAME.svg, and returns their paths."""
    folder.mkdir(parents=True, exist_ok=True)
    data, chart = folder / f"{name}.json", folder / f"{name}.svg"
    records = [asdict(figure) | {"met": figure.met} for figure in figures]
    data.write_text(json.dumps({"benchmark": name, "figures": records}, indent=2) + "\n")
    _chart(chart, name, figures)
    return data, chart
