"""Turn a tiny model's folder into one as other people's tools leave it."""

import json
import shutil


def update(path, **changes):
    """Change a JSON file, which need not exist. A value of ... removes its key."""
    stored = json.loads(path.read_text()) if path.exists() else {}
    path.write_text(json.dumps({key: value for key, value in (stored | changes).items() if value is not ...}))


def copy(source, folder, **settings):
    """With other settings in its tokenizer_config.json."""
    shutil.copytree(source, folder)
    update(folder / "tokenizer_config.json", **settings)
    return folder
