"""Virtual time, in a file so that a server in another process can share it.

`python -m tests.history.clocked FILE serve ...` is `fairhorn serve ...` on that file's time.
"""

import os
import struct
import sys

from fairhorn_server.driver import clock

MIDNIGHT = 1_740_787_200.0  # 2025-03-01


class Clock:
    def __init__(self, path):
        self.path = path
        self._file = os.open(path, os.O_RDWR | os.O_CREAT)

    def now(self):
        return struct.unpack("d", os.pread(self._file, 8, 0))[0]

    def set(self, now):
        os.pwrite(self._file, struct.pack("d", now), 0)

    def advance(self, seconds):
        self.set(self.now() + seconds)


if __name__ == "__main__":
    from fairhorn_cli.main import main

    clock.now = Clock(sys.argv.pop(1)).now
    main()
