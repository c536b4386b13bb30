"""The flags that commands share, including one for each setting, and the files that they name."""

import argparse
import contextlib
import os
import re
import typing
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, NoReturn

from jaxtd.cli import help_lists, inputs
from jaxtd.config import settings
from jaxtd.config.loading import load_config
from jaxtd.config.schema import Config
from jaxtd.errors import JaxtdError, did_you_mean
from jaxtd.runs.ledger import Ledger
from jaxtd.runs.outputs import Outputs

# The settings that most people need.
COMMON = (
    "data.path",
    "data.root",
    "data.columns",
    "data.corrections",
    "data.rate",
    "task.kind",
    "task.targets",
    "model.encoder",
    "model.cell",
    "train.batch_size",
    "train.epochs",
    "devices.visible",
)


class Output(NamedTuple):
    flag: str
    suffixes: Sequence[str]
    is_file: bool


class Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, description: str) -> None:
        super().__init__(prog, description=description, allow_abbrev=False)
        self._negative_number_matcher = re.compile(r"-\.?\d")  # so that -20,40 is a value, not a flag
        self.add_argument("--json", action="store_true", help="print only JSON on standard output")
        self._settings = self.add_argument_group("settings")
        self._rare: list[argparse.Action] = []
        # By their names in the parsed arguments.
        self.inputs: dict[str, inputs.Finder] = {}
        self.outputs: dict[str, Output] = {}

    def add_input(
        self,
        flag: str,
        metavar: str,
        help: str | None = None,
        *,
        files: inputs.Finder = inputs.of_file,
        nargs: str | None = None,
        repeats: bool = False,
        required: bool = False,
    ) -> None:
        """A path that is read. `files` finds all that it stands for, which no output may then replace."""
        action = self.add_argument(
            flag, metavar=metavar, help=help, nargs=nargs, action="append" if repeats else "store"
        )
        action.required |= required
        self.inputs[action.dest] = files

    def add_output(
        self,
        flag: str,
        metavar: str,
        help: str | None = None,
        *,
        suffixes: Sequence[str] = (),
        is_file: bool = True,
        default: str | None = None,
        required: bool = False,
    ) -> None:
        """A path to write with `arguments.outputs`. If it is not simply a file, the command claims the files itself."""
        if not self.outputs:
            self.add_argument(
                "--overwrite",
                action="store_true",
                help="replace a file that jaxtd did not write, or that was edited since; never one of the inputs",
            )
        action = self.add_argument(flag, type=_path, default=default, metavar=metavar, help=help)
        action.required |= required
        self.outputs[action.dest] = Output(flag, suffixes, is_file)

    def add_settings(self, keys: Iterable[str] | None = None) -> None:
        """Without `keys` the command takes all settings, and only --help-all shows the rare ones."""
        for key in keys or settings.FIELDS:
            field = settings.FIELDS[key]
            is_switch = bool in (field.type, *typing.get_args(field.type))
            action = self._settings.add_argument(
                f"--{key}",
                default=argparse.SUPPRESS,
                metavar="X",
                help=_help_of(key),
                nargs="?" if is_switch else None,
                const="true" if is_switch else None,
            )
            if not keys and key not in COMMON:
                action.help = argparse.SUPPRESS
                self._rare.append(action)
        if not keys:
            self._settings.description = "A preset or the search may choose other values than those in brackets."
            self.add_argument(
                "--help-all",
                action=_HelpAll,
                nargs=0,
                help="show all settings, encoders, sequence models, label formats, layouts of tracks and recipes",
            )

    def format_help(self) -> str:
        return super().format_help() + (f"\n{help_lists.of_presets()}\n" if self._rare else "")

    def format_whole_help(self) -> str:
        for action in self._rare:
            action.help = _help_of(action.dest)
        return f"{self.format_help()}\n{help_lists.of_parts()}"

    def add_config(self) -> None:
        self.add_input("--config", "FILE|PRESET", "a config file, or one of the presets below", files=inputs.of_config)
        self.add_settings()
        self.usage = f"{self.prog} [--config FILE|PRESET] [options] [--section.field VALUE ...]"

    def add_trust(self) -> None:
        self.add_argument("--trust-code", action="store_true", help="allow the run's custom model code to be imported")

    def add_run(self, help: str = "a run's folder or a saved model", files: inputs.Finder = inputs.of_run) -> None:
        self.add_input("run", "RUN", help, files=files)
        self.add_argument(
            "--checkpoint", choices=("latest", "best"), help="which one to use [the one that the run reported]"
        )
        self.add_trust()

    def read(self, argv: Sequence[str]) -> argparse.Namespace:
        known = [flag for action in self._actions for flag in action.option_strings]
        for word in argv[: argv.index("--")] if "--" in argv else argv:
            flag = word.partition("=")[0]
            if flag.startswith("--") and flag not in known:
                # --lr means --optim.lr, however unlike they look.
                field = flag[2:].replace("-", "_").rpartition(".")[2]
                same = [other for other in known if other.endswith(f".{field}")]
                hint = f" Did you mean {' or '.join(same)}?" if same else did_you_mean(flag, known)
                self.error(f"there is no flag {flag}.{hint}")
        arguments = self.parse_args(argv)
        arguments.outputs = self._guard(arguments)
        return arguments

    def _guard(self, arguments: argparse.Namespace) -> Outputs:
        outputs = Outputs(getattr(arguments, "overwrite", False))
        given = {key: value for key, value in overrides(arguments).items() if value is not None}
        outputs.protect(inputs.of_given(given))
        for name, files in self.inputs.items():
            paths = getattr(arguments, name) or []
            for path in paths if isinstance(paths, list) else [paths]:
                outputs.protect(files(path, given))
        for name, output in self.outputs.items():
            path = getattr(arguments, name)
            if path and output.is_file:
                outputs.claim(path)
            if path and output.suffixes and path.suffix.lower() not in output.suffixes:
                endings = " or ".join(filter(None, output.suffixes))
                raise JaxtdError(f"{output.flag} is {path}, but must end in {endings}.")
        return outputs

    def error(self, message: str) -> NoReturn:
        raise JaxtdError(f"{message}{'' if message.endswith(('.', '?')) else '.'} See `{self.prog} --help`.")


