"""Plays the agents of several nodes, and a webhook. Usage: agent_stand_in.py PORT FOLDER

Each scrape reads FOLDER/world.json, which `reclaiming.World` writes. Each call of the webhook is a line of FOLDER/hooks.
"""

import collections
import json
import sys
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

FOLDER = Path(sys.argv[2])
cpu_seconds = collections.Counter()
sampled = {}


def line(name, labels, value):
    pairs = ",".join(f"{key}={json.dumps(str(text))}" for key, text in labels.items())
    return f"{name}{{{pairs}}} {value}\n"


def metrics(world, seconds):
    for host, cards in world["nodes"].items():
        if host in world["silent"]:
            continue
        if host not in world["hung"]:
            sampled[host] = time.time()
        if world["is_agent"]:
            yield line("unidle_agent_last_sample_timestamp_seconds", {"Hostname": host}, sampled.get(host, 0))
        for index, card in enumerate(cards):
            labels = {"Hostname": host, "gpu": index, "UUID": f"GPU-{host}-{index}"}
            for holder in card["holders"] or [{}]:
                yield line("DCGM_FI_DEV_GPU_UTIL", labels | holder, card["percent"])
            for name, value in card.get("others", {}).items():
                yield line(name, labels, value)
            if world["is_agent"]:
                yield line("unidle_agent_gpu_info", labels | {"minor": index}, 1)
                yield line("unidle_agent_unattributed_processes", labels, card["unattributed"])
    for key, (labels, cores) in world["cpu"].items():
        cpu_seconds[key] += cores * seconds
        name = "unidle_agent_job_cpu_seconds_total" if "Hostname" in labels else "container_cpu_usage_seconds_total"
        if labels.get("Hostname") not in world["silent"]:
            yield line(name, labels, cpu_seconds[key])


class Handler(BaseHTTPRequestHandler):
    scraped = time.monotonic()

    def answer(self, status, text=""):
        self.send_response(status)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    def do_GET(self):
        before, Handler.scraped = Handler.scraped, time.monotonic()
        self.answer(200, "".join(metrics(json.loads((FOLDER / "world.json").read_text()), Handler.scraped - before)))

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status = json.loads((FOLDER / "world.json").read_text())["webhook_status"]
        if status == 200:
            with (FOLDER / "hooks").open("ab") as hooks:
                hooks.write(body + b"\n")
        self.answer(status)

    def log_message(self, *_):
        pass


HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
