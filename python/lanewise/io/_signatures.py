"""Telling from its first bytes that a file is not what its name says."""

import re

_READABLE = {
    rb"\x93NUMPY": ".npy",
    rb"PK\x03\x04.\0": ".npz",
    rb"# \.PCD|VERSION 0?\.\d\s+FIELDS": ".pcd",
    rb"ply[\r\n]": ".ply",
    rb"LASF": ".las",
    rb"ASTM-E57": ".e57",
    rb"ARROW1": ".feather",
    rb"\x1f\x8b\x08[\0-\x1f]....[\0\2\4][\0-\r\xff]": ".gz",
    rb"BZh\d1AY&SY": ".bz2",
    rb"\xfd7zXZ\0": ".xz",
}
_POINTERS = {
    rb"version https://(git-lfs|hawser)": "a Git LFS pointer; fetch the data with `git lfs pull`",
    rb"[./]*(git/)?annex/objects/": "a git-annex pointer; fetch the data with `git annex get`",
    rb"\s*<(?i:!doctype|html|\?xml)": "a web page or XML; if it was downloaded, that failed",
}
_COMMENTS = rb"(\xef\xbb\xbf)?\s*(#[^\r\n]*[\r\n]\s*)*"
_OTHERS = {
    _COMMENTS + rb"(ST)?C?N?4?n?OFF\s*[\d#B]": "OFF",
    _COMMENTS + rb"((mtllib|usemtl|[og]) [^\r\n]*[\r\n]\s*)*v +-?[\d.]+ ": "OBJ",
    rb"\s*(\d+ *\r?\n){2}((\S+ +){2}\S+ *\r?\n){4}(\S+ +){3}\S+ *\r?\n": "PTX",
    rb"\s*(?i:ncols)\s+\d": "an Esri grid of heights",
    rb"# vtk DataFile": "VTK",
    rb"solid[^\n]*\n\s*facet ": "STL",
    rb"CCB[2-9]": "CloudCompare's own format",
    rb"PAR1": "Parquet",
    rb"\x89HDF\r\n": "HDF5",
    rb"#ROSBAG V|\x89MCAP|SQLite format 3": "a recording or a database",
    rb"\xd4\xc3\xb2\xa1\x02\0|\n\r\r\n....M<\+\x1a": "a capture of network packets",
    rb"DRACO|glTF\x02\0": "Draco or glTF",
    rb"MATLAB \d": "MATLAB's format",
    rb"\(\xb5/\xfd": "packed with Zstandard",
}
_KINDS = list((_READABLE | _POINTERS | _OTHERS).items())
_ANY = b"|".join(b"(?P<_%d>%s)" % (i, pattern) for i, (pattern, _) in enumerate(_KINDS))
_TEXT = rb"(?s)(?=[^\1-\10\16-\31]*\Z).*?\d[ ,;|\t]+-?\d[\d.eE+-]*[ ,;|\t]+-?\d"
_TITLES = rb"(?is)(?=.*[a-z] .*\n)[ -~\t\r\n]{1024}"


def is_text(head: bytes) -> bool:
    """Whether a file's first 1,024 bytes are a table or its titles, in UTF-16 too."""
    return bool(re.match(_TEXT, head.replace(b"\0", b"")) or re.match(_TITLES, head))


def other_kind(head: bytes, suffix: str) -> str:
    """Return why a file that begins so cannot be read under this suffix, or ""."""
    if not (found := re.match(_ANY, head, re.DOTALL)):
        return ""
    pattern, kind = _KINDS[int(str(found.lastgroup)[1:])]
    if pattern in _READABLE:
        verb = "add" if kind in (".gz", ".bz2", ".xz") else "give it"
        own = kind == suffix.replace(".laz", ".las")
        return "" if own else f"begins like a {kind} file; {verb} that suffix"
    advice = ", which Lanewise does not read; export its points as PLY or LAS"
    return f"is {kind}{advice if pattern in _OTHERS else ''}"
