"""Runs a model in ONNX Runtime for the Go command: peer.py FILE DEVICE THREADS. It answers each line of JSON."""

import base64
import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import onnxruntime

GPU_PROVIDERS = {"cuda": ["CUDAExecutionProvider"], "rocm": ["MIGraphXExecutionProvider", "ROCMExecutionProvider"]}


def load(path: str, device: str, threads: int) -> onnxruntime.InferenceSession:
    """Uses the CPU if this build of ONNX Runtime has nothing for the device."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    kind, _, index = device.partition(":")
    settings = {"device_id": index or "0"} | ({"use_tf32": "0"} if kind == "cuda" else {})
    gpus = [(name, settings) for name in GPU_PROVIDERS.get(kind, []) if name in onnxruntime.get_available_providers()]
    return onnxruntime.InferenceSession(path, options, providers=[*gpus, "CPUExecutionProvider"])


def answer(session: onnxruntime.InferenceSession, request: dict[str, Any]) -> dict[str, Any]:
    """Runs the model for the request's seconds, or with none once for its outputs."""
    feed = {name: np.frombuffer(base64.b64decode(given["data"]), "<f4").reshape(given["shape"])
            for name, given in request["inputs"].items()}

    def call(_: int) -> list[float]:
        times: list[float] = []
        while sum(times) < request["seconds"]:
            start = time.perf_counter()
            session.run(None, feed)
            times.append(time.perf_counter() - start)
        return times

    results = [] if request["seconds"] else session.run(None, feed)
    with ThreadPoolExecutor(request["callers"]) as pool:
        start = time.perf_counter()
        times = [seconds for each in pool.map(call, range(request["callers"])) for seconds in each]
        if times and request["callers"] > 1:
            times = [(time.perf_counter() - start) / len(times)]
    outputs = {info.name: {"shape": result.shape, "data": base64.b64encode(result.astype("<f4").tobytes()).decode()}
               for info, result in zip(session.get_outputs(), results)}
    about = f"{onnxruntime.__version__} {session.get_providers()[0].removesuffix('ExecutionProvider')}"
    return {"about": about, "outputs": outputs, "times": times}


def main() -> None:
    session = load(sys.argv[1], sys.argv[2], int(sys.argv[3]))
    # Under PYTHONUNBUFFERED, sys.stdout drops the rest of a long write that a signal interrupts.
    with open(sys.stdout.fileno(), "w", closefd=False) as answers:
        for line in sys.stdin:
            print(json.dumps(answer(session, json.loads(line))), file=answers, flush=True)


if __name__ == "__main__":
    main()
