"""A file system in memory for the throwaway database, which can be filled with no harm to the machine."""

import errno
import shutil
import subprocess
from contextlib import contextmanager

SIZE = 4 * 2**30  # Only what is written takes memory.
BALLAST = 32 * 2**20


class Disk:
    """`path` is a plain folder unless `is_mounted`, since only root may mount."""

    def __init__(self, path):
        self.path, self.is_mounted = path, False

    def __enter__(self):
        self.path.mkdir()
        mount = ["mount", "-t", "tmpfs", "-o", f"size={SIZE},mode=755", "tmpfs", self.path]
        self.is_mounted = subprocess.run(mount, capture_output=True).returncode == 0
        return self

    def __exit__(self, *error):
        if self.is_mounted:
            subprocess.run(["umount", "--lazy", self.path], check=True)

    @contextmanager
    def full(self):
        ballast = self.path / "ballast"
        self._resize(shutil.disk_usage(self.path).used + BALLAST)
        try:
            with ballast.open("wb", buffering=0) as file:
                _fill(file)
            yield
        finally:
            self._resize(SIZE)
            ballast.unlink()

    def _resize(self, size):
        subprocess.run(["mount", "-o", f"remount,size={size}", self.path], check=True)


def _fill(file):
    try:
        for _ in range(SIZE // 2**20):
            file.write(bytes(2**20))
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
