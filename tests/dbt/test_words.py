"""Which words of `strata dbt` go to dbt."""

import pytest

from strata_adapters.cli import dbt_commands, main


@pytest.mark.parametrize(
    ("words", "path", "flags"),
    [
        ("run", None, ""),
        ("run shop -s a b --json --defer --state shop", "shop", "-s a b --defer --state shop"),
        ("build -s a b shop --partial always --no-fail-fast", "shop", "-s a b --no-fail-fast"),
        ("run --select shop", None, "--select shop"),
        ("run --full-refresh shop --strict", "shop", "--full-refresh"),
        ("test --project-dir shop --store-failures", None, "--project-dir shop --store-failures"),
        ("explain --target dev m shop", "shop", "--target dev"),
        ("explain --target=dev shop m", "shop", "--target=dev"),
        ("diff -t dev --against prod --format markdown shop --sample -s m", "shop", "-t dev -s m"),
        ("history -t dev m --last 3", None, "-t dev"),
    ],
)
def test_all_flags_but_stratas_go_to_dbt(box, monkeypatch, words, path, flags):
    def opened(given_path, given_flags, options):
        raise SystemExit((given_path and str(given_path), given_flags))

    box.write("name: p", "shop/dbt_project.yml")
    monkeypatch.chdir(box.folder)
    monkeypatch.setattr(dbt_commands, "DbtProject", opened)
    with pytest.raises(SystemExit) as stopped:
        main(["dbt", *words.split()])
    assert stopped.value.code == (path, flags.split())
