"""torch's `lazy` device as a stand-in for a GPU: it computes real values, and refuses tensors on the host."""

from contextlib import contextmanager
from functools import cache

import pytest
import torch
import torch._lazy.ts_backend
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only
from transformers import PreTrainedModel

#: The lazy device gets these wrong by itself: it returns tensors on the host, or cannot differentiate them.
_LACKING = {"split", "chunk", "unbind", "__iter__", "lstm", "conv1d", "div", "__truediv__"}
#: On a GPU too these take tensors of two devices.
_CROSSING = {"to", "copy_", "__getitem__", "__setitem__", "index_put", "_has_compatible_shallow_copy_type"}


class _Mended(TorchFunctionMode):
    """Does the former on the host. It also refuses mixed devices where the lazy device would overlook them."""

    def __torch_function__(self, function, _types, args=(), kwargs=None):
        kwargs = kwargs or {}
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        places = {tensor.device.type for tensor in tensors if tensor.ndim or tensor.device.type != "cpu"}
        if places == {"cpu", "lazy"} and function.__name__ not in _CROSSING and function is not torch.autograd.grad:
            raise RuntimeError(f"{function.__name__} was given tensors on the host and on the lazy device")
        if function.__name__ not in _LACKING or places != {"lazy"}:
            return function(*args, **kwargs)
        args, kwargs = tree_map_only(torch.Tensor, torch.Tensor.cpu, (args, kwargs))
        return tree_map_only(torch.Tensor, lambda tensor: tensor.to("lazy"), function(*args, **kwargs))


@contextmanager
def on_lazy_device():
    _start()

    def enter(mode):
        mode.instead = torch.no_grad()
        mode.instead.__enter__()

    def save(model, folder, save=PreTrainedModel.save_pretrained):  # safetensors cannot read a lazy tensor
        save(model, folder, state_dict={name: weight.cpu() for name, weight in model.state_dict().items()})

    with pytest.MonkeyPatch.context() as patch, _Mended(), torch.jit.optimized_execution(False):
        patch.setenv("LIM_DEVICE", "lazy")
        patch.setattr(torch.inference_mode, "__enter__", enter)
        patch.setattr(torch.inference_mode, "__exit__", lambda mode, *error: mode.instead.__exit__(*error))
        patch.setattr(PreTrainedModel, "save_pretrained", save)
        patch.setattr(torch.__future__, "_swap_module_params_on_conversion", True)  # or moving unties weights
        yield


_start = cache(torch._lazy.ts_backend.init)
