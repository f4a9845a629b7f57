"""The ops, one file for each family. Import their public names from `tfgrad_torch`."""

from .. import _library

_library.load()
