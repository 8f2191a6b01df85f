"""Which kinds of fault a run injects, how often, and in what order."""

# How many in a thousand, or so. Those that cost seconds come least often.
ANYWHERE = {
    "kill_busy_worker": 250,
    "kill_any_worker": 100,
    "kill_dispatcher": 50,
    "kill_monitor": 20,
    "kill_sentinel": 4,
    "kill_main_process": 4,
    "kill_cluster": 8,
    "terminate_group": 6,
    "stop_with_short_grace": 6,
    "few_descriptors": 3,
    "suspend_worker": 8,
    "suspend_dispatcher": 4,
    "suspend_cluster": 8,
    "poison": 6,
    "deadlock_handlers": 50,
    "heavy_handlers": 2,
    "provider_stalls": 25,
    "provider_fails": 60,
    "provider_hangs_up": 40,
    "provider_throttles": 8,
    "provider_throttles_with_403": 20,
    "provider_outage": 6,
    "lock_jobs": 40,
    "lock_table": 8,
    "stall_database": 3,
}
WITH_A_SERVER = {
    "drop_one_connection": 160,
    "drop_a_clusters_connections": 40,
    "freeze_connections": 6,
    "cut_off_cluster": 6,
    "far_database": 15,
    "restart_database": 2,
    "crash_database": 2,
    "wrong_clock": 50,
}
WITH_ACCOUNTS = {
    "account_throttled": 12,
    "account_down": 8,
    "account_slow": 8,
    "account_login_hangs": 5,
    "account_revoked": 10,
    "account_removed": 10,
}
WITH_BATCHED_HANDLERS = {"poison_among_responses": 4}
WITH_A_DISK = {"fill_disk": 3}
ALONE = "heavy_handlers"  # No other fault overlaps it, so that none can excuse a late feed.
FIRST = [ALONE, "provider_outage"]  # There, the one waits for no fault, and the other is over before the end.
QUICK_AT_THE_END = 15  # They overlap the last slow ones.


def deal(random, weights, count):
    """Return the kinds to inject: each once if there is room, and the rest in proportion to their weights."""
    kinds = random.sample(list(weights), min(count, len(weights)))
    share = (count - len(kinds)) / sum(weights.values())
    kinds += [kind for kind, weight in weights.items() for _ in range(int(weight * share))]
    common = [kind for kind, weight in weights.items() if weight >= 20]
    kinds += random.choices(common, k=count - len(kinds))
    random.shuffle(kinds)
    for kind in [kind for kind in kinds if kind in common][:QUICK_AT_THE_END]:
        kinds.remove(kind)
        kinds.append(kind)
    for kind in reversed(FIRST):
        if kind in kinds:
            kinds.remove(kind)
            kinds.insert(0, kind)
    return kinds
