import re
from pathlib import Path

import pytest

from strata_adapters.language import parse
from strata_adapters.language.declarations import ModelDeclaration
from strata_adapters.project.config import load_config
from strata_adapters.project.templating import JinjaScope, render

PAGE = (Path(__file__).parents[2] / "docs" / "language.md").read_text(encoding="utf-8")


def examples(language):
    blocks = re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)
    assert blocks
    return blocks


@pytest.mark.parametrize("example", examples("strata"), ids=lambda text: text[:20])
def test_language_examples_parse_and_render(example):
    declarations = parse(example, "language.md")
    assert declarations
    for model in declarations:
        if isinstance(model, ModelDeclaration) and model.sql:
            assert "{{" not in render(model.sql, JinjaScope({}, ["daily"], [], str, repr)).sql


@pytest.mark.parametrize("example", examples("toml"), ids=lambda text: text[:20])
def test_settings_examples_load(example, tmp_path):
    (tmp_path / "strata.toml").write_text(example)
    (tmp_path / "models/staging").mkdir(parents=True)
    assert load_config(tmp_path).target().url()
