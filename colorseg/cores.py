"""How many cores this process may use."""

import os


def usable_cores() -> int:
    """Those of a cluster's allocation, or as many as PYTHON_CPU_COUNT says."""
    return os.process_cpu_count() or 1
