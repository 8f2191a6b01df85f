"""Medians, ranges, and Paceline's ratio to the best peer of the same rounds."""

import statistics


def show(value):
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.2f}".rstrip("0").rstrip(".")


def advantage(figure, ours, theirs):
    """Say how many times better ours is: rates should be high, and times low."""
    high, low = (ours, theirs) if figure.endswith("per_s") else (theirs, ours)
    return high / low if low > 0 else float("inf")


def lines(results):
    """Describe one workload. `results` pairs each entry with the figures of its runs."""
    results = [(entry, runs) for entry, runs in results if runs]
    medians = {}
    for entry, runs in results:
        columns = {figure: [run[figure] for run in runs] for figure in runs[0]}
        medians[entry.name] = {figure: statistics.median(values) for figure, values in columns.items()}
        cells = [
            f"{figure} {show(medians[entry.name][figure])}"
            + (f" ({show(min(values))} to {show(max(values))})" if len(values) > 1 else "")
            for figure, values in columns.items()
        ]
        yield f"  {entry.name:<28}{'   '.join(cells)}"
    for ours in (entry for entry, _ in results if entry.ours):
        for league in ours.against:
            peers = [entry.name for entry, _ in results if not entry.ours and entry.league == league]
            for figure, value in medians[ours.name].items():
                if peers and figure.endswith(("per_s", "_ms", "_ns")):
                    ratio, best = min((advantage(figure, value, medians[peer][figure]), peer) for peer in peers)
                    yield f"  {ours.name} is {ratio:.2f} times as fast as {best} ({figure})"
