"""The --out folder of `walks` and `sample`.

These commands choose the names train.jsonl and dev.jsonl themselves, and nearly every data set uses the
same two. So each leaves a record of what it wrote, and replaces only what that record vouches for.
"""

import filecmp
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from minicoco.support.files import atomic_together, checksum, refuse_overwrite
from minicoco.support.messages import InputError

TRAIN = "train.jsonl"
DEV = "dev.jsonl"
RECORD = ".data_prep.json"


@dataclass(frozen=True)
class OutFolder:
    """A data set is known by its command and the paths of its inputs. Their contents, the options and
    the code may all change, since people edit those and run the command again."""

    path: Path
    command: str
    inputs: Sequence[Path] = ()
    names: Sequence[str] = (TRAIN, DEV)

    def check(self) -> None:
        """Refuse at once what `replacing` would refuse only after the work."""
        if self.path.is_file():
            raise InputError(f"{self.path} is a file; --out names a folder")
        for name in self.names:
            refuse_overwrite(self.path / name, *self.inputs)
        if not self._lacks_only_the_record():
            self._refuse_other_files()

    @contextmanager
    def replacing(self) -> Iterator[list[Path]]:
        """Yield a scratch path for each name. They replace the old files together, because new training
        data beside old dev data would leak."""
        paths = [self.path / name for name in (*self.names, RECORD)]
        with atomic_together(paths) as [*scratches, record]:
            yield scratches
            new = dict(zip(self.names, scratches, strict=True))
            if not (self._lacks_only_the_record() and self._holds_the_same_data(new)):
                self._refuse_other_files()
            contents = {
                "command": self.command,
                "inputs": [self._as_recorded(path) for path in self.inputs],
                "checksums": {name: checksum([scratch]) for name, scratch in new.items()},
            }
            record.write_text(json.dumps(contents, indent=2) + "\n")

    def _lacks_only_the_record(self) -> bool:
        """As after `cp folder/* elsewhere`. Only the new files can then show that nothing would be lost."""
        has_every_file = all((self.path / name).exists() for name in self.names)
        return has_every_file and not (self.path / RECORD).exists()

    def _holds_the_same_data(self, new: dict[str, Path]) -> bool:
        return all(filecmp.cmp(self.path / name, new[name], shallow=False) for name in (TRAIN, DEV))

    def _as_recorded(self, path: Path) -> str:
        """A relative path stays relative, so that a project can move with its graphs and its walks."""
        if path.is_absolute():
            return str(path)
        return os.path.relpath(path.resolve(), self.path.resolve())

    def _own_checksums(self) -> dict[str, str]:
        """The checksum of each file that this command wrote here from these inputs."""
        try:
            record = json.loads((self.path / RECORD).read_bytes())
            recorded_inputs = {(self.path / path).resolve() for path in record["inputs"]}
            same_inputs = recorded_inputs == {path.resolve() for path in self.inputs}
            return dict(record["checksums"]) if record["command"] == self.command and same_inputs else {}
        except (FileNotFoundError, ValueError, KeyError, TypeError):  # a damaged record vouches for nothing
            return {}

    def _refuse_other_files(self) -> None:
        own = self._own_checksums()
        present = [name for name in self.names if (self.path / name).exists()]
        if unknown := [name for name in present if name not in own]:
            raise InputError(
                f"{self.path} holds files that may be another data set's ({', '.join(unknown)}); "
                "choose another --out, or delete them"
            )
        for name in present:
            if checksum([self.path / name]) != own[name]:
                raise InputError(
                    f"{self.path / name} was changed after it was made; choose another --out, or delete it"
                )
