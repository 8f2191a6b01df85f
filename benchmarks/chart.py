"""Draw the ratios to the peers, from the latest rounds of a results file: python -m benchmarks.chart > speed.svg"""

import json
import statistics
import sys
from pathlib import Path
from xml.sax.saxutils import escape

from benchmarks.report import advantage

BARS = [
    ("Pulls that update a row, batched : PgQueuer", "updates", "paceline-many", "pgqueuer-curl", "per_s"),
    ("The same, one commit each : PgQueuer", "updates", "paceline-curl", "pgqueuer-curl", "per_s"),
    ("Pulls, CurlClient : PgQueuer on aiohttp", "pulls", "paceline-curl", "pgqueuer-aiohttp", "per_s"),
    ("Pulls, CurlClient : PgQueuer on libcurl", "pulls", "paceline-curl", "pgqueuer-curl", "per_s"),
    ("Pulls, RequestsClient : PgQueuer on requests", "pulls", "paceline-requests", "pgqueuer-requests", "per_s"),
    ("No-op tasks : Celery", "noop", "paceline-tasks", "celery", "per_s"),
    ("No-op tasks : PgQueuer", "noop", "paceline-tasks", "pgqueuer", "per_s"),
    ("No-op actions : Procrastinate", "noop", "paceline", "procrastinate", "per_s"),
    ("Workflow cycles, with start_many : DBOS", "workflows", "paceline-many", "dbos-step", "per_s"),
    ("Workflow cycles : DBOS", "workflows", "paceline", "dbos-step", "per_s"),
    ("Commit to start, p50 : PgQueuer", "latency", "paceline-action", "pgqueuer", "commit_p50_ms"),
    ("1,000 schedules due, p50 : APScheduler", "cron", "paceline", "apscheduler", "p50_ms"),
    ("pull : PgQueuer", "enqueue", "paceline", "pgqueuer", "single_per_s"),
    ("pull_many : PgQueuer", "enqueue", "paceline", "pgqueuer", "bulk_per_s"),
    ("enqueue : PgQueuer", "enqueue", "paceline-tasks", "pgqueuer", "single_per_s"),
    ("enqueue_many : PgQueuer", "enqueue", "paceline-tasks", "pgqueuer", "bulk_per_s"),
    ("Log lines : python-json-logger", "logging", "paceline-logger", "python-json-logger-orjson", "per_s"),
]
RESULTS = Path(__file__).with_name("results.jsonl")
LEFT, WIDTH, ROW, TOP = 330, 340, 28, 44


def main(results=RESULTS):
    runs = [json.loads(line) for line in Path(results).read_text().splitlines()]
    runs = [run for run in runs if not run["settings"].get("distance")]

    def median(workload, peer, figure):
        figures = [run["figures"][figure] for run in runs if (run["workload"], run["peer"]) == (workload, peer)]
        return statistics.median(figures[-3:])

    ratios = {
        label: advantage(figure, median(workload, ours, figure), median(workload, theirs, figure))
        for label, workload, ours, theirs, figure in BARS
    }
    scale, height = WIDTH / max(ratios.values()), TOP + ROW * len(ratios) + 12
    print(
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 730 {height}" font-family="sans-serif" font-size="13">'
    )
    print(f'<rect width="730" height="{height}" fill="white"/>')
    print('<text x="12" y="24" font-weight="bold">Times as fast as the peer (the line is level with it)</text>')
    for index, (label, ratio) in enumerate(ratios.items()):
        y, colour = TOP + ROW * index, "#417690" if ratio >= 1 else "#ba2121"
        print(f'<text x="{LEFT - 10}" y="{y + 14}" text-anchor="end">{escape(label)}</text>')
        print(f'<rect x="{LEFT}" y="{y}" width="{ratio * scale:.0f}" height="19" fill="{colour}"/>')
        print(f'<text x="{LEFT + max(ratio, 1) * scale + 6:.0f}" y="{y + 14}">{ratio:.2f}</text>')
    print(f'<path d="M{LEFT + scale:.0f} {TOP - 6}V{height - 12}" stroke="black" stroke-dasharray="3"/></svg>')


if __name__ == "__main__":
    main(*sys.argv[1:])
