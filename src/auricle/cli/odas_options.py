"""`listen --from-odas`: the options that an ODAS configuration implies."""

import argparse
from pathlib import Path

from auricle.errors import InputError, prefix_errors

_ENCODINGS = {"16": "s16le", "24": "s24le", "32": "s32le"}


def apply_odas_options(args: argparse.Namespace) -> None:
    """Fill in the options that `args` lacks, from the configuration `args.array`."""
    from auricle.geometry.formats.odas import parse_settings
    from auricle.io.text import read_text

    path = Path(args.array).expanduser()
    if path.suffix.lower() != ".cfg":
        raise InputError(f"--from-odas needs an ODAS configuration as --array FILE.cfg, got {args.array}")

    def get_value(name: str, default: str = "") -> str:
        return settings[name][-1][0].strip('"') if any(settings[name][-1:]) else default

    with prefix_errors(path):
        settings = parse_settings(read_text(path))
        rate, bits = get_value("raw.fs").lstrip("+"), get_value("raw.nbits").lstrip("+")
        if not (rate.isdecimal() and len(rate) < 10 and bits in _ENCODINGS):
            raise InputError("it needs a whole number as raw.fS, and 16, 24 or 32 as raw.nBits")
        args.rate = args.rate or int(rate)
        args.encoding = args.encoding or _ENCODINGS[bits]
        if not (args.device or args.stdin or args.file):
            match get_value("raw.interface.type"):
                case "soundcard":
                    args.device = (
                        f"hw:{get_value('raw.interface.card')},{get_value('raw.interface.device', '0')}"
                    )
                case "soundcard_name":
                    args.device = get_value("raw.interface.devicename")
                case kind:
                    raise InputError(
                        f"its input is {kind!r}, not a sound card; give --device, or pipe it to --stdin"
                    )
        match get_value("sst.tracked.interface.type"):
            case "socket":
                host, port = (get_value(f"sst.tracked.interface.{name}") for name in ("ip", "port"))
                args.send = args.send or [f"odas://{host}:{port}"]
            case "terminal" | "file":
                args.format = args.format or "odas"
