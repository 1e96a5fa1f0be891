"""Made-up models for `unidle plan`, with sizes that can be worked out on paper."""

import subprocess

from support import UNIDLE, Cli

GIB = 2**30


def llama(hidden=2048, layers=16, width=8192, vocabulary=32000, **more):
    sizes = {"hidden_size": hidden, "num_hidden_layers": layers, "intermediate_size": width, "vocab_size": vocabulary}
    return {"model_type": "llama", "num_attention_heads": 16, "max_position_embeddings": 131072} | sizes | more


SMALL = llama()
SMALL_MATRICES = 16 * (4 * 2048**2 + 3 * 2048 * 8192)
SMALL_PARAMETERS = SMALL_MATRICES + 2 * 32000 * 2048 + 33 * 2048
LARGE = llama(8192, 80, 28672, 128256, num_attention_heads=64, num_key_value_heads=8)


def whole(gpus=1, gpu="H100", **changes):
    """The flags of one layout, of which nothing is searched."""
    layout = {"tp": 1, "pp": 1, "zero": 0, "micro_batch": 1, "accumulation": 8, "recompute": "none"} | changes
    flags = [
        word for key, value in layout.items() for word in ("--" + key.replace("_", "-"), value) if word is not True
    ]
    return ["--gpu", gpu, "--gpus", gpus, *flags]


# No shell, launcher, YAML reader or kubelet may change any of these.
ODD_ARGUMENTS = [
    *["two words", "", "it's", '"quoted"', "$HOME", "$(id)", "`id`", "$$", "${local_rank}", "$(MASTER_PORT)", "*"],
    *[
        "a;b",
        "#",
        ":",
        "--",
        "--r",
        "--nnodes=9",
        "line\nbreak",
        "tab\t",
        "back\\",
        "naïve 🙂 \u2028",
        "A=1",
        "{x}",
        "~",
        "!",
    ],
]


class Submitter(Cli):
    def __init__(self, folder):
        super().__init__(folder, "submit")

    def planned(self, *flags, model=SMALL):
        path = self.folder / f"plan{self.count}.json"
        assert self.run("plan", model, *flags, "--report", path).returncode == 0
        return path

    def printed(self, plan, *flags, command):
        """The command's words go as they are."""
        words = [UNIDLE, "submit", plan, *map(str, flags), "--", *command]
        result = subprocess.run(words, cwd=self.folder, capture_output=True, text=True, check=False)
        assert result.returncode == 0, result.stderr
        return result.stdout
