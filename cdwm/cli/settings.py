"""Settings from a file, for `--config`."""

import json
import tomllib
from pathlib import Path
from typing import Any

from cdwm.config import Config
from cdwm.errors import InputError
from cdwm.runs.files.description import Description
from cdwm.runs.files.imports import check_trusted
from cdwm.tables import read_text


def read_settings(
    path: str | Path, preset: str | None = None, trust: bool = False
) -> dict[str, Any]:
    """Config fields from a TOML file, at its top or under `[settings]`, or from a `run.json`."""
    path = Path(path).expanduser()
    try:
        found = (json if path.suffix.lower() == ".json" else tomllib).loads(read_text(path))
        if "format_version" in found:
            run = Description.from_json(found, path)
            if run.objects:
                raise ValueError(
                    f"its {min(run.objects)} was an object, which only Python can give."
                )
            check_trusted(run.config.own_parts.values(), trust)
            # Under another preset, only the run's changes to its own preset carry over.
            own = Config.from_preset(run.config.preset)
            same = preset in (None, own.preset)
            return dict(vars(run.config)) if same else run.config.changes_from(own)
        settings = {key: value for key, value in found.items() if key != "settings"}
        settings = {
            key.replace("-", "_"): x for key, x in (settings | found.get("settings", {})).items()
        }
        Config.from_preset(**settings)
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(f"{path} does not give valid settings: {error}") from error
    return settings
