"""What a port's source may call. Those that it does call are copied into it.

So they use only PyTorch and our public names, and are no promise of their own.
"""

from . import basics, flow, images, layers, lists, vision

HELPERS = {
    name: member
    for module in (layers, flow, lists, images, vision, basics)
    for name, member in vars(module).items()
    if getattr(member, "__module__", None) == module.__name__
}
