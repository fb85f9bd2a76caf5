"""Gives MkDocs each page at its path in the repository, so that one link works both there and on the site."""

from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

_PAGES = ("*.md", "LICENSE", "docs/**/*.md", "docs/*.png", "docs/*.svg", "examples/*/README.md")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    root = Path(config.config_file_path).parent
    paths = (path.relative_to(root).as_posix() for pattern in _PAGES for path in root.glob(pattern))
    theme = [file for file in files if file.src_dir != config.docs_dir]
    return Files([*theme, *(File(path, str(root), config.site_dir, config.use_directory_urls) for path in paths)])
