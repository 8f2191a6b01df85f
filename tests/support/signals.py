from contextlib import contextmanager


@contextmanager
def connected(receiver, *signals):
    for signal in signals:
        signal.connect(receiver)
    try:
        yield
    finally:
        for signal in signals:
            signal.disconnect(receiver)


@contextmanager
def hearing(*signals):
    """Yield a list that gets the keywords of each signal sent."""
    heard = []
    with connected(lambda **keywords: heard.append(keywords), *signals):
        yield heard
