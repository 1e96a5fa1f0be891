"""Every line is true on CUDA, so the first that fails in a dry run is named in its error."""

import copy
import io
import pickle
import threading

import torch
from torch import nn

GPU = torch.device("cuda", 0)
host = torch.ones(4)


def added(make):
    before = torch.cuda.memory_allocated()
    kept = make()
    return torch.cuda.memory_allocated() - before, kept


def check(make):
    size, tensor = added(make)
    assert (size, tensor.device, tensor.is_cuda, tensor.is_meta) == (tensor.nbytes, GPU, True, False)


assert torch.cuda.is_available()
torch.cuda.set_device(0)
torch.manual_seed(0)
torch.cuda.manual_seed_all(0)
there = host.cuda()
check(host.cuda)
check(lambda: host.to("cuda:0", non_blocking=True))
check(lambda: host.to(0))
check(lambda: host.to(device=torch.device(0), dtype=torch.half))
check(lambda: host.to(there))
check(lambda: host.type_as(there))
check(lambda: host.type(torch.cuda.FloatTensor))
check(lambda: host.type(there.type()))
check(lambda: host.pin_memory().cuda(0))
check(lambda: torch.cuda.FloatTensor([1, 2]))
check(lambda: torch.zeros(4, device="cuda"))
check(lambda: torch.randn(4, device=GPU, generator=torch.Generator("cuda")))
check(lambda: torch.tensor([1, 2], device=0))
check(lambda: torch.as_tensor(host.numpy(), device=there.device))
check(lambda: torch.ones_like(host, device="cuda"))
check(lambda: there.new_tensor([1.0]))
check(lambda: there.new([1.0]))
check(lambda: copy.deepcopy(there))
check(lambda: nn.Linear(2, 2, bias=False).to(0).weight)
with torch.device("cuda"):
    check(lambda: torch.arange(3))
    check(lambda: nn.Linear(2, 2, bias=False).weight)
torch.set_default_device("cuda")
check(lambda: torch.tensor(1.0))
torch.set_default_device(None)
saved = io.BytesIO()
torch.save(host, saved)
check(lambda: torch.load(io.BytesIO(saved.getvalue()), map_location="cuda"))

# Views, updates in place and the script's own meta tensors take nothing.
assert added(lambda: (there.view(2, 2).t(), there.add_(1), there.cuda()))[0] == 0
with torch.device("meta"):
    size, lazy = added(lambda: nn.Linear(2, 2, bias=False))
assert (size, lazy.weight.is_meta, there.to("meta").is_meta) == (0, True, True)
check(lambda: lazy.to_empty(device="cuda").weight)
assert there.data_ptr() != lazy.weight.data_ptr()

from_thread = []
thread = threading.Thread(target=lambda: from_thread.append(host.cuda()))
thread.start()
thread.join()
assert from_thread[0].is_cuda

start, stream = torch.cuda.Event(enable_timing=True), torch.cuda.Stream()
start.record()
with torch.cuda.stream(stream), torch.cuda.device(0):
    there.record_stream(stream)
torch.cuda.current_stream().wait_stream(stream)
torch.cuda.synchronize()
assert start.elapsed_time(start) >= 0
assert torch.cuda.max_memory_allocated() > 0
assert torch.cuda.get_device_properties(0).total_memory > 0
assert torch.cuda.is_bf16_supported()

model = nn.Linear(4, 4).cuda()
with torch.cuda.amp.autocast():
    out = model(there)
    assert (out.dtype, out.softmax(0).dtype, out.exp().dtype) == (torch.half, torch.float, torch.float)
    with torch.autocast(out.device.type, enabled=False):
        assert model(there).dtype == torch.float
with torch.inference_mode(), torch.autocast("cuda", torch.bfloat16):
    assert model(there).dtype == torch.bfloat16

# Integers keep their values. Other numbers are placeholders that pass the usual checks.
labels = torch.tensor([3, -100, 5, -100]).cuda()
assert ((labels != -100).sum().item(), labels.nonzero().shape, labels.tolist()) == (2, (4, 1), [3, -100, 5, -100])
out = model(there)
assert out[labels > 0].shape == (2,)
assert torch.isfinite(out).all()
assert not out.isnan().any()
print(out, f"{out.sum():.2f}", float(out.sum().detach()), out.detach().cpu().numpy())

assert nn.LazyLinear(2).cuda()(there).is_cuda
assert nn.DataParallel(model)(host).is_cuda
assert pickle.loads(pickle.dumps(torch.zeros)) is torch.zeros

loader = torch.utils.data.DataLoader(torch.ones(40, 4), batch_size=5, shuffle=True, num_workers=1, pin_memory=True)
optimizer = torch.optim.SGD(model.parameters())
for batch in loader:
    out = model(batch.cuda())
    out[out > 0].sum().backward()
    optimizer.step()
