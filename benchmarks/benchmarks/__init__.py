"""The asv suite. All its data is simulated."""

import os

THREADS = [n for n in (1, 2, 4, 8, 16) if n <= (os.cpu_count() or 1)]
