"""Giving a new file the owner, rights and attributes of the one that it replaces."""

import contextlib
import os
import stat
import struct
from pathlib import Path

_ACL = "system.posix_acl_access"
_ACL_HEADER_BYTES, _ACL_ENTRY, _OWNING_GROUP = 4, struct.Struct("<HHI"), 4
_TIED_TO_CONTENT = {"security.capability", "security.ima", "security.evm"}


def copy_permissions(old: Path, status: os.stat_result, new: int) -> None:
    """Copy all that this process may. If the group cannot be kept, the new one gains no right."""
    names = _attributes(old)
    for name in names - _TIED_TO_CONTENT - {_ACL}:
        with contextlib.suppress(OSError):
            os.setxattr(new, name, os.getxattr(old, name))
    with contextlib.suppress(OSError):
        os.fchown(new, -1, status.st_gid)
    mode = stat.S_IMODE(status.st_mode)
    most_for_group = 7 if os.fstat(new).st_gid == status.st_gid else mode & stat.S_IRWXO
    if _ACL in names:  # The mode's group bits are then the ACL's mask.
        acl = os.getxattr(old, _ACL)
        entries = (
            _ACL_ENTRY.pack(tag, rights & most_for_group if tag == _OWNING_GROUP else rights, who)
            for tag, rights, who in _ACL_ENTRY.iter_unpack(acl[_ACL_HEADER_BYTES:])
        )
        try:
            os.setxattr(new, _ACL, acl[:_ACL_HEADER_BYTES] + b"".join(entries))
        except OSError as error:
            raise OSError(error.errno, f"its ACL cannot be kept ({error.strerror})") from None
    else:
        mode &= ~stat.S_IRWXG | most_for_group << 3
        if _ACL in _attributes(new):  # It comes from the folder's default ACL.
            os.removexattr(new, _ACL)
    with contextlib.suppress(OSError):  # Some file systems have no modes.
        os.fchmod(new, mode)
    with contextlib.suppress(OSError):  # Only root may give a file away.
        os.fchown(new, status.st_uid, -1)


def _attributes(file: Path | int) -> set[str]:
    try:
        return set(os.listxattr(file))
    except OSError:  # Some file systems have none.
        return set()
