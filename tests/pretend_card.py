"""A device that computes on the CPU, but is as strict as a GPU about where tensors lie.

Importing it registers the device for the whole process, so only a process of its own does.
"""

import torch
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_setup_privateuseone_for_python_backend("card")
torch.card.get_amp_supported_dtype = lambda: [torch.bfloat16]
CARD, CPU = torch.device("card", 0), torch.device("cpu")
aten = torch.ops.aten
INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)


class OnCard(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset()}
        with torch.inference_mode(values.is_inference()):
            self = cls._make_wrapper_subclass(
                cls, values.shape, dtype=values.dtype, device=CARD, **layout
            )
        self.held = values
        return self

    def tolist(self):
        return self.held.tolist()

    def __reduce_ex__(self, protocol):
        return self.held.__reduce_ex__(protocol)

    @classmethod
    def __torch_dispatch__(cls, operator, types, arguments=(), options=None):
        options = options or {}
        if operator.overloadpacket not in (aten.copy_, aten._has_compatible_shallow_copy_type):
            _refuse_mixing(operator, arguments, options)
        result = _on_cpu(operator, *arguments, **options)
        leaves = options.get("device") == CPU
        if leaves or (operator is aten.copy_.default and not isinstance(arguments[0], cls)):
            return result
        result = tree_map_only(torch.Tensor, cls, result)
        return return_and_correct_aliasing(operator, arguments, options, result)


def _refuse_mixing(operator, arguments, options):
    """As on CUDA, a single number and an index may come from the CPU."""
    if operator.overloadpacket in INDEXING and isinstance(arguments[0], OnCard):
        arguments = arguments[2:]
    for leaf in tree_leaves((arguments, options)):
        if isinstance(leaf, torch.Tensor) and not isinstance(leaf, OnCard) and leaf.ndim:
            raise RuntimeError(f"{operator} was given tensors on two devices")


def _on_cpu(operator, *arguments, **options):
    def moved(leaf):
        if isinstance(leaf, OnCard):
            return leaf.held
        return CPU if isinstance(leaf, torch.device) else leaf

    return operator(*tree_map(moved, arguments), **tree_map(moved, options))


def _maker(operator):
    return lambda *arguments, **options: OnCard(_on_cpu(operator, *arguments, **options))


def _copy_from(source, target, non_blocking=False):
    """`torch.tensor` comes this way."""
    _on_cpu(aten.copy_, target, source)
    return target


_kernels = torch.library.Library("aten", "IMPL")
for _operator in (aten.empty.memory_format, aten.empty_strided.default, aten.arange.start_step):
    _kernels.impl(_operator, _maker(_operator), "PrivateUse1")
_kernels.impl(aten._copy_from.default, _copy_from, "PrivateUse1")
