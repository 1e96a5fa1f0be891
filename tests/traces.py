"""Writes small PyTorch traces whose answers can be worked out on paper. Times are microseconds."""

import pytest

GEMM = "sm90_xmma_gemm_bf16bf16_bf16f32_f32_tn_n_tilesize128x128x64"
ALL_REDUCE = "ncclDevKernel_AllReduce_Sum_bf16_RING_LL(ncclDevKernelArgsStorage<4096ul>)"
LOADER = "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"
H100 = {"name": "NVIDIA H100 80GB HBM3", "totalGlobalMem": 80 << 30, "computeMajor": 9, "numSms": 132}


class Trace(dict):
    """The host's clock is `now`. GPU work queues behind what was launched before it, as on one stream."""

    def __init__(self, rank=None, world_size=None, gpus=1, gpu=H100, origin=1_000_000):
        super().__init__(schemaVersion=1, deviceProperties=[{"id": i, **gpu} for i in range(gpus)], traceEvents=[])
        if rank is not None:
            self["distributedInfo"] = {"backend": "nccl", "rank": rank, "world_size": world_size}
        self.now = self.free = origin
        self.launches = 0

    def event(self, cat, name, ts, dur, tid=1, **args):
        self["traceEvents"].append(
            {"ph": "X", "cat": cat, "name": name, "pid": 1, "tid": tid, "ts": ts, "dur": dur, "args": args}
        )

    def host(self, name, dur, cat="user_annotation", **args):
        self.event(cat, name, self.now, dur, **args)
        self.now += dur

    def call(self, name, dur):
        self.host(name, dur, "cuda_runtime")

    def launch(self, dur, name=GEMM, cat="kernel", call="cudaLaunchKernel", takes=5, tid=1, blocking=False, **args):
        self.launches += 1
        start = max(self.now + takes, self.free)
        self.free = start + dur
        self.event(
            cat, name, start, dur, 7, **{"device": 0, "correlation": self.launches, "grid": [1024, 1, 1], **args}
        )
        self.host(call, self.free - self.now if blocking else takes, "cuda_runtime", tid=tid, correlation=self.launches)

    def copy(self, dur, name):
        self.launch(dur, f"Memcpy {name}", "gpu_memcpy", "cudaMemcpyAsync", blocking="Pageable" in name, bytes=1 << 20)

    def operator(self, name, dur, kernel=GEMM, **args):
        self.event("cpu_op", name, self.now, 5, **args)
        self.launch(dur, kernel)

    def sync(self):
        self.call("cudaStreamSynchronize", max(0, self.free - self.now))

    def steps(self, count, body):
        """Each step ends once the GPU has finished it."""
        for number in range(count):
            began = self.now
            body(self)
            self.sync()
            self.event("user_annotation", f"ProfilerStep#{number}", began, self.now - began)
        return self


def work(trace, total=10_000, **args):
    """Twenty kernels, launched well ahead. The GPU idles for the first launch's 5 us."""
    for _ in range(20):
        trace.launch(total // 20, **args)


def ids(report):
    return [finding["id"] for finding in report["findings"]]


def finding(report, name):
    return next(finding for finding in report["findings"] if finding["id"] == name)


def caveats(report):
    return {warning["id"] for warning in report["warnings"]}


def causes(report, rank=0):
    """Those that are not zero, checked against the span."""
    split = report["ranks"][rank]
    assert sum(split["causes_us"].values()) == pytest.approx(split["span_us"], abs=1e-3)
    return {cause: time for cause, time in split["causes_us"].items() if time}
