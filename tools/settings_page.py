"""Print the reference page of the settings: python tools/settings_page.py > docs/settings.md"""

from rat_core.tracking.settings import DECLARED, Setting

HEAD = """\
# Settings

Each is a keyword of `Tracker`, a parameter of the node, and an option of `rat` such as
`--max-hidden`. `--config` reads the node's parameter file, or a flat YAML mapping. The defaults
suit any detector; [`rat tune`](evaluation.md) searches for better ones on labelled data.
[Presets](presets.md) explains IoU, cosines and RAMs,
and [using images](camera.md) explains warps and embeddings.

| Setting | Default | Allowed | Read by | Meaning |
|---|---|---|---|---|"""


def allowed(setting: Setting) -> str:
    if setting.type is bool:
        return "true, false"
    if setting.type is str:
        return ", ".join(setting.choices) or "text"
    return f"{setting.low:g} to {setting.high:g} {setting.unit}".strip()


def readers(setting: Setting) -> str:
    """A backbone stands for its presets with a RAM too."""
    plain = [preset for preset in setting.presets if "-" not in preset]
    modules = [f"*-{preset.partition('-')[2]}" for preset in setting.presets]
    return ", ".join(f"`{name}`" for name in plain or dict.fromkeys(modules))


if __name__ == "__main__":
    print(HEAD)
    every_preset = {preset for setting in DECLARED for preset in setting.presets}
    for setting in DECLARED:
        presets = "all" if set(setting.presets) == every_preset else readers(setting)
        cells = f"`{setting.name}`", setting.default, allowed(setting), presets, setting.help
        print("| " + " | ".join(map(str, cells)) + " |")
