"""Progress bars."""

import threading

from tqdm import tqdm


class ProgressBar(tqdm):
    """tqdm's own lock comes from multiprocessing, and making it would fix the start method."""


ProgressBar.set_lock(threading.RLock())
