"""How many descriptors and threads this process can spend on requests, going by its `ulimit`."""

import ctypes
import errno
import os
import platform
import sys
from functools import lru_cache

import psutil

if hasattr(os, "fork"):  # Elsewhere there is no `ulimit`.
    import resource

SMALL_STACK = 2**20

_MOST_REQUESTS = 4096
_FEWEST_THREADS = 12
_THREAD_BYTES = SMALL_STACK + 2**17
_RESERVED_BYTES = 700 * 2**20  # Of address space: for bodies, for handlers, and for their threads' full-size stacks.
_OTHER_DESCRIPTORS = 32  # What a worker has open before its first request.
_M_ARENA_MAX = -8  # From glibc's malloc.h.
_SHORTAGES = frozenset({errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOBUFS})


def most_requests() -> int:
    """Return how many requests this process can have in flight, over all its transports."""
    by_descriptors = _limit("RLIMIT_NOFILE") * 3 // 4 - _OTHER_DESCRIPTORS
    by_threads = most_threads() * 2 // 3  # The rest dispatch requests and open connections.
    return max(1, min(_MOST_REQUESTS, by_descriptors, by_threads))


def address_space_is_limited() -> bool:
    return _limit("RLIMIT_AS") < sys.maxsize


def most_threads() -> int:
    """Return how many threads with a `SMALL_STACK` fit in the address space."""
    return _threads_within(_limit("RLIMIT_AS"))


@lru_cache(maxsize=1)
def _threads_within(address_space: int) -> int:
    if address_space == sys.maxsize:
        return sys.maxsize
    if platform.libc_ver()[0] == "glibc":
        # New threads would get up to eight malloc arenas for each core, and each takes 64 MB of address space.
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 2)
    free = address_space - psutil.Process().memory_info().vms - _RESERVED_BYTES
    return max(_FEWEST_THREADS, free // _THREAD_BYTES)


def is_reserved(descriptor: int) -> bool:
    """Say whether a descriptor is in the last eighth of those allowed, which is left to the database and handlers.

    The system always gives out the lowest free number, so a high one shows that all below it are in use.
    """
    return descriptor >= _limit("RLIMIT_NOFILE") * 7 // 8


def descriptors_are_short() -> bool:
    try:
        descriptor = os.open(os.devnull, os.O_RDONLY)
    except OSError as error:
        return is_shortage(error)
    os.close(descriptor)
    return is_reserved(descriptor)


def is_shortage(error: BaseException) -> bool:
    """Say whether an error means that this process, or its machine, is out of descriptors or memory."""
    return isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno in _SHORTAGES)


def _limit(name: str) -> int:
    if not hasattr(os, "fork"):
        return sys.maxsize
    soft, _ = resource.getrlimit(getattr(resource, name))
    return sys.maxsize if soft == resource.RLIM_INFINITY else soft