class _HelpAll(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object) -> NoReturn:  # type: ignore[override]
        print(typing.cast(Parser, parser).format_whole_help())
        parser.exit()


def _help_of(key: str) -> str:
    field = settings.FIELDS[key]
    choices = f" ({settings.describe(key)})" if "Literal" in str(field.type) else ""
    default = "" if field.default is None else f" [{str(field.default).lower()}]"
    return (field.metadata["help"] + choices + default).replace("%", "%%")


def _path(text: str) -> Path:
    """A shell leaves the ~ in --out=~/file."""
    return Path(os.path.expanduser(text))


def overrides(arguments: argparse.Namespace) -> dict[str, str]:
    return {key: value for key, value in vars(arguments).items() if key in settings.FIELDS}


def config_of(arguments: argparse.Namespace) -> Config:
    return load_config(arguments.config or "vgg_gru", overrides(arguments))


@contextlib.contextmanager
def writing_into(arguments: argparse.Namespace, ledger: Ledger, paths: Sequence[Path]) -> Iterator[None]:
    """For files that a run or a sweep writes itself. With --overwrite it may replace them, unless they are inputs."""
    for path in ledger.foreign(paths):
        arguments.outputs.check_is_no_input(path)
    with ledger.releasing(paths if arguments.overwrite else []):
        yield


@contextlib.contextmanager
def rewriting_page(arguments: argparse.Namespace, ledger: Ledger, page: Path) -> Iterator[None]:
    """A run's page is the one file of a run that the commands which read it may replace."""
    with ledger.releasing([page] if arguments.overwrite else []):
        ledger.check([page])
        yield
