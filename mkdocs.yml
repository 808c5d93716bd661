site_name: cdwm
site_description: Causally Disentangled World Models, from the proof to Atari on a laptop
use_directory_urls: false # so that the built pages also open straight from the disk
hooks: [scripts/site_pages/hooks.py]
watch: [README.md, CONTRIBUTING.md, cdwm, notebooks]
extra_css: [assets/site.css]
extra_javascript: [assets/site.js]
extra:
  polyfills: [assets/iframe-worker.js] # ours, from hooks.py; by this name, none is downloaded

theme:
  name: material
  font: false # web fonts would need the network
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      primary: blue grey
      toggle: { icon: material/weather-night, name: Switch to the dark theme }
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: blue grey
      toggle: { icon: material/weather-sunny, name: Switch to the light theme }
  features: [navigation.sections, navigation.footer, content.code.copy]

plugins:
  - search
  - offline
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: null
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_full_path: false
            show_root_heading: true
            show_source: false

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - attr_list
  - md_in_html
  - tables
  - toc: { permalink: true }
  - pymdownx.arithmatex: { generic: true }
  - pymdownx.highlight
  - pymdownx.superfences

not_in_nav: |
  /cdwm/
  /experiments/
  /results/
  /benchmarks/
  /toy_envs/
  /notebooks/data/
  /pyproject.toml.md

nav:
  - Getting started: index.md
  - "Course I. The idea (about 4 hours)":
      - notebooks/01-a-five-minute-tour.md
      - notebooks/02-seeing-is-not-doing.md
      - notebooks/03-two-paths-many-splits.md
      - notebooks/04-the-theorem.md
      - notebooks/05-breaking-it.md
      - notebooks/06-the-mode-switch.md
  - "Course II. The agent (about 3 hours)":
      - notebooks/07-the-agency-bonus.md
      - notebooks/08-planning.md
      - notebooks/09-the-whole-agent.md
  - "Course III. Put to the test (about 3 hours)":
      - notebooks/10-atari-from-pixels.md
      - notebooks/11-full-atari100k-runs.md
      - notebooks/12-when-a-dream-lies.md
  - "Course IV. Make it your own (about 4 hours)":
      - notebooks/13-build-the-two-paths.md
      - notebooks/14-build-the-agent.md
      - notebooks/15-your-own-research.md
  - How to:
      - Install, and open the course: course.md
      - Train and resume: training.md
      - Try your own idea: extending.md
      - Question a trained model: audit.md
      - Sweep and report: reports.md
      - Run the paper's experiments: experiments.md
      - Identify effects: identify.md
      - Use the toy worlds: toy-worlds.md
  - Findings:
      - What holds: what-holds.md
      - Results: results.md
      - Speed, and GPUs: speed.md
      - Departures from the paper: departures.md
  - Reference:
      - Architecture: architecture.md
      - Config: reference/config.md
      - Command line: reference/cli.md
      - Python: reference/api.md
      - Changelog: CHANGELOG.md
      - Contributing: CONTRIBUTING.md
