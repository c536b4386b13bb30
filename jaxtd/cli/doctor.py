import dataclasses
from argparse import Namespace
from typing import TYPE_CHECKING

from jaxtd.cli.arguments import Parser, config_of, overrides
from jaxtd.cli.printing import print_result
from jaxtd.config.schema import Config
from jaxtd.diagnostics import machine
from jaxtd.errors import JaxtdError, counted
from jaxtd.profiling import verdict
from jaxtd.runtime import cards, startup
from jaxtd.runtime.terminal import amount, say, shown

if TYPE_CHECKING:
    from jaxtd.diagnostics.absent_card import Compiled
    from jaxtd.diagnostics.bottleneck import Measured
    from jaxtd.diagnostics.step_memory import Memory

_UNMEASURED = {"rates": None, "verdict": None}


def declare(parser: Parser) -> None:
    parser.add_argument(
        "--card", metavar="NAME", help=f"compile the step for a card that need not be here: {', '.join(cards.CARDS)}"
    )
    parser.add_config()


def run(arguments: Namespace) -> None:
    if arguments.card is not None:
        return _plan(arguments, cards.named(arguments.card), config_of(arguments))
    config = config_of(arguments) if arguments.config or overrides(arguments) else None
    facts = _examine(config)
    if not arguments.json:
        print(_machine(facts), flush=True)
    if not config:
        return print_result(arguments, {"machine": facts, **_UNMEASURED}, "")
    from jaxtd.diagnostics import bottleneck

    measured = bottleneck.measure(config)
    records = {name: getattr(measured, name)._asdict() for name in ("rates", "predicted", "memory")}
    data = {"machine": facts, **measured._asdict(), **records, "verdict": dataclasses.asdict(measured.verdict)}
    print_result(arguments, data, _bottleneck(measured, "windows" if config.task.per_frame else "clips"))


def _plan(arguments: Namespace, card: cards.Card, config: Config) -> None:
    from jaxtd.diagnostics import absent_card

    compiled, memory = absent_card.forecast(config, card)
    data = {"machine": machine.survey(), **_UNMEASURED, "memory": memory._asdict(), "card": compiled._asdict()}
    print_result(arguments, data, _forecast(compiled, memory))


def _examine(config: Config | None) -> machine.Facts:
    facts = machine.survey()
    try:
        devices = startup.start(config.devices if config else None)
        facts["devices"] = [device.device_kind for device in devices]
        if devices[0].platform == "cpu":
            from jaxtd.models.kernels import building

            facts["convolution"] = building.describe()
        if devices[0].platform == "cpu" and any(card["visible"] for card in facts["cards"]) and not facts["problems"]:
            facts["problems"].append("JAX did not take the GPU. JAX_PLATFORMS=cuda makes it say why.")
    except JaxtdError as error:
        if config:
            say(_machine(facts))
            raise
        facts["problems"].append(str(error))
    return facts


def _machine(facts: machine.Facts) -> str:
    cards = [
        f"{c['index']}: {c['name'] or 'n/a'}, {amount(c['memory_total']) if c['memory_total'] else 'n/a'}, "
        f"capability {c['capability'] or 'n/a'}" + ("" if c["visible"] else " (hidden)")
        for c in facts["cards"]
    ]
    rows = {
        "system": [f"{facts['system']}, Python {facts['python']}"],
        "cores": [f"{facts['cores']} usable"],
        "memory": [f"{amount(facts['memory_free'])} free"],
        "disk": [
            f"{amount(facts['disk_free'])} free here, {amount(facts['cache_free'])} for the cache in {facts['cache']}"
        ],
        "/dev/shm": [f"{amount(facts['shm_free'])} free" if facts["shm_free"] is not None else "n/a"],
        "driver": [facts["driver"] or "no NVIDIA driver"],
        "GPUs": cards,
        "JAX": [", ".join(f"{name} {version}" for name, version in facts["packages"].items())],
        "devices": [f"{len(facts['devices'])} x {facts['devices'][0]}" if facts["devices"] else "none"],
        "kernels": [f"convolution: {facts['convolution']}"] if facts["convolution"] else [],
        "variables": [f"{name}={value}" for name, value in facts["variables"].items()],
        "problems": facts["problems"] or ["none found"],
    }
    return "\n".join(f"{'' if n else name:11}{line}" for name, lines in rows.items() for n, line in enumerate(lines))


def _bottleneck(measured: "Measured", unit: str) -> str:
    rates = measured.rates
    seconds = measured.batch_seconds
    predicted = measured.predicted
    parts = ", ".join(f"{name} {seconds[name]:.4f} s" for name in ("read", "decode", "augment") if seconds[name])
    with_cache = f"{predicted.with_cache:,.1f} {unit}/s with the cache; " if predicted.with_cache else ""
    lines = [
        "",
        f"loader     {rates.loader:,.1f} {unit}/s on {counted(measured.workers, 'worker')}; a batch: {parts}",
        f"transfer   {seconds['transfer']:.4f} s a batch",
        f"step       {rates.device:,.1f} {unit}/s on resident data",
        f"together   {rates.end_to_end:,.1f} {unit}/s; this loader can feed {measured.devices_fed:,.1f} such devices",
        f"predicted  {with_cache}{predicted.with_more_workers:,.1f} {unit}/s with {predicted.workers} workers",
        *_memory(measured.memory),
        verdict.in_words(measured.verdict, rates.end_to_end, unit),
    ]
    return "\n".join(lines)


def _forecast(compiled: "Compiled", memory: "Memory") -> str:
    lines = [
        f"cards      {compiled.devices} x {compiled.name}",
        f"precision  {compiled.precision}",
        f"step       {counted(compiled.batch_size, 'clip')}, {compiled.batch_size // compiled.devices:,} a card; "
        f"{counted(compiled.convolutions, 'convolution')} in cuDNN, {counted(compiled.all_reduces, 'all-reduce')}",
        f"moved      {compiled.moved_bytes / 2**20:,.0f} MiB a step on each card, "
        f"{compiled.cudnn_bytes / 2**20:,.0f} of them by cuDNN",
        *_memory(memory),
        "These figures come from XLA's compiler, not from a card, and leave out cuDNN's workspace.",
    ]
    if compiled.cached_features:
        lines.append("The frozen encoder runs once, before the first step, and is not counted.")
    return "\n".join(lines)


def _memory(memory: "Memory") -> list[str]:
    needs = f"memory     the step needs {amount(memory.step_bytes)}"
    if memory.device_bytes is None:
        return [f"{needs} a device, whose allocator does not say how much it has; predicted largest batch: n/a"]
    fits = "It fits." if memory.fits else "It does not fit: lower --train.batch_size, or raise --train.accumulate."
    return [
        f"{needs} of the {amount(memory.device_bytes)} that JAX may use on a device. {fits}",
        f"           predicted largest batch: {shown(memory.largest_batch, ',')}"
        + (", bound by cuDNN's limit of 2^31 values in an array" if memory.bound_by_cudnn else ""),
    ]
