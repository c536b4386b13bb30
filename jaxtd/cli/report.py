from argparse import Namespace
from pathlib import Path

from jaxtd.cli.arguments import Parser, answer
from jaxtd.runs import fileio
from jaxtd.runtime.terminal import shown


def declare(parser: Parser) -> None:
    parser.add_argument("runs", nargs="+", metavar="RUN")
    parser.add_argument(
        "--out", type=Path, metavar="HTML", help="[RUN/report.html, or for several runs, ./report.html]"
    )
    parser.add_argument("--csv", type=Path, metavar="FILE", help="write the table of groups")


def run(arguments: Namespace) -> None:
    from jaxtd.reports import comparison, pages
    from jaxtd.reports.summary import Summary
    from jaxtd.runs.directory import Run

    runs = list({Run(path).path.resolve(): Run(path) for path in arguments.runs}.values())
    metric = comparison.metric_of(runs)
    rows, alone = comparison.compare(runs), len(runs) == 1
    out = arguments.out or (runs[0].report if alone else Path("report.html"))
    fileio.write_whole(out, pages.one_run(runs[0], Summary.of(runs[0])) if alone else pages.many_runs(runs))
    if arguments.csv:
        fileio.write_whole(arguments.csv, fileio.to_csv([list(rows[0]), *(list(row.values()) for row in rows)]))
    lines = []
    for row in rows:
        parts = [f"{key}={value}" for key, value in row.items() if "." in key or key == "init"]
        for split in ("test", "val"):
            mean, deviation, count = (row[f"{split}_{metric.key}_{name}"] for name in ("mean", "std", "count"))
            if count:
                parts.append(f"{split} {shown(mean, metric.spec)} ± {shown(deviation, metric.spec)} (n = {count})")
        if row["unfinished"]:
            parts.append(f"unfinished: {row['unfinished_runs']}")
        lines.append("  ".join(parts))
    answer(arguments, {"report": str(out), "groups": rows}, "\n".join([*lines, f"Wrote {out}"]))
