"""What the recording had to take for granted, counted by cause."""

from __future__ import annotations

from unidle_hook import sites

MESSAGES = {
    "backward_as_step": "No optimizer was made, so each backward pass counts as one step.",
    "compile_eager": "Compiled code ran eagerly{at}. Fused kernels are usually faster and keep fewer activations.",
    "custom_operators": "An operator from outside PyTorch{at} counts only as reading its inputs and writing its "
    "results.",
    "even_routing": "Sizes that follow from the model's own choices{at}, such as tokens for each expert, were spread "
    "evenly. Uneven routing takes more memory and time.",
    "fake_device": "The script asked about the GPU{at}, and was told of an empty A100 with 80 GiB for each rank.",
    "few_steps": "Only one step was recorded. Later steps usually need more memory, as the optimizer's state is there.",
    "files_kept": "The script tried to change, move or delete files that were there before{at}. They were left alone.",
    "flash_attention": "The flash-attn package{at} was stood in for by PyTorch's fused attention. Padded batches "
    "take less in the real run, which skips the padding.",
    "grad_scaler": "GradScaler{at} was told that no gradient overflowed, so no step was skipped.",
    "host_optimizer": "An optimizer{at} updates weights on the host. Its time is left out.",
    "host_weights_unset": "Large weights on the host were left without values, and then used there{at}.",
    "idle_optimizer": "An optimizer did not step in the recorded steps, so its state and its work may be missing.",
    "inference": "No backward pass was seen, so each call of the model counts as one step of inference.",
    "mask_upper_bound": "The size of a result depends on values that a dry run does not have{at}. The largest "
    "possible size was taken.",
    "one_rank": "Only rank 0 ran. The other ranks are taken to do the same work.",
    "placeholder_values": "The script read values that a dry run does not have{at}, and got placeholders. A branch "
    "on them may go another way in the real run.",
    "recurrent_layers": "A recurrent layer{at} was recorded one time step at a time. cuDNN fuses these, so its time "
    "and memory will differ.",
    "saves_skipped": "Saving{at} was skipped, because a dry run has no real weights.",
    "several_optimizers": "Several optimizers take turns. One step lasts until each has stepped.",
    "spawns_ranks": "The script starts its own ranks{at}, so it is submitted without a launcher.",
    "sync_batch_norm": "SyncBatchNorm{at} ran as plain batch norm, without its small collectives.",
    "unmodelled_collective": "A broadcast, send, receive or other such exchange{at} is left out of the step's time.",
    "untested_pytorch": "The dry run uses private parts of PyTorch, and is tested only with version 2.13.",
    "varying_shapes": "The recorded steps did not all do the same work. Time is from the last one, and a later batch "
    "may need more memory.",
}

_counts: dict[str, int] = {}
_sites: dict[str, str] = {}


def note(name: str, placed: bool = True) -> None:
    """The message names the first line of the user's that led to it."""
    _counts[name] = _counts.get(name, 0) + 1
    if placed and not _sites.get(name):
        _sites[name] = sites.shown(sites.caller())


def report() -> list[dict[str, object]]:
    return [
        {"id": name, "message": MESSAGES[name].format(at=f" at {_sites[name]}" if _sites.get(name) else ""), "count": n}
        for name, n in _counts.items()
    ]
