"""Load `sktexton serve` with real photos, from one client and from eight.

Usage: python benchmark_server.py DATA_FOLDER [--searches 1000]

The Grocery Store catalogue is put in a store over HTTP, and is asked with photos of its cartons.
After every 25th search, a client adds a picture and removes it again. It needs Linux.
"""

import argparse
import os
import secrets
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
from tasks import Grocery
from werkzeug.datastructures import FileStorage
from werkzeug.test import encode_multipart

TOKEN = secrets.token_hex()
N_CLIENTS, WRITE_EVERY, N_AT_ONCE = 8, 25, 100


def ask(address, method, path, photo=None):
    """Return the status of one request, and its seconds."""
    body, headers = None, {"Authorization": f"Bearer {TOKEN}"}
    if photo:
        with photo.open("rb") as file:
            boundary, body = encode_multipart({"image": FileStorage(file, photo.name)})
        headers["Content-Type"] = f"multipart/form-data; boundary={boundary}"
    start = time.perf_counter()
    with closing(HTTPConnection(address, timeout=300)) as connection:
        connection.request(method, path, body, headers)
        (reply := connection.getresponse()).read()
    return reply.status, time.perf_counter() - start


def megabytes(pid):
    """Return the memory of a process and its children."""
    own = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 1e6
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return own + sum(megabytes(child) for each in lists for child in each.read_text().split())


def load(address, pid, photos, n_searches, n_clients):
    def work(number):
        photo = photos[number % len(photos)]
        replies = [ask(address, "POST", "/api/search?n=12", photo)]
        if number % WRITE_EVERY == 0:
            replies.append(ask(address, "PUT", f"/api/images/new{number}", photo))
            replies.append(ask(address, "DELETE", f"/api/images/new{number}"))
        return replies, megabytes(pid) if number % 10 == 0 else 0

    start = time.perf_counter()
    with ThreadPoolExecutor(n_clients) as clients:
        answers, sizes = zip(*clients.map(work, range(n_searches)), strict=True)
    rate = n_searches / (time.perf_counter() - start)
    statuses = Counter(status for replies in answers for status, _ in replies)
    memory = ", ".join(f"{part.max(initial=0):.0f}" for part in np.array_split(sizes, 4))
    print(
        f"{n_clients} at once: {rate:.2f} searches a second, each of "
        f"{1000 * np.median([replies[0][1] for replies in answers]):.0f} ms; "
        f"statuses {dict(statuses)}; most MB in each quarter {memory}",
        flush=True,
    )
    return rate


def main(folder, n_searches, scratch):
    shop = Grocery(folder)
    photos = np.random.default_rng(0).permutation(shop.photos(shop.cartons))[: n_searches // 5]
    command = [sys.executable, "-m", "sktexton", "serve", f"{scratch}/shop.db", "--writable"]
    options = {"env": os.environ | {"SKTEXTON_TOKEN": TOKEN}, "stdout": subprocess.PIPE}
    with subprocess.Popen([*command, "--no-browser", "--port", "0"], **options) as server:
        try:
            address = urlsplit(server.stdout.readline().decode().split()[-1]).netloc
            for path in shop.catalogue:
                assert ask(address, "PUT", f"/api/images/{path.stem}", path)[0] == 201
            with ThreadPoolExecutor(N_CLIENTS) as clients:  # Start each worker.
                list(clients.map(lambda p: ask(address, "POST", "/api/search", p), photos[:40]))
            one = load(address, server.pid, photos, len(photos), 1)
            many = load(address, server.pid, photos, n_searches, N_CLIENTS)
            with ThreadPoolExecutor(N_AT_ONCE) as clients:
                flood = [photos[0]] * N_AT_ONCE
                replies = list(clients.map(lambda p: ask(address, "POST", "/api/search", p), flood))
            refused = [seconds for status, seconds in replies if status == 503]
            slowest = max(refused, default=0)
            print(f"{N_AT_ONCE} at once: {len(refused)} refused, the last after {slowest:.2f} s")
            print(f"{N_CLIENTS} clients have {many / one:.2f} times the rate of one")
        finally:
            server.terminate()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_folder", type=Path)
    parser.add_argument("--searches", type=int, default=1000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(arguments.data_folder, arguments.searches, scratch)
