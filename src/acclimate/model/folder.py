"""A model on disk.

Each part's file name holds its hash, and the manifest that names the parts is replaced last, in
one rename. So a save that stops anywhere leaves the earlier model whole.
"""

from collections.abc import Mapping
from contextlib import suppress
from hashlib import sha256
from pathlib import Path, PurePath

import msgspec

from acclimate.errors import ModelError
from acclimate.files import replacing
from acclimate.model.manifest import Manifest

FORMAT = 2
MANIFEST, PREVIOUS = "manifest.json", "previous"


class _Header(msgspec.Struct):
    acclimate_format: int


class _Index(_Header):
    sha256: dict[str, str]
    model: Manifest


def write(folder: Path, manifest: Manifest, parts: Mapping[str, bytes]) -> None:
    """Save a model. A different one that the folder holds is kept in its subfolder `PREVIOUS`."""
    check_writable(folder)
    hashes = {name: sha256(content).hexdigest() for name, content in parts.items()}
    with suppress(ModelError):  # there is none, or it is damaged and no use to go back to
        earlier, earlier_parts = read(folder)
        if (_encoded(earlier), earlier_parts) != (_encoded(manifest), parts):
            _store(folder / PREVIOUS, (folder / MANIFEST).read_bytes(), earlier_parts, folder)
    index = msgspec.json.format(msgspec.json.encode(_Index(FORMAT, hashes, manifest)))
    _store(folder, index, parts, folder)


def _store(folder: Path, index: bytes, parts: Mapping[str, bytes], like: Path) -> None:
    replaced = _part_files(folder)
    files = {_file(folder, name, sha256(part).hexdigest()): part for name, part in parts.items()}
    for file, content in {**files, folder / MANIFEST: index}.items():
        with replacing(file, like=like / MANIFEST) as draft:
            draft.write_bytes(content)
    for file in replaced - files.keys():
        file.unlink(missing_ok=True)


def _encoded(manifest: Manifest) -> bytes:
    """Without the record of training, which decides no answer."""
    return msgspec.json.encode(msgspec.structs.replace(manifest, training={}))


def check_writable(folder: Path) -> None:
    """Refuse a place where saving would destroy other work."""
    if _part_files(folder):
        _part_files(folder / PREVIOUS)


def _part_files(folder: Path) -> set[Path]:
    """Those that a save would replace."""
    if folder.exists() and not folder.is_dir():
        raise ModelError(f"{folder} is a file, and a model is saved as a folder")
    if not (folder / MANIFEST).exists():
        return set()
    try:
        index = _read_index(folder)
    except ModelError as error:
        raise ModelError(f"will not save over {folder}; choose another folder: {error}") from None
    return {_file(folder, name, digest) for name, digest in index.sha256.items()}


def read(folder: Path) -> tuple[Manifest, dict[str, bytes]]:
    if not (folder / MANIFEST).is_file():
        raise ModelError(f"{folder} is not a model: expected a folder that holds {MANIFEST}")
    index = _read_index(folder)
    parts = {}
    for name, digest in index.sha256.items():
        file = _file(folder, name, digest)
        if not file.is_file():
            raise ModelError(f"{file} is missing; copy the whole model folder")
        parts[name] = file.read_bytes()
        if sha256(parts[name]).hexdigest() != digest:
            raise ModelError(f"{file} is truncated or damaged: its checksum is not the manifest's")
    return index.model, parts


def _read_index(folder: Path) -> _Index:
    text = (folder / MANIFEST).read_bytes()
    try:
        version = msgspec.json.decode(text, type=_Header).acclimate_format
        if version > FORMAT:
            raise ModelError(
                f"{folder} has model format {version}, and this release reads up to format "
                f"{FORMAT}; upgrade acclimate"
            )
        return msgspec.json.decode(text, type=_Index)
    except msgspec.DecodeError as error:
        raise ModelError(f"{folder / MANIFEST} is damaged or not Acclimate's: {error}") from None


def _file(folder: Path, name: str, digest: str) -> Path:
    part = PurePath(name)
    return folder / PurePath(f"{part.stem}-{digest[:12]}{part.suffix}").name
