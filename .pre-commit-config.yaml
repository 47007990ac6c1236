# These use the tools of the extra `lint`, so commit with that environment active.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: ruff check --force-exclude
        language: system
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: ruff format --force-exclude
        language: system
        types: [python]
      - id: mypy
        name: mypy
        entry: mypy
        language: system
        files: ^(src/|pyproject\.toml$)
        pass_filenames: false
      - id: lint-imports
        name: lint-imports
        entry: lint-imports
        language: system
        files: ^(src/|pyproject\.toml$)
        pass_filenames: false
