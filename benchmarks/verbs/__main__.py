"""python -m benchmarks.verbs postgresql|mariadb|sqlite [ROWS]

Each call touches a fixed amount, so its time should not grow with the rows.
"""

from benchmarks.throwaway import site

FEW = 10


def compare(rows):
    from benchmarks.verbs import filling, timing
    from benchmarks.verbs.calls import CALLS

    def measure():
        times = {name: timing.median(*call) for name, call in CALLS.items()}
        times["qcluster: start"], times["qcluster: stop"] = timing.a_clusters_start_and_stop()
        return times

    print(f"python and django.setup() without our apps: {timing.django_setup(with_ours=False):.0f} ms")
    print(f"python and django.setup() with our apps: {timing.django_setup(with_ours=True):.0f} ms")
    print(f"advance, a day of a one-minute schedule: {timing.a_simulated_day():.0f} ms")
    timing.a_clusters_start_and_stop()  # The first compiles its modules.
    filling.seed()
    filling.fill(FEW)
    few = measure()
    filling.fill(rows)
    print(f"{'median ms, by rows':<26}{FEW:>10}{rows:>12,}")
    for name, milliseconds in measure().items():
        print(f"{name:<26}{few[name]:>10.2f}{milliseconds:>12.2f}")


if __name__ == "__main__":
    with site(__doc__) as rows:
        compare(rows)
