from scheduled_actions.engine import claiming, queue


def claimant():
    return claiming.Claimant("test", 1, 1, claiming.new_token())


def claim(limit):
    return claiming.claim(claimant(), limit)


def add(count, **shared):
    return queue.enqueue("test", [{"payload": str(number)} for number in range(count)], **{"code": "code"} | shared)
