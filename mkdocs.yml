site_name: bayes_alpha
theme:
  name: material
  font: false
markdown_extensions:
  - tables
  - pymdownx.highlight
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options:
              warn_missing_types: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            heading_level: 3
validation:
  anchors: warn
  omitted_files: warn
nav:
  - index.md
  - Using it:
      - beliefs.md
      - alpha.md
      - defender.md
      - solving.md
      - constraints.md
      - unknown.md
      - pymc.md
      - trees.md
      - diagnostics.md
      - training.md
      - scale.md
      - plots.md
      - command.md
  - Evidence:
      - mathematics.md
      - calibration.md
      - speed.md
      - limits.md
  - architecture.md
  - api.md
