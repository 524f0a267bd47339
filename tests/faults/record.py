"""What the harness did and saw, kept in `record.jsonl` beside the servers' own files."""

import json
import threading
import time
from collections import Counter


class Record:
    def __init__(self, folder, stack):
        self._file = stack.enter_context((folder / "record.jsonl").open("w", buffering=1))
        self._lock = threading.Lock()
        self.violations, self.counts = [], Counter()
        self.orphaned, self.takeovers_s = {}, {}
        """By the token of a lease whose worker was killed: when, and how long until another took its work."""

    def note(self, what, **details):
        with self._lock:
            self.counts[what] += 1
            if not self._file.closed:
                self._file.write(json.dumps({"time": round(time.time(), 3), "what": what, **details}) + "\n")

    def violation(self, sentence, **details):
        if sentence not in self.violations:
            self.violations.append(sentence)
            self.note("violation", sentence=sentence, **details)
            print("VIOLATION:", sentence, flush=True)
